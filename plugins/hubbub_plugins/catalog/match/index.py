"""The inverted index that picks a record's few candidates, in a time that stays the same as it grows."""

import heapq
import math
from collections import defaultdict
from collections.abc import Iterable, Sequence

from .profiles import Profile, tokens_of

CANDIDATES = 10
MAX_KEYS = 150
MAX_POSTINGS = 60
"""A key that more records have says too little to be worth reading."""
MIN_RELEVANCE = 3
"""One common word in common is not worth scoring."""
_WHOLE = "="


def keys_of(profile: Profile) -> list[str]:
    """Changing these needs a migration that indexes the stored rows again."""
    main = profile.titles[0]
    keys = [f"{_WHOLE}{name}" for name in (*profile.names, main.head) if name]
    # These stay rare when a title, or a director, is common.
    keys += [
        f"{_WHOLE}{profile.names[0]} {mark}" for mark in (profile.year, *profile.seasons, main.part) if mark
    ]
    keys += [f"@{person} {profile.year}" for person in profile.directors[:3]]
    keys += [f"@{person}" for person in profile.directors[:3] + profile.actors[:3]]
    keys += [token for title in profile.titles for token in tokens_of(title.words)]
    return list(dict.fromkeys(key[:100] for key in keys))[:MAX_KEYS]


def rank(postings: Iterable[tuple[str, Sequence[int]]], least: float = MIN_RELEVANCE) -> list[int]:
    """The records that share the most, and the rarest, keys."""
    relevance: dict[int, float] = defaultdict(float)
    for key, records in postings:
        is_whole = key.startswith(_WHOLE)
        if records and (is_whole or len(records) <= MAX_POSTINGS):
            weight = math.log(1 + MAX_POSTINGS / len(records)) * (5 if is_whole else 1)
            for record in records[:MAX_POSTINGS]:
                relevance[record] += weight
    best = heapq.nlargest(CANDIDATES, relevance, key=relevance.__getitem__)
    return [record for record in best if relevance[record] >= least]


class Index:
    """In memory. Records are known by their place in `profiles`."""

    def __init__(self, profiles: Sequence[Profile]) -> None:
        self._profiles = profiles
        self._postings: dict[str, dict[str, list[int]]] = defaultdict(dict)
        for place, profile in enumerate(profiles):
            for key in keys_of(profile):
                records = self._postings[key].setdefault(profile.site, [])
                if len(records) <= MAX_POSTINGS:
                    records.append(place)

    def candidates(self, profile: Profile) -> list[int]:
        """From other sites."""
        return rank((key, self._elsewhere(key, profile.site)) for key in keys_of(profile))

    def _elsewhere(self, key: str, own_site: str) -> list[int]:
        found: list[int] = []
        for site, records in self._postings.get(key, {}).items():
            if site != own_site:
                found += records
                if len(found) > MAX_POSTINGS:
                    break
        return found[: MAX_POSTINGS + 1]

"""From candidate pairs to works. The best pairs are joined first, so a record goes to its likeliest work."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import product

from .decisive import conflict
from .evidence import compare
from .index import Index
from .model import Model
from .profiles import Profile

MAX_MEMBERS = 100
YEARS_OF_PARTS = 2

Pair = tuple[int, int]
"""Two records, the lower number first."""


def candidate_pairs(profiles: Sequence[Profile], places: Iterable[int]) -> Iterator[Pair]:
    """Each pair once. `places` is all of them, so that the caller can show progress."""
    index = Index(profiles)
    earlier: dict[int, list[int]] = {}
    for place in places:
        earlier[place] = index.candidates(profiles[place])
        for other in earlier[place]:
            if place not in earlier.get(other, ()):
                yield min(place, other), max(place, other)


def is_part_of(part: Profile, whole: Profile) -> bool:
    """Whether it looks like "X, Chapter 2" of a longer "X". One such record alone proves nothing."""
    if not (whole.year and 0 <= part.year - whole.year <= YEARS_OF_PARTS) or whole.titles[0].part:
        return False
    is_shorter = part.episodes < whole.episodes if whole.episodes else bool(part.titles[0].part)
    return (
        part.episodes > 0
        and is_shorter
        and (part.names[0] != whole.names[0] or bool(part.titles[0].part))
        and any(name.startswith(whole.names[0]) for name in part.names)
        and part.seasons >= whole.seasons - {1}
        and conflict(part, whole) in (None, "part")
    )


class Linker:
    """`together` and `apart` are people's rulings, which outrank any score."""

    def __init__(
        self,
        model: Model,
        profiles: Mapping[int, Profile],
        together: Iterable[Pair] = (),
        apart: Collection[Pair] = (),
    ) -> None:
        self._model = model
        self._profiles = profiles
        self._apart = apart
        self._work_of = {record: [record] for record in profiles}
        for pair in together:
            self._join(*pair)

    def link(self, pairs: Iterable[Pair]) -> list[list[int]]:
        """All of the records, by work."""
        likely = []
        parts: dict[tuple[int, str], list[int]] = defaultdict(list)
        for a, b in pairs:
            if self._model.score(self._profiles[a], self._profiles[b]) >= self._model.threshold:
                # Good scores are all nearly 1, so the sum is what ranks them.
                likely.append((-self._model.total(self._profiles[a], self._profiles[b]), a, b))
            for part, whole in (a, b), (b, a):
                if is_part_of(self._profiles[part], self._profiles[whole]):
                    parts[whole, self._profiles[part].site].append(part)
        for _, a, b in sorted(likely):
            if self._may_join(self._work_of[a], self._work_of[b]):
                self._join(a, b)
        for (whole, _), its_parts in parts.items():
            self._gather(whole, its_parts)
        return [sorted(work) for record, work in self._work_of.items() if work[0] == record]

    def _join(self, a: int, b: int) -> None:
        if (work := self._work_of[a]) is not (other := self._work_of[b]):
            work += other
            self._work_of.update(dict.fromkeys(other, work))

    def _may_join(self, ours: list[int], theirs: list[int]) -> bool:
        fits = ours is not theirs and len(ours) + len(theirs) <= MAX_MEMBERS
        return fits and all(self._may_share(*pair) for pair in product(ours, theirs))

    def _may_share(self, one: int, other: int) -> bool:
        a, b = self._profiles[one], self._profiles[other]
        if self._is_apart(one, other) or conflict(a, b):
            return False
        if a.site != b.site:
            return self._model.tolerance(a, b) >= self._model.threshold
        # A site seldom lists one work twice: more often it is a remake, or a sequel.
        is_copy = a.names[0] == b.names[0] and a.year == b.year and bool(a.year or (a.seasons and b.seasons))
        return is_copy and min(compare(a, b).values()) > -0.5

    def _is_apart(self, a: int, b: int) -> bool:
        return (min(a, b), max(a, b)) in self._apart

    def _gather(self, whole: int, parts: list[int]) -> None:
        """One site lists as a whole what another lists in parts, and neither has a better match."""
        work = self._work_of[whole]
        parts = [
            part
            for part in parts
            if set(self._work_of[part]) <= {part, whole} and not self._is_apart(part, whole)
        ]
        episodes = sum(self._profiles[part].episodes for part in parts)
        if (
            len(parts) > 1
            and set(work) <= {whole, *parts}
            and episodes <= (self._profiles[whole].episodes or episodes)
        ):
            for part in parts:
                self._join(whole, part)

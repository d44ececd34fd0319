"""What each field says of two records, from -1 (it differs) to 1 (it agrees). A missing one is left out."""

import re

from rapidfuzz import fuzz, process

from .profiles import Profile, tokens_of

MIN_TOKENS = 8
FULL_CAST = 4
_DIGITS = re.compile(r"\d+")


def compare(a: Profile, b: Profile) -> dict[str, float]:
    evidence = _compare_titles(a, b)
    if a.year and b.year:
        evidence["year"] = max(-1, 1 - abs(a.year - b.year))
    if a.regions and b.regions:
        evidence["region"] = -1 if a.regions.isdisjoint(b.regions) else 1
    if a.episodes and b.episodes:
        evidence["episodes"] = _compare_amounts(a.episodes, b.episodes, slack=0)
    if a.seconds and b.seconds:
        evidence["duration"] = _compare_amounts(a.seconds, b.seconds, slack=0.03)
    if a.directors and b.directors:
        evidence["directors"] = 1 if _shared(a.directors, b.directors) else -1
    if a.actors and b.actors:
        # Sites list different parts of a cast, so two short lists that share no one say little.
        fewest = min(len(a.actors), len(b.actors))
        evidence["actors"] = _shared(a.actors, b.actors) / fewest or -min(1, (fewest - 1) / FULL_CAST)
    if a.tags and b.tags:
        evidence["tags"] = len(a.tags & b.tags) / min(len(a.tags), len(b.tags))
    if (tokens := min(a.description.bit_count(), b.description.bit_count())) >= MIN_TOKENS:
        overlap = (a.description & b.description).bit_count() / tokens
        evidence["description"] = min(1, (overlap - 0.15) / (0.5 if overlap > 0.15 else 0.15))
    return evidence


def _compare_titles(a: Profile, b: Profile) -> dict[str, float]:
    ours, theirs = a.titles[0], b.titles[0]
    main = best = (
        100 if _is_damaged_copy(ours.spelling, theirs.spelling) else fuzz.ratio(a.names[0], b.names[0])
    )
    for name in a.names:
        if found := process.extractOne(name, b.names, scorer=fuzz.ratio, score_cutoff=best):
            best = found[1]
    evidence = {"title": _likeness(main), "aliases": _likeness(best) - _likeness(main)}
    if not {title.spelling for title in a.titles}.isdisjoint(title.spelling for title in b.titles):
        evidence["spelling"] = 1
    if best == 100:
        evidence["subtitle"] = evidence["words"] = 1
    else:
        shorter, longer = sorted((a, b), key=lambda profile: len(profile.names[0]))
        if shorter.names[0] == longer.titles[0].head:
            evidence["subtitle"] = 1
        evidence["words"] = max(_found_in(a, b), _found_in(b, a))
        if (numbers := _DIGITS.findall(ours.words)) and (others := _DIGITS.findall(theirs.words)):
            evidence["numbers"] = 1 if numbers == others else -1
    if a.seasons or b.seasons:
        evidence.setdefault("numbers", 1 if max(a.seasons, default=1) == max(b.seasons, default=1) else -0.3)
    return evidence


def _is_damaged_copy(ours: str, theirs: str) -> bool:
    """A bad conversion leaves a "?" for each accented letter."""
    if len(ours) != len(theirs) or not 0 < (ours + theirs).count("?") < len(ours) / 3:
        return False
    return all(one == other or "?" in (one, other) for one, other in zip(ours, theirs, strict=True))


def _found_in(a: Profile, b: Profile) -> float:
    """How much of one main title is somewhere among the other's titles. A short one is found too easily."""
    if not (tokens := set(tokens_of(a.titles[0].words))):
        return 0
    everything = " ".join(title.words for title in b.titles)
    found = sum(
        f" {token} " in f" {everything} " if token.isascii() else token in everything for token in tokens
    )
    return (found / (len(tokens) + 1)) ** 2


def _likeness(ratio: float) -> float:
    """Unrelated titles reach a ratio of 40 by chance, and only the top of the range counts for much."""
    return (max(0, ratio - 40) / 60) ** 2


def _compare_amounts(ours: int, theirs: int, slack: float) -> float:
    share = min(ours, theirs) / max(ours, theirs)
    return 1 if share >= 1 - slack else share - 1


def _shared(ours: tuple[str, ...], theirs: tuple[str, ...]) -> int:
    """A middle name may be left out, and one character may be written another way."""
    shared = sum(
        process.extractOne(
            name,
            theirs,
            scorer=fuzz.token_set_ratio if " " in name else fuzz.ratio,
            score_cutoff=85 if name.isascii() else 65,
        )
        is not None
        for name in ours
    )
    return min(shared, len(theirs))

"""Differences that make two records different works, whatever else they share."""

import re

from rapidfuzz import fuzz

from .profiles import Profile

SEQUELS = {"续", "续篇", "续集", "续章", "最终季", "finalseason", "thefinalseason"}
SAME_STEM = 85
_DIGITS = re.compile(r"0*(\d+)")


def conflict(a: Profile, b: Profile) -> str | None:
    """The feature that tells them apart, if one does."""
    if a.languages and b.languages and a.languages.isdisjoint(b.languages):
        return "language"
    if _versions_differ(a, b) or _versions_differ(b, a):
        return "version"
    if _seasons_differ(a, b) or _seasons_differ(b, a):
        return "season"
    if _parts_differ(a, b) or _parts_differ(b, a) or _only_numbers_differ(a.names[0], b.names[0]):
        return "part"
    return None


def _versions_differ(a: Profile, b: Profile) -> bool:
    # Sites file a special under any channel, so then only the titles count.
    is_special = "special" in a.versions or "special" in b.versions
    ours, theirs = (a.titles[0].versions, b.titles[0].versions) if is_special else (a.versions, b.versions)
    if ours and theirs and ours.isdisjoint(theirs):
        return True
    # "X OVA" is not plain "X", unless that is marked so too, or is a single episode.
    marked = a.titles[0].versions - {"series"}
    if not marked or b.names[0] != a.names[0]:
        return False
    said = b.versions.union(*(title.versions for title in b.titles))
    return not (marked <= said or ("trailer" not in marked and a.episodes == b.episodes == 1))


def _seasons_differ(a: Profile, b: Profile) -> bool:
    ours, theirs = a.titles[0], b.titles[0]
    if ours.season and theirs.season:
        return ours.season != theirs.season
    if a.names[0] == b.names[0] and (ours.season or ours.number or 1) == (
        theirs.season or theirs.number or 1
    ):
        return False
    if a.seasons and b.seasons:
        return a.seasons.isdisjoint(b.seasons)
    if not a.seasons:
        return b.seasons <= {1} and b.names[0] in a.names[0] and a.names[0].replace(b.names[0], "") in SEQUELS
    if ours.number and theirs.part:
        return ours.number != theirs.part
    if _is_counted_alike(a, b):
        return False
    # Plain "X" is the first season of "X 2". "X: Subtitle" could be any.
    if ours.season or ours.number:
        return 1 not in a.seasons and (b.names[0] in (*a.names, ours.head) or _is_plain(b, ours.head))
    return any(
        (title.season or title.number or 1) > 1 and name == b.names[0]
        for title, name in zip(a.titles, a.names, strict=True)
    )


def _is_plain(profile: Profile, stem: str) -> bool:
    """Whether it is just "X" by an alias, or spelled a little differently."""
    main = profile.names[0]
    goes_on = main.removeprefix("续").startswith(stem)
    return not goes_on and (stem in profile.names or fuzz.ratio(main, stem) >= SAME_STEM)


def _is_counted_alike(a: Profile, b: Profile) -> bool:
    """One site's "Season 5" is another's "Part 5", if they came out in the same year."""
    ours, theirs = a.titles[0], b.titles[0]
    return 0 < a.year == b.year and (ours.season or 0) == theirs.part and not (ours.part or theirs.season)


def _only_numbers_differ(ours: str, theirs: str) -> bool:
    """As in the dates of a weekly show."""
    one, other = _DIGITS.split(ours), _DIGITS.split(theirs)
    return one != other and one[::2] == other[::2]


def _parts_differ(a: Profile, b: Profile) -> bool:
    ours, theirs = a.titles[0], b.titles[0]
    if not ours.part or _is_counted_alike(b, a):
        return False
    if any(ours.part in (title.part, title.number) for title in b.titles):
        return False
    return bool(theirs.part) or (ours.part > 1 and b.names[0] in (a.names[0], ours.head))

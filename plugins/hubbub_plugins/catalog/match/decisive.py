"""Differences that make two records different works, whatever else they share."""

from .profiles import Profile


def conflict(a: Profile, b: Profile) -> str | None:
    """The feature that tells them apart, if one does."""
    if a.languages and b.languages and a.languages.isdisjoint(b.languages):
        return "language"
    if _versions_differ(a, b) or _versions_differ(b, a):
        return "version"
    if _seasons_differ(a, b) or _seasons_differ(b, a):
        return "season"
    if _parts_differ(a, b) or _parts_differ(b, a):
        return "part"
    return None


def _versions_differ(a: Profile, b: Profile) -> bool:
    if a.versions and b.versions and a.versions.isdisjoint(b.versions):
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
        return False
    if ours.number and theirs.part:
        return ours.number != theirs.part
    # Plain "X" is the first season of "X 2". "X: Subtitle" could be any.
    if ours.season or ours.number:
        return 1 not in a.seasons and (b.names[0] in a.names or b.names[0] == ours.head)
    return any(
        (title.season or title.number or 1) > 1 and name == b.names[0]
        for title, name in zip(a.titles, a.names, strict=True)
    )


def _parts_differ(a: Profile, b: Profile) -> bool:
    ours, theirs = a.titles[0], b.titles[0]
    if not ours.part or any(ours.part in (title.part, title.number) for title in b.titles):
        return False
    return bool(theirs.part) or (ours.part > 1 and b.names[0] in (a.names[0], ours.head))

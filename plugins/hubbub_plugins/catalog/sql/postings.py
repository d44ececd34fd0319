"""The inverted index as a table, so that a worker matches at once, with nothing to load first."""

from collections import defaultdict

import sqlalchemy as sa

from ..match.index import MAX_POSTINGS, MIN_RELEVANCE, keys_of, rank
from ..match.profiles import Profile
from .tables import KEYS

_LOOK_UP = sa.select(KEYS).where(KEYS.c.key.in_(sa.bindparam("keys"))).order_by(KEYS.c.key, KEYS.c.row_id)


def candidates(
    connection: sa.Connection, profile: Profile, index_as: int | None = None, least: float = MIN_RELEVANCE
) -> list[int]:
    """Rows of other sites. With `index_as`, the profile also takes that row's place in the index."""
    if index_as:
        unindex(connection, index_as)
    keys = keys_of(profile)
    ours: dict[str, list[int]] = defaultdict(list)
    theirs: dict[str, list[int]] = defaultdict(list)
    for key, row, site in connection.execute(_LOOK_UP, {"keys": keys}):
        (ours if site == profile.site else theirs)[key].append(row)
    # A full list grows no longer, which is what bounds the look-up.
    if index_as and (roomy := [key for key in keys if len(ours[key]) <= MAX_POSTINGS]):
        connection.execute(
            sa.insert(KEYS), [{"key": key, "row_id": index_as, "site": profile.site} for key in roomy]
        )
    return rank(((key, theirs[key]) for key in keys), least)


def unindex(connection: sa.Connection, row: int) -> None:
    connection.execute(sa.delete(KEYS).where(KEYS.c.row_id == row))

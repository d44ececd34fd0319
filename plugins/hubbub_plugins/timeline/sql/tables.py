"""The tables, as the migrations leave them."""

from sqlalchemy import BigInteger, Boolean, Column, Integer, LargeBinary, MetaData, Table, Text

_metadata = MetaData()

clock = Table(
    "timeline_clock",
    _metadata,
    Column("origin", LargeBinary, primary_key=True),  # tells this database's numbers from another's
    Column("seq", BigInteger),
    Column("at", BigInteger),
)
users = Table(
    "timeline_users",
    _metadata,
    Column("name", Text, primary_key=True),
    Column("shard", Integer),
    Column("followers", Integer),
    Column("following", Integer),
    Column("changed", BigInteger),  # their last follow or unfollow
)
follows = Table(
    "timeline_follows",
    _metadata,
    Column("follower", Text, primary_key=True),
    Column("followed", Text, primary_key=True),
    Column("shard", Integer),  # the follower's
    Column("seq", BigInteger),
    Column("since", BigInteger),  # only posts after this one are the follower's
)
posts = Table(
    "timeline_posts",
    _metadata,
    Column("seq", BigInteger, primary_key=True),
    Column("author", Text),
    Column("pushed", Boolean),
    Column("ref", LargeBinary),
    Column("body", LargeBinary),  # JSON, as readers get it
    Column("deleted", BigInteger),
)
held = Table(
    "timeline_held",
    _metadata,
    Column("seq", BigInteger, primary_key=True),
    Column("author", Text),
    Column("ref", LargeBinary),
    Column("body", LargeBinary),
    Column("reason", LargeBinary),
)
devices = Table(
    "timeline_devices",
    _metadata,
    Column("owner", Text, primary_key=True),
    Column("name", Text, primary_key=True),
    Column("cursor", Text),
    Column("at", BigInteger),
)

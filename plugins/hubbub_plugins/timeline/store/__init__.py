"""These keys are kept in Redis. The tables `timeline_*` are the truth, so any inbox can be rebuilt.

- `hb1:{timeline:SHARD}:inbox:USER` is laid out as `inboxes` says. SHARD is the user's CRC-32 modulo 32.
- `hb1:{timeline:SHARD}:state` has the shard's epoch and positions, and `:lease` its worker. They share a slot
  with the inboxes, so a failover takes both back together, and workers repeat what was lost.
- `hb1:{timeline:SHARD}:ranked:USER` is a hash of the items on offer, and `hb1:{timeline:items}:ID` an item.
- `hb1:{timeline-told:POST}:events` says for an hour who was sent which notice.
- `hb1:{timeline-live:ROOM}:HOST` says that a broadcast has been announced.
"""

from importlib.resources import files


def script(*names: str) -> str:
    return "".join((files(__package__) / "lua" / f"{name}.lua").read_text("utf-8") for name in names)

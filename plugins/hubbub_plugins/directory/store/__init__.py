"""These are the directory's stored formats.

- `hb1:{directory}:layout` has the indexes, fields, limits, digests of keys and losses. Each node keeps a copy
  in `layout-v1.json`, and puts it back if the store loses it.
- `hb1:{directory:INDEX-UID:SOURCE}:*` is a queue, which is as durable as the store.
- The other `hb1:{directory}:*` are leases, budgets, queries under way, slow queries and daily totals.
- The documents are in `index-v1.sqlite`, or under the alias `PREFIX-v1_INDEX_RANDOM`. Fields are `f1`, `f2`
  and so on, `ranks` has their versions, and from format 2 a string's sort key is `f1_order`. A deleted
  document stays as a tombstone.
"""

"""The archive's tables. Each function takes the connection of one transaction, and runs in a thread.

- `archive_lines` has each `event` as JSON, with its `room`, `id` and `user_id`. `sent_at` and `video_at` are
  milliseconds, and `stamp` is the microsecond from which retention counts. `bilibili` has an imported line's
  attributes, and `buckets` those that it was for, if not all. A shadow-banned user's room has `~` before it.
- `archive_tombstones` has the `room` and `id` of each deleted line, so that no import brings it back. An
  imported line's id is a hash of the comment.
- `archive_positions` says how far each log has been read. The position of the room `*` is the store's mark.
- `archive_gaps` has the ranges that were missed.
- `archive_version` has the schema's revision. Migrations run on first use.

Positions and a page's `next` start with their format's version, 1.
"""

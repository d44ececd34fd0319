"""These are video's stored formats. Streams, replays, flags and the ledger's values have `format` 1.

- `v1/live/HASH/` and `v1/kept/HASH/`, in the folder or bucket, hold segments. HASH is from the room's name.
- `v1/replays/HASH/ID.json` is a replay. It is saved every 30 segments, so a lost store costs only its end.
- `v1/marks/` and `hb1:{video}:storage` hold a mark and a lease, by which nodes know that they share storage.
- `hb1:{video}:stream:ROOM` is a stream's JSON, kept for a week, and `:due` and `:recent` index the streams.
- `hb1:{video:ROOM}:flags` holds flagged frames for a week.
- `hb1:{quality:ROOM}:*` hold playback sums for three hours.
- The ledger `video` holds the hashes of stream keys, and rooms' options and stops.
"""

"""What the feed keeps in Redis.

The items, their readers' places and the list of viewers are one hash, `hb1:{activity:all}:feed.v1`, whose
fields `feed.lua` lists. Outside Redis, the file `plugins/activity/seen.v1` in each data folder tells a lost
feed from a new one.
"""

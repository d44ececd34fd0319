"""What the archive keeps in Redis.

`hb1:{archive:all}:due` has the rooms with lines to archive, `:taken` the turns under way, and `:scanned` a
mark that puts off the next look at every log. `hubbub.kit.DueRooms` keeps all three.
"""

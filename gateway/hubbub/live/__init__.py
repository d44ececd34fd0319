"""Sessions, rooms and fan-out: all that is the same on every transport."""

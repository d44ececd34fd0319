"""Which records are the same work. Nothing here does I/O."""

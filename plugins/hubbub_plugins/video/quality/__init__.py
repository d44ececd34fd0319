"""What viewers say of their playback, summed up by group."""

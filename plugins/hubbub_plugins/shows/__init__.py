"""What a live show has besides chat."""

"""What the feed keeps in Redis."""

"""What the archive keeps in Redis."""

"""What the catalogue keeps in Redis."""

"""What video keeps in Redis."""

"""The formats in which comments are imported and exported."""

"""Exporting and erasing all that is held about a user."""

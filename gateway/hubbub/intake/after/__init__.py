"""Filters that judge lines once they are published, from rooms' logs."""

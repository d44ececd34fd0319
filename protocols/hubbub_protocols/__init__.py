"""Hubbub's wire formats. Nothing here does I/O or reads a clock."""

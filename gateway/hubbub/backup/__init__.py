"""Backups: the file, what goes into it, and how it is put back."""

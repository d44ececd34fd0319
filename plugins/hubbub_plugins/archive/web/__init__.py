"""The routes that read and erase the archive."""

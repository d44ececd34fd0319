"""Puts a node together, and runs it. Only this package knows every part."""

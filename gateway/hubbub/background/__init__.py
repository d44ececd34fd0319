"""Plugins' work in processes that serve no viewers."""

"""Loads the plugins that the config names, and keeps their faults from reaching the node."""

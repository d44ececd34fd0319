"""The Quart app: every HTTP route, and the files for browsers."""

"""The door, and the three ways to a session."""

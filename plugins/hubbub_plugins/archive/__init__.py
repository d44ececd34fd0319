"""`archive`: rooms' chat, kept in SQL."""

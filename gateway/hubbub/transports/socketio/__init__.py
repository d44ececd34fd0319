"""Socket.IO v5, and chat over it."""

"""Engine.IO v4: sessions that begin on polling or WebSocket, on any node."""

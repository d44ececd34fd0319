"""Watches any HLS stream from the outside, as a player would."""

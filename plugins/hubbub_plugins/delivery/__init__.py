"""Delivery rules."""

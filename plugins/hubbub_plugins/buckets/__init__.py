"""Bucketers."""

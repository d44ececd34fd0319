"""A line's way in: limits, filters, publishing and moderation."""

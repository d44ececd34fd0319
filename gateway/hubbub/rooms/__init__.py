"""A line's way out: seats, feeds, batches and sweeps."""

"""Who a viewer is, and how it catches up. This is the same on every transport."""

"""What runs in a node: it takes segments from workers, numbers them, and serves them."""

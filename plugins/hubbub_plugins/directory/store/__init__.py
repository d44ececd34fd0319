"""What the nodes share through the store."""

"""What the directory is made of, with no I/O."""

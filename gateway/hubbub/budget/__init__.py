"""One budget for each user and each address, charged for all that they cost the node and the store."""

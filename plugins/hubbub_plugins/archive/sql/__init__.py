"""The archive's tables. Each function takes the connection of one transaction, and runs in a thread."""

"""The SQL side. Each function takes the connection of one transaction, and runs in a thread."""

"""From the text of a SELECT to what an engine runs."""

"""The search for the best schedule. `search` holds the mathematics and the order of work."""

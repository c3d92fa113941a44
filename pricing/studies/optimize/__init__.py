"""The best schedule within the rules."""

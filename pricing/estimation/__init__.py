"""From counts to a market model."""

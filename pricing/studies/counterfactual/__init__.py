"""What a price change earned, or would earn."""

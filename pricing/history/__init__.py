"""From billing rows to counts of who moved where."""

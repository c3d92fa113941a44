"""The page that every run writes."""

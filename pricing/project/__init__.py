"""A run config and its model: read, overridden, and checked as a whole before any work starts."""

"""The market model, schedules and rules. Nothing here imports JAX, so checking a config is quick."""

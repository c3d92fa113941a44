"""One package for each config section: its schema (which imports no JAX), its computation and its result."""

"""Jitted kernels that step, value and project the chain."""

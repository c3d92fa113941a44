"""Lifetime values, classic and incremental."""

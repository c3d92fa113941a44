"""Subscribers and revenue ahead."""

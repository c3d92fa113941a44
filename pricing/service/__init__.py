"""Churn risk as a running service."""

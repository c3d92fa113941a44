"""Churn risk from order history."""

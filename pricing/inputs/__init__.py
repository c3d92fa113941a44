"""Users' files, and the checks that turn them into typed values."""

"""How households differ, and how to do with fewer states."""

"""A schedule in the forms that billing takes."""

"""How sure the answer is, and a schedule that allows for that."""

"""Finding the few passages that a question needs."""

"""Keeps a chat within the model's context by putting a summary in the place of its older turns."""

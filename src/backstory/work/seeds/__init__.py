"""Saving replies as seeds, and putting them into later chats."""

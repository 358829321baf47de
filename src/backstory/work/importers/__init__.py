"""Brings other programs' chats and memories in."""

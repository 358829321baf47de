"""Learns from idle chats."""

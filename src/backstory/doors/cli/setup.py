"""Verbs that connect other programs."""

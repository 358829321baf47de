"""Verbs for background learning."""

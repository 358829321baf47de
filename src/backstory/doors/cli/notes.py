"""Verbs for notes, skills and tools."""

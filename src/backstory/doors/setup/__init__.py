"""Connects other programs to Backstory."""

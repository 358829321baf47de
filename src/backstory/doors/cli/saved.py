"""Verbs for saved exchanges and compaction."""

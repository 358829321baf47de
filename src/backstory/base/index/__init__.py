"""The search index. All of it is derived from the user's files."""

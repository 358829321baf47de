"""The kinds of memory. Each reads and writes its own files and yields entries for the index."""

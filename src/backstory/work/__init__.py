"""What is done with memories: turns, recall, compaction, learning and import."""

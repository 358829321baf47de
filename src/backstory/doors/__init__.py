"""The ways in. Each parses, calls Memory and formats."""

"""What `backstory serve` serves."""

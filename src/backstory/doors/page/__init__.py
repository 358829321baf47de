"""The page on which people see and correct what Backstory knows."""

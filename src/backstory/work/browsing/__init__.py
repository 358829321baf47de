"""Looking through a store and correcting it, as its owner does."""

"""Sources, the stays that they list, and their measurements and events."""

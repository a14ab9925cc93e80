"""A source that sends its messages to us."""

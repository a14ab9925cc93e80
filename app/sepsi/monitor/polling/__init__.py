"""What to ask a source that is pulled from, and when."""

"""What is worked out once a stay has ended."""

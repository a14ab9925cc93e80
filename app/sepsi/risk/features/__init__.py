"""What each kind of model is given."""

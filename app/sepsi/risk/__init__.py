"""Features, trained models, and the scorer that applies them with the rule-based scores."""

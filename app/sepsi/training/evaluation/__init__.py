"""`sepsi evaluate`: a model beside the rule-based scores, by the paper's protocol and hourly."""

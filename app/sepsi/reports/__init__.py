"""Tables and measures for people to read, and the review of stays."""

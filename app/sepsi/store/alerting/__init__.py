"""Alerts, their feed and answers, the care bundle, and what is sent out."""

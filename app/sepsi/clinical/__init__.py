"""Signals, units, the hourly timeline and the rule-based scores. No I/O beyond its own tables."""

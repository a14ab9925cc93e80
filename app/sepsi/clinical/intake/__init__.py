"""Codes, units and plausibility, written once for every source."""

"""Codes, units and plausibility: what any source's results and doses go through."""

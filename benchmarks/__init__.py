"""Sepsi beside its baselines, measured in one run. `make bench` starts it."""

"""Applies a Batch to the stored record."""

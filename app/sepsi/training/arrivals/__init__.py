"""Carries a model from intensive care to emergency departments and wards."""

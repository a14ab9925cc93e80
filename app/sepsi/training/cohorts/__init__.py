"""Stays and tables with their outcomes."""

"""Paediatric triage: labelled visits, the search and fit, and the report."""

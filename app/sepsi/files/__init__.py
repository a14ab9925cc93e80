"""Stays from files, FHIR or PhysioNet, and scores to files."""

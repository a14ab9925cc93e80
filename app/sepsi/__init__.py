"""Sepsis early warning from a hospital's FHIR server."""

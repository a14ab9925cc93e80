"""Requests to a FHIR server: credentials, retries, paging and vendors' profiles."""

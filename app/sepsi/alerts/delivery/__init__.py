"""Sends alerts and scores out: webhooks, and resources written to the FHIR server."""

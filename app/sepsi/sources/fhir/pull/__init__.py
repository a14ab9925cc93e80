"""What to ask a FHIR server for in a cycle."""

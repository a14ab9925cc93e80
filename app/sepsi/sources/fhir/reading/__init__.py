"""FHIR JSON to a `Batch`."""

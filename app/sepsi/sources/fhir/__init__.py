"""FHIR R4: the client, its authentication, and resources in and out."""

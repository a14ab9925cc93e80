"""A simulated hospital behind a FHIR endpoint, for the demo, tests and benchmarks."""

"""The paediatric triage model: its variables, visits, inference and training."""

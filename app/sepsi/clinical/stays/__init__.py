"""Hospital stays, built from the record."""

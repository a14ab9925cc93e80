"""Each source turns its format into a `Batch` of facts. Past that, nothing knows the format."""

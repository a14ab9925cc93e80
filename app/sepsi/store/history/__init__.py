"""What outlasts the purge: the archive, labels, reviews and summaries."""

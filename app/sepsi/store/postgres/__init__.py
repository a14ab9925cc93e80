"""The server itself: embedding, backups, and watching that it works."""

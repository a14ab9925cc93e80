"""PostgreSQL: the only SQL in the service. Callers own the transaction."""

"""Keys, sessions, people and the audit trail."""

"""CDS Hooks: a card in the EHR for an open `high` alert, and feedback that answers it."""

"""The programme report: whom the alerts caught and missed, what they cost, and what followed."""

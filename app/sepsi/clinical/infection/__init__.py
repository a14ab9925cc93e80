"""What the record says of infection and its treatment, and the sepsis labels that follow."""

"""The care bundle's clock: what treatment is done, due or overdue. It orders nothing."""

"""How well a score does, with intervals."""

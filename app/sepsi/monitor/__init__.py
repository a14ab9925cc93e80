"""The cycle (pull, store, score, alert) and its schedule."""

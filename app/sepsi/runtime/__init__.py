"""What every process needs: the clock, logs, threads, secrets and bundled folders."""

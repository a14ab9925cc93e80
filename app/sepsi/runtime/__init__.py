"""What every process needs: the clock, logs, threads, secrets, templates and bundled folders."""

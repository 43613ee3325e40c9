"""Logs in, data sets out: reading, scrubbing and storing trajectories."""

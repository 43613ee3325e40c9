"""Worlds built from the logs of real systems, beside those systems, on tasks that are not in the logs."""

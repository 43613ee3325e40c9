"""Generates scenarios: from logs, as variations of others, or in invented search worlds."""

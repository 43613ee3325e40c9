"""Scenarios that nobody had to write."""

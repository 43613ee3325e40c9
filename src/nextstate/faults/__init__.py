"""Faults fired by code, around any environment."""

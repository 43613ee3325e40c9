"""Agents that act in any environment (explorers, models, functions and programs), and how they are judged."""

"""Agents that act in any environment: explorers and chat models, one episode or many."""

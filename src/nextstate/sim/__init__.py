"""Worlds, the simulator, and the one prompt renderer that serving, training and scoring share."""

"""Training agents, and studies that compare ways of doing it."""

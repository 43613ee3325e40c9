"""Real environments, and the means to record them."""

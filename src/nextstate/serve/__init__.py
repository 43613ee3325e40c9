"""Ways for an agent to reach an environment."""

"""git, on the episode's files."""

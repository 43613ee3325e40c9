"""AgentWorldBench: its files, and the same three steps as upstream's script."""

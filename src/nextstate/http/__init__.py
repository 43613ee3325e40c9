"""HTTP APIs as tools: requests and responses, operations, and where their definitions come from."""

"""The bundled example: a real MCP server for a marketing team, and an agent that uses it."""

"""Makes up calls for a real MCP server or HTTP API, compares a world with the replies, and keeps them."""

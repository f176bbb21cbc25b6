"""What an agent in any framework or process needs: a base URL, an MCP server and an A2A client."""

"""What the persona sees: tools over MCP, with bounded replies."""

"""The daemon over TCP: the gate, and the pages, JSON routes and MCP behind it."""

"""The Unix socket and the TCP port, with the JSON routes, `/mcp` and the pages behind them."""

"""The names through which a script calls MCP servers. They run in the script's worker."""

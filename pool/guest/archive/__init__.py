"""Files on their way in or out: parking, `sandboxctl cp` and MCP resources. It runs in a worker."""

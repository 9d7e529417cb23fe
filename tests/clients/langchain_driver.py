"""Calls tools through langchain-mcp-adapters, which starts a new server for each call.

Its argument is the server's command, arguments and environment, as JSON. Each line of input is a
tool's name and arguments, and is answered with one line: the text of the result.
"""

import asyncio
import json
import sys

from langchain_mcp_adapters.client import MultiServerMCPClient


async def main():
    client = MultiServerMCPClient({"sandbox": {"transport": "stdio", **json.loads(sys.argv[1])}})
    tools = {tool.name: tool for tool in await client.get_tools()}
    for line in sys.stdin:
        name, arguments = json.loads(line)
        blocks = await tools[name].ainvoke(arguments)
        print(json.dumps("".join(block.get("text", "") for block in blocks)), flush=True)


asyncio.run(main())

"""Runs tool calls through the official Python client.

stdin:  {"command", "args"?, "env", "mode", "calls": [{"name", "arguments"}], "answers"?}
        where mode is "legacy", "auto" or a revision that needs no handshake,
        and answers are the ElicitResults with which it meets elicitations, in order
stdout: {"revision", "instructions", "tools": {name: description}, "results": [CallToolResult]}
"""

import asyncio
import json
import sys

from mcp import Client, StdioServerParameters
from mcp.types import ElicitResult, Implementation


async def drive(job):
    server = StdioServerParameters(command=job["command"], args=job.get("args", []), env=job["env"])
    info = Implementation(name="python-driver", version="1")

    async def answer(context, params):
        return ElicitResult(**job["answers"].pop(0))

    asking = {"elicitation_callback": answer} if "answers" in job else {}
    async with Client(server, mode=job["mode"], client_info=info, **asking) as client:
        listing = await client.list_tools()
        results = [await client.call_tool(call["name"], call["arguments"]) for call in job["calls"]]
        return {
            "revision": client.protocol_version,
            "instructions": client.instructions,
            "tools": {tool.name: tool.description for tool in listing.tools},
            "results": [
                r.model_dump(mode="json", by_alias=True, exclude_none=True) for r in results
            ],
        }


if __name__ == "__main__":
    json.dump(asyncio.run(drive(json.load(sys.stdin))), sys.stdout)

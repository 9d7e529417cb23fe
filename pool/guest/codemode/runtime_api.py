"""The helpers that the code knows as `runtime`. daemon/codemode/helpers.md is their manual.

Names and result shapes are those that scripts for mcp-server-code-execution-mode expect.
"""

from __future__ import annotations

from ..common import frames
from . import rpc
from .rpc import MCPError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from ..common.frames import Message

__all__ = [
    "MCPError",
    "call_tool",
    "call_tool_sync",
    "capability_summary",
    "describe_server",
    "discovered_servers",
    "list_loaded_server_metadata",
    "list_servers",
    "list_servers_sync",
    "list_tools",
    "list_tools_sync",
    "query_tool_docs",
    "query_tool_docs_sync",
    "search_tool_docs",
    "search_tool_docs_sync",
]

aliases: dict[str, str] = {}  # of the servers that this call named, by name


class Result(dict):  # type: ignore[type-arg]
    __module__ = "mcp.runtime"

    @property
    def text(self) -> str:
        blocks = [block.get("resource", block) for block in self.get("content") or ()]
        return "\n".join(block["text"] for block in blocks if isinstance(block.get("text"), str))

    @property
    def data(self) -> Any:
        if self.get("structuredContent") is not None:
            return self["structuredContent"]
        import json

        try:
            return json.loads(self.text)
        except ValueError:
            return None


def _text(value: object, what: str) -> str:
    if not isinstance(value, str):
        raise MCPError(f"'{what}' must be a string, not {type(value).__name__}")
    return value


def _call(server: str, tool: str, arguments: Message | None) -> Message:
    # As text, so that what the daemon cannot take fails this call and does not break the frame.
    text = frames.encode({} if arguments is None else arguments).decode()
    return {"server": _text(server, "server"), "tool": _text(tool, "tool"), "arguments": text}


def _result(raw: Message) -> Result:
    raw.setdefault("isError", False)
    return Result(raw)


async def call_tool(server: str, tool: str, arguments: Message | None = None) -> Result:
    return _result(await rpc.ask(op="call", **_call(server, tool, arguments)))


def call_tool_sync(server: str, tool: str, arguments: Message | None = None) -> Result:
    return _result(rpc.ask_sync(op="call", **_call(server, tool, arguments)))


def _complete(described: Message) -> Message:
    for tool in described["tools"]:
        tool["description"] = str(tool.get("description") or "").strip()
        tool["input_schema"] = tool.get("inputSchema")
    return described


async def _describe(server: str) -> Message:
    return _complete(await rpc.ask(op="describe", server=_text(server, "server")))


def describe_server(name: str) -> Message:
    return _complete(rpc.ask_sync(op="describe", server=_text(name, "server")))


def list_loaded_server_metadata() -> tuple[Message, ...]:
    return tuple(map(describe_server, aliases))


def discovered_servers(detailed: bool = False) -> tuple[Any, ...]:
    rows = rpc.ask_sync(op="servers")
    if detailed:
        return tuple({"name": row["name"], "description": row["description"]} for row in rows)
    return tuple(row["name"] for row in rows)


def capability_summary() -> str:
    return str(rpc.ask_sync(op="manual"))


async def list_servers() -> tuple[str, ...]:
    return tuple(sorted(aliases))


def list_servers_sync() -> tuple[str, ...]:
    return tuple(aliases)


async def list_tools(server: str) -> list[Message]:
    return list((await _describe(server))["tools"])


def list_tools_sync(server: str = None) -> tuple[Message, ...]:  # type: ignore[assignment]
    return tuple(describe_server(server)["tools"])


def _doc(server: Message, tool: Message, detail: object) -> Message:
    doc = {
        "server": server["name"],
        "serverAlias": server["alias"],
        "tool": tool["name"],
        "toolAlias": tool["alias"],
    }
    full = ("inputSchema", "outputSchema", "annotations") if str(detail).lower() == "full" else ()
    doc.update((key, tool[key]) for key in ("description", *full) if tool.get(key))
    return doc


def _docs(server: Message, name: str | None, detail: object) -> list[Message]:
    if name is None:
        return [_doc(server, tool, detail) for tool in server["tools"]]
    for fold in str, str.lower:
        for tool in server["tools"]:
            if fold(_text(name, "tool")) in (fold(tool["name"]), tool["alias"]):
                return [_doc(server, tool, detail)]
    raise MCPError(f"Tool {name!r} not found for server {server['name']}")


async def query_tool_docs(server: str, tool: str | None = None, detail: str = "summary") -> Any:
    docs = _docs(await _describe(server), tool, detail)
    return docs if tool is None else docs[0]


def query_tool_docs_sync(server: str, tool: str | None = None, detail: str = "summary") -> Any:
    """Unlike the awaitable form, it gives a list for one tool too: existing scripts index it."""
    return _docs(describe_server(server), tool, detail)


def _search(query: str, limit: int | None) -> Message:
    return {"query": _text(query, "query"), "limit": 5 if limit is None else min(int(limit), 1000)}


async def search_tool_docs(query: str, limit: int = 5, detail: str = "summary") -> list[Message]:
    hits = await rpc.ask(op="search", **_search(query, limit))
    return [_doc(hit, hit["tool"], detail) for hit in hits]


def search_tool_docs_sync(query: str, limit: int = 5, detail: str = "summary") -> list[Message]:
    hits = rpc.ask_sync(op="search", **_search(query, limit))
    return [_doc(hit, hit["tool"], detail) for hit in hits]

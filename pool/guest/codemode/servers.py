"""Servers as Python objects: mcp_<alias>, mcp_servers, and the `mcp` package."""

from __future__ import annotations

import sys

from . import runtime_api
from .rpc import MCPError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Awaitable
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any, Callable

    from ..common.frames import Message

_Module = type(sys)
_ModuleSpec = sys.modules["_frozen_importlib"].ModuleSpec


def unavailable(name: str) -> str:
    return f"Server {name!r} is not available: name it in run_python's `servers`"


def _function(server: str, tool: str, alias: str) -> Callable[..., Awaitable[runtime_api.Result]]:
    async def call(arguments: Message | None = None, /, **more: object) -> runtime_api.Result:
        return await runtime_api.call_tool(server, tool, {**(arguments or {}), **more})

    call.__name__ = call.__qualname__ = alias
    return call


class Server:
    """The daemon works out which tool an attribute means, so nothing is listed ahead of a call."""

    def __init__(self, name: str) -> None:
        self.__name = name

    def __getattr__(self, alias: str) -> Callable[..., Awaitable[runtime_api.Result]]:
        if alias.startswith(("__", "_Server_")):
            raise AttributeError(alias)
        return _function(self.__name, alias, alias)

    def __getitem__(self, tool: str) -> Callable[..., Awaitable[runtime_api.Result]]:
        return _function(self.__name, tool, str(tool))

    def __dir__(self) -> list[str]:
        return ["list_tools", *(tool["alias"] for tool in runtime_api.list_tools_sync(self.__name))]

    def __repr__(self) -> str:
        return f"<MCP server {self.__name!r}>"

    async def list_tools(self) -> list[Message]:
        return await runtime_api.list_tools(self.__name)


class _NoServer(MCPError, KeyError):
    __module__ = "mcp.runtime"
    __qualname__ = "MCPError"
    __str__ = BaseException.__str__


class Servers(dict[str, Server]):
    def __missing__(self, name: str) -> Server:
        raise _NoServer(unavailable(name))


def _server_module(alias: str) -> ModuleType:
    name = next(name for name, known in runtime_api.aliases.items() if known == alias)
    tools = runtime_api.describe_server(name)["tools"]
    module = _Module("mcp.servers." + alias, f"The tools of the MCP server {name!r}")
    for tool in tools:
        function = vars(module)[tool["alias"]] = _function(name, tool["name"], tool["alias"])
        function.__doc__ = tool["description"]
    by_alias = {tool["alias"]: tool for tool in tools}
    vars(module).update(__all__=list(by_alias), TOOLS=tools, TOOL_MAP=by_alias)
    return module


def _get_server(alias: str) -> Any:
    if alias == "__all__":
        return list(runtime_api.aliases.values())
    if alias not in runtime_api.aliases.values():
        raise AttributeError(unavailable(alias))
    return _server_module(alias)


package = _Module("mcp")
runtime = _Module("mcp.runtime")
_servers = _Module("mcp.servers")
_FIXED = {module.__name__: module for module in (package, runtime, _servers)}

vars(runtime).update({name: getattr(runtime_api, name) for name in runtime_api.__all__})
vars(runtime).update(__all__=runtime_api.__all__)
vars(_servers).update(__path__=[], __getattr__=_get_server)
vars(package).update(__path__=[], runtime=runtime, servers=_servers)


class Finder:
    """The last import finder, so that a real `mcp` package stays visible and gains our modules."""

    @classmethod
    def find_spec(cls, name: str, _path: object = None, _target: object = None) -> Any:
        parent, _, alias = name.rpartition(".")
        if parent == "mcp.servers" and alias not in runtime_api.aliases.values():
            raise ImportError(unavailable(alias), name=name)
        return _ModuleSpec(name, cls) if name in _FIXED or parent == "mcp.servers" else None

    @staticmethod
    def create_module(spec: ModuleSpec) -> ModuleType:
        return _FIXED.get(spec.name) or _server_module(spec.name.rpartition(".")[2])

    @staticmethod
    def exec_module(_module: ModuleType) -> None:
        pass


def forget_modules() -> None:
    """Drops a context's server modules, so that its next call imports the current tools."""
    for alias in runtime_api.aliases.values():
        sys.modules.pop("mcp.servers." + alias, None)
        vars(_servers).pop(alias, None)

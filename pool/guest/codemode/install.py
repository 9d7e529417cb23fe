"""Gives a script the names through which it reaches MCP servers.

Those that are always there are built-ins, set once in init, so that a call which uses none of them
pays nothing and finds its globals as Python would leave them.
"""

from __future__ import annotations

import builtins
import sys

from ..common import daemon_link
from . import rpc, runtime_api, saved, servers

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from ..common.frames import Message

# None of these starts or needs an event loop.
_LOOPLESS = frozenset(
    "base64 collections csv datetime functools hashlib io itertools json math mcp operator os"
    " pathlib pprint random re statistics string sys textwrap time".split()
)

_named = servers.Servers()
_has_saved_tools = False

vars(servers.runtime).update(save_tool=saved.save_tool)
vars(builtins).update(
    mcp=servers.package,
    runtime=servers.runtime,
    save_tool=saved.save_tool,
    mcp_servers=_named,
    LOADED_MCP_SERVERS=(),
)
sys.meta_path.append(servers.Finder)  # type: ignore[arg-type,unused-ignore]


def begin(request: Message, namespace: dict[str, Any]) -> None:
    global _has_saved_tools
    rpc.begin(request["window"])
    if request["servers"]:
        runtime_api.aliases.update(request["servers"])
        for name, alias in runtime_api.aliases.items():
            namespace["mcp_" + alias] = _named[name] = servers.Server(name)
        namespace["mcp_servers"] = _named
        vars(builtins).update(LOADED_MCP_SERVERS=tuple(runtime_api.aliases))
    if "saved_tools" in request:
        _has_saved_tools = True
        saved.load(namespace)


def end() -> None:
    """Ends a context's call. Its server objects work again in a later call that names them."""
    rpc.end()
    servers.forget_modules()
    runtime_api.aliases.clear()
    _named.clear()
    vars(builtins).update(LOADED_MCP_SERVERS=())


def explain(error: NameError) -> None:
    """Says why mcp_<alias> is not defined, if that is what went wrong."""
    alias = str(error).partition("name 'mcp_")[2].partition("'")[0]
    if alias and alias not in runtime_api.aliases.values():
        daemon_link.report(notice=servers.unavailable(alias) + ".")


def _imports_no_loop(line: str) -> bool:
    words = line.replace(",", " ").split()
    if line.count("import") != 1 or words[0] not in ("import", "from") or line.endswith("\\"):
        return False
    modules = words[1:2] if words[0] == "from" else words[1:]
    return all(module.partition(".")[0] in _LOOPLESS for module in modules)


def needs_no_loop(source: str) -> bool:
    """Whether a script can have nothing to await but our helpers, which can block instead.

    Importing asyncio takes many times longer than the rest of such a call.
    """
    if _has_saved_tools or "asyncio" in sys.modules or "exec(" in source or "eval(" in source:
        return False
    return all(_imports_no_loop(line) for line in source.splitlines() if "import" in line)

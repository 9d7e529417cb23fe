"""save_tool(), and the functions that it kept in earlier calls."""

from __future__ import annotations

import builtins
import sys

from ..common import daemon_link
from . import rpc

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import CodeType
    from typing import Any, Callable

_DECORATORS = ("@save_tool", "@runtime.save_tool", "@mcp.runtime.save_tool")


def _names(code: CodeType) -> set[str]:
    inner = (_names(constant) for constant in code.co_consts if isinstance(constant, type(code)))
    return set(code.co_names).union(*inner)


def _import_of(name: str, value: object, used: set[str]) -> str:
    """Statements that give `name` this value again, or "" if no import does."""
    if isinstance(value, type(sys)):
        if value.__name__ != name:
            return f"import {value.__name__} as {name}\n"
        inner = sorted({f"{name}.{part}" for part in used} & sys.modules.keys())
        return "".join(f"import {module}\n" for module in inner or [name])
    home, own = getattr(value, "__module__", None), getattr(value, "__name__", None)
    if not isinstance(home, str) or not isinstance(own, str) or home == "__main__":
        return ""
    found = getattr(sys.modules.get(home), own, None) is value
    return f"from {home} import {own} as {name}\n" if found else ""


def _source(function: Any) -> str:
    import inspect
    import textwrap

    try:
        text = textwrap.dedent(inspect.getsource(function))
    except OSError as error:
        raise ValueError(f"The source of {function.__name__} cannot be found") from error
    text = "".join(line for line in text.splitlines(True) if line.strip() not in _DECORATORS)
    scope = function.__globals__
    names = _names(compile(text, "<saved tool>", "exec", dont_inherit=True))
    used = sorted((names & scope.keys()) - {function.__name__})
    return "".join(_import_of(name, scope[name], names) for name in used) + text


def save_tool(func: Callable[..., Any]) -> str:
    import inspect

    function = inspect.unwrap(func)
    if not inspect.isfunction(function) or not function.__name__.isidentifier():
        raise ValueError("save_tool expects a function made with def")
    name = function.__code__.co_name
    if function.__closure__:
        raise ValueError(f"{name} uses variables of the function around it; pass them as arguments")
    if hasattr(builtins, name):
        raise ValueError(f"{name} would hide a built-in name in every later call; rename it")
    rpc.ask_sync(op="save", name=name, source=_source(function))
    return f"Tool '{name}' saved; later calls and sessions have it as a global name."


class _Saved:
    """A saved tool. It is compiled at first use, so a broken one fails only code that uses it."""

    def __init__(self, name: str, source: str, namespace: dict[str, Any]) -> None:
        self.__name__ = name
        self._source = source
        self._namespace = namespace
        self._globals = dict(namespace)
        self._own: dict[str, Any] = {}
        self._function: Any = None

    @property
    def __wrapped__(self) -> Any:
        if self._function is None:
            import linecache

            path = f"<saved tool {self.__name__}>"
            linecache.cache[path] = (len(self._source), None, self._source.splitlines(True), path)
            exec(compile(self._source, path, "exec", dont_inherit=True), self._globals, self._own)
            self._function = self._own[self.__name__]
        # It sees the script's globals, but its own imports come first.
        self._globals.update(self._namespace, **self._own)
        return self._function

    @property
    def __doc__(self) -> Any:  # type: ignore[override]
        return self.__wrapped__.__doc__

    def __call__(self, /, *arguments: object, **named: object) -> Any:
        return self.__wrapped__(*arguments, **named)

    def __repr__(self) -> str:
        return f"<saved tool {self.__name__}>"


def load(namespace: dict[str, Any]) -> None:
    try:
        rows = rpc.ask_sync(op="saved")
    except rpc.MCPError as error:
        daemon_link.report(notice=f"Saved tools are missing from this call: {error}.")
        return
    for row in rows:
        name = row["name"]
        free = name not in namespace or isinstance(namespace[name], _Saved)
        if free and not name.startswith("__") and not hasattr(builtins, name):
            namespace[name] = _Saved(name, row["source"], namespace)

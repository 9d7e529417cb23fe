"""Shows the value of a script's last expression, unless it is the count from a write."""

from __future__ import annotations

import _ast
import builtins
import gc
import os
import posix
import sys

from . import figures

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable

# Not identifiers, so no script can clash with them.
_VALUE = "<last value>"
_NOTE = "<note>"

_LINE_MAX = 1000
_WRITE_METHODS = ("write", "writev", "writerow", "writeheader")

# Of the last call: "target", the function or the object whose method it is; and "argument".
_noted: dict[str, Any] = {}


at_end: list[Callable[[], object]] = []  # called once, when the script has ended


def _note(key: str, value: object) -> object:
    _noted[key] = value
    return value


vars(builtins)[_NOTE] = _note


def _display(*values: object, **_options: object) -> None:
    from . import display

    display.display(*values)


vars(builtins)["display"] = _display


def _place(node: Any) -> dict[str, Any]:
    return {key: getattr(node, key) for key in node._attributes}


def _stored(key: str, node: Any) -> Any:
    place = _place(node)
    arguments = [_ast.Constant(key, **place), node]
    return _ast.Call(_ast.Name(_NOTE, _ast.Load(), **place), arguments, [], **place)


def _note_writes(node: Any) -> None:
    """Rewrites each call that may give the expression its value, to record what it writes to."""
    if type(node) is _ast.IfExp:
        _note_writes(node.body)
        _note_writes(node.orelse)
    elif type(node) is _ast.BoolOp:
        for value in node.values if type(node.op) is _ast.Or else node.values[-1:]:
            _note_writes(value)
    elif type(node) is _ast.Call:
        function: Any = node.func
        if type(function) is _ast.Attribute and function.attr in _WRITE_METHODS:
            function.value = _stored("target", function.value)
        elif type(function) is _ast.Name and function.id != "print":
            node.func = _stored("target", function)
        else:
            return
        if len(node.args) == 2 and type(node.args[0]) is not _ast.Starred:  # as os.write has
            node.args[0] = _stored("argument", node.args[0])


def forget() -> None:
    """Releases the script's objects, also when it has failed."""
    _noted.clear()
    figures.widens_tables = False
    while at_end:
        at_end.pop()()


def _may_rebind_print(source: str) -> bool:
    if "print" in vars(sys.modules["__main__"]) or "def print(" in source or "import *" in source:
        return True
    return source.count("print") != source.count("print(")


def ends_in_print(source: str) -> bool:
    """Whether the last line is one call of print, which has no value. In doubt, it is not."""
    before, _, line = source.rstrip().rpartition("\n")
    line = line.lstrip()
    if not line.startswith("print(") or len(line) > _LINE_MAX or before.rstrip().endswith("\\"):
        return False
    if '"""' in line or "'''" in line or _may_rebind_print(source):
        return False
    depth, quote = 0, ""
    characters = enumerate(line, 1)
    for count, character in characters:
        if character == "\\":
            next(characters, None)
        elif quote:
            quote = "" if character == quote else quote
        elif character in "'\"":
            quote = character
        elif character == "#":
            break
        elif character in "()":
            depth += 1 if character == "(" else -1
            if not depth:
                return count == len(line)
    return False


def capture(tree: Any) -> None:
    """Changes a module's syntax tree so that it stores its last value for show()."""
    last = tree.body[-1] if tree.body else None
    if type(last) is _ast.Expr:
        _note_writes(last.value)
        target = _ast.Name(_VALUE, _ast.Store(), **_place(last))
        tree.body[-1] = _ast.Assign([target], last.value, **_place(last))


def _descriptor(target: Any, argument: Any) -> Any:
    if target is os or target is os.write or target is posix.write:
        return argument
    if type(target).__name__ == "DictWriter":
        target = target.writer
    if type(target).__module__ == "_csv":  # it returns what its file's write method returned
        target = next(held for held in gc.get_referents(target) if hasattr(held, "__self__"))
    if hasattr(target, "__self__") and target.__name__.startswith("write"):
        return _descriptor(target.__self__, None)
    return 1 if target is sys.stdout or target is sys.stderr else target.fileno()


def _is_standard_stream(target: Any, argument: Any) -> bool:
    try:
        written = os.fstat(_descriptor(target, argument))
        return any(os.path.samestat(written, os.fstat(fd)) for fd in (1, 2))
    except Exception:  # it is not a file at all
        return False


def show(namespace: dict[str, Any]) -> None:
    target, argument = _noted.pop("target", None), _noted.pop("argument", None)
    if _VALUE in namespace:
        value = namespace.pop(_VALUE)
        if type(value) is not int or not _is_standard_stream(target, argument):
            sys.displayhook(value)
        if (
            hasattr(type(value), "_repr_png_")
            or hasattr(type(value), "_repr_jpeg_")
            or hasattr(type(value), "savefig")
        ):
            from . import display

            display.send_image(value)

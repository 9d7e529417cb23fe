"""The lines that only IPython understands, which models write out of habit.

Those that time code get their meaning, and those that set up a notebook need do nothing here.
The others stay syntax errors, with a notice of what to use instead.
"""

from __future__ import annotations

import _ast
import re
import sys
import time

from ..common import daemon_link
from . import last_value

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_MAGIC = re.compile(r"(\s*)([\w, ]+=\s*)?(!|%%?[a-z]\w*)\s*(.*)")
_INSTALLER = re.compile(r"\s*(pip3?|conda) +[a-z]")
_NEEDLESS = re.compile(r"%(matplotlib|(re)?load_ext autoreload|autoreload|config InlineBackend)\b")
_SELF = f"__import__('sys').modules[{__name__!r}]"

_starts: list[tuple[float, float]] = []


def start() -> None:
    _starts.append((time.perf_counter(), time.process_time()))


def stop(_started: None = None, value: object = None) -> object:
    wall, cpu = _starts.pop()
    print(f"CPU time: {time.process_time() - cpu:.3g} s")
    print(f"Wall time: {time.perf_counter() - wall:.3g} s")
    return value


def time_script() -> None:
    start()
    last_value.at_end.append(stop)


def repeat(statement: str, number: int) -> None:
    import timeit

    caller = sys._getframe(1)
    timer = timeit.Timer(statement, globals={**caller.f_globals, **caller.f_locals})
    number, seconds = (number, timer.timeit(number)) if number else timer.autorange()
    print(f"{seconds / number:.3g} s per loop (mean of {number} loops)")


def _syntax_error(source: str, mode: str = "exec") -> SyntaxError | None:
    flags = _ast.PyCF_ALLOW_TOP_LEVEL_AWAIT | _ast.PyCF_ONLY_AST
    try:
        compile(source, "<magics>", mode, flags, dont_inherit=True)
    except SyntaxError as error:
        return error
    return None


def _as_python(target: str | None, magic: str, rest: str) -> str | None:
    if magic == "%time" and not _syntax_error(rest, "eval"):
        return f"{target or ''}{_SELF}.stop({_SELF}.start(), ({_without_comment(rest)}))"
    if target:
        return None
    if magic == "%time" and not _syntax_error(f"pass; {rest}"):
        return f"{_SELF}.start(); {_without_comment(rest).rstrip('; ')}; {_SELF}.stop()"
    if magic == "%%time":
        return f"{_SELF}.time_script()"
    if magic == "%timeit":
        options: Any = re.match(r"(?:-n ?(\d+) +|-r ?\d+ +)*(.*)", rest)
        return f"{_SELF}.repeat({options[2]!r}, {int(options[1] or 0)})"
    return "pass" if _NEEDLESS.match(f"{magic} {rest}") else None


def _without_comment(code: str) -> str:
    """The first # that leaves valid code before it is outside any string."""
    heads = (code[: sign.start()] for sign in re.finditer("#", code))
    return next((head for head in heads if not _syntax_error(head)), code)


def translate(source: str) -> str:
    """Only a line at which the parser fails is changed, so text in a string never is."""
    lines = re.split(r"\r\n|\r|\n", source)
    while (error := _syntax_error("\n".join(lines))) and 0 < (error.lineno or 0) <= len(lines):
        row = (error.lineno or 0) - 1
        if not (match := _MAGIC.fullmatch(lines[row])):
            if command := _INSTALLER.match(lines[row]):
                _advise(row + 1, command[1])
            break
        python = _as_python(match[2], match[3], match[4])
        if python is None:
            _advise(row + 1, match[3])
            break
        lines[row] = match[1] + python
    return "\n".join(lines)


def _advise(number: int, magic: str) -> None:
    daemon_link.report(
        notice=f"Nothing was run: line {number} starts with '{magic}', which is IPython's syntax. "
        "Give shell commands, pip among them, to run_command, and write files with write_file."
    )

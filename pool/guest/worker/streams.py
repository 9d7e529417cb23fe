"""A worker's standard streams: giving them input, and keeping Python's writes in order.

Init reads stdout before stderr, so a write to stderr never overtakes one to stdout. For the other
direction, the first write to stdout after one to stderr waits until init has read stderr.
"""

from __future__ import annotations

import os
import posix
import sys
import time

from ..common import syscalls

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_WAIT_MAX = 1.0  # seconds; another process may keep the pipe from ever being empty

_stdout: Any = sys.stdout.buffer
_stderr_pipe: os.stat_result
_has_input = False


def _wait_until_stderr_is_read() -> None:
    deadline = time.monotonic() + _WAIT_MAX
    try:
        if os.path.samestat(os.fstat(2), _stderr_pipe):  # or the code has redirected it
            while syscalls.unread(2) and time.monotonic() < deadline:
                time.sleep(1e-5)
    except OSError:  # the code has closed it
        pass


def _before_write(fd: int) -> None:
    """Only after a write to stderr is stdout's method replaced, and then for one write."""
    if fd == 2:
        _stdout.write = _Write(_stdout, 1)
    elif vars(_stdout).pop("write", None):
        _wait_until_stderr_is_read()


class _Write:
    """Stands in for the write method of stdout's or stderr's file."""

    __name__ = "write"

    def __init__(self, file: Any, fd: int) -> None:
        self.__self__ = file
        self._fd = fd

    def __call__(self, data: bytes) -> Any:
        _before_write(self._fd)
        return type(self.__self__).write(self.__self__, data)


_write_stderr = _Write(sys.stderr.buffer, 2)


def keep_order() -> None:
    """Call it once the worker's pipes are in place."""
    global _stderr_pipe
    _stderr_pipe = os.fstat(2)
    sys.stderr.buffer.write = _write_stderr  # type: ignore[assignment,method-assign,unused-ignore]


class _OrderedWrite:
    """Stands in for os.write. A function would not do: as a class's attribute it would be bound."""

    def __call__(self, fd: int, data: bytes) -> int:
        if fd in (1, 2):
            _before_write(fd)
        return posix.write(fd, data)


def keep_order_of_os_write() -> None:
    """Wraps os.write, only for a script that names it, since it slows every write a little."""
    vars(os)["write"] = _OrderedWrite()


def give_input(data: bytes) -> None:
    fd = syscalls.memory_file(data)
    if fd != 0:  # as it is when a context's code has closed its standard input
        os.dup2(fd, 0)
        os.close(fd)
    os.set_inheritable(0, True)


def give_python_input(text: str, reused: bool) -> None:
    """In a `reused` interpreter, nothing that an earlier call left unread carries over."""
    global _has_input
    if text or _has_input:
        give_input(text.encode())
    if reused and (text or _has_input or getattr(sys.stdin, "closed", False)):  # exit() closes it
        fresh = open(0, encoding="utf-8", errors="surrogateescape", newline="\n", closefd=False)
        vars(sys).update(stdin=fresh, __stdin__=fresh)
    _has_input = bool(text)

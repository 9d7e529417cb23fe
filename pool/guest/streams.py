"""A worker's standard streams: giving them input, and keeping Python's writes in order.

Init reads stdout before stderr, so a write to stderr never overtakes one to stdout. For the other
direction, the first write to stdout after one to stderr waits until init has read stderr.
"""

from __future__ import annotations

import os
import sys
import time

from . import kernel

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_WAIT_MAX = 1.0  # seconds; another process may keep the pipe from ever being empty

_has_input = False


def _wait_until_read(fd: int, pipe: os.stat_result) -> None:
    deadline = time.monotonic() + _WAIT_MAX
    try:
        if os.path.samestat(os.fstat(fd), pipe):  # or the code has redirected it
            while kernel.unread(fd) and time.monotonic() < deadline:
                time.sleep(1e-5)
    except OSError:  # the code has closed it
        pass


def keep_order() -> None:
    """Until the code writes to stderr, its writes to stdout cost nothing extra."""
    out: Any = sys.stdout.buffer
    err: Any = sys.stderr.buffer
    pipe = os.fstat(2)
    write = type(out).write

    def write_stdout(data: bytes) -> Any:
        vars(out).pop("write", None)
        _wait_until_read(2, pipe)
        return write(out, data)

    def write_stderr(data: bytes) -> Any:
        out.write = write_stdout
        return write(err, data)

    vars(write_stdout)["__self__"], vars(write_stderr)["__self__"] = out, err
    err.write = write_stderr


def give_input(data: bytes) -> None:
    fd = kernel.memory_file(data)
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

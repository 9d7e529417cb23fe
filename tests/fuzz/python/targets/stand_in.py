"""Stands in for the worker and the sandbox around one of the guest's operations."""

from __future__ import annotations

import contextlib
import io
import os
import re
import signal
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from guest.common import daemon_link, folders, syscalls
from guest.files import edits

SEPARATOR = b"\n====\n"


class Outcome(NamedTuple):
    output: str
    notices: list[str]
    error: str | None


def fields(data: bytes, count: int) -> list[bytes]:
    return (data.split(SEPARATOR, count - 1) + [b""] * count)[:count]


def string(data: bytes) -> str:
    """An argument as the daemon lets it through."""
    return data.decode("utf-8", "ignore")


def text(data: bytes) -> str:
    """The same, for one that may have no NUL."""
    return string(data).replace("\0", "")


@contextlib.contextmanager
def replaced(owner: object, **values: object) -> Iterator[None]:
    usual = {name: getattr(owner, name) for name in values}
    try:
        for name, value in values.items():
            setattr(owner, name, value)
        yield
    finally:
        for name, value in usual.items():
            setattr(owner, name, value)


@contextlib.contextmanager
def workspace() -> Iterator[Path]:
    """An empty folder that stands for /workspace. Its parent is the target's own too."""
    fast = "/dev/shm" if os.access("/dev/shm", os.W_OK) else None
    with tempfile.TemporaryDirectory(prefix="sandboxd-fuzz-", dir=fast) as top:
        path = Path(top).resolve() / "workspace"
        path.mkdir()
        with replaced(folders, WORKSPACE=str(path), PRIVATE=top, sized=[], _were_full=[]):
            yield path


def _descriptors() -> set[int]:
    """Without the one that listed them, which is closed by then."""
    return {int(fd) for fd in os.listdir("/proc/self/fd") if os.path.lexists(f"/proc/self/fd/{fd}")}


@contextlib.contextmanager
def as_if_it_exits() -> Iterator[None]:
    """An operation leaves its descriptors and its handling of SIGTERM to the worker's exit."""
    before = _descriptors()
    handler = signal.getsignal(signal.SIGTERM)
    blocked = signal.pthread_sigmask(signal.SIG_BLOCK, [])
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, handler or signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_SETMASK, blocked)
        for fd in _descriptors() - before:
            os.close(fd)


def perform(operation: Callable[[Any, bytes], int], body: bytes = b"", **request: Any) -> Outcome:
    """Its output is UTF-8. It raises only what a worker turns into a message for the agent."""
    output, notices, error = bytearray(), [], None
    write_all = syscalls.write_all

    def write(fd: int, data: bytes) -> None:
        (output.extend if fd == 1 else lambda data: write_all(fd, data))(data)

    def report(notice: str = "", **_image: str) -> None:
        notices.append(notice)

    edits.notices.clear()
    with replaced(syscalls, write_all=write), replaced(daemon_link, report=report):
        with as_if_it_exits(), contextlib.redirect_stdout(io.StringIO()):
            try:
                assert operation(request, body) == 0
            except (daemon_link.Failure, OSError, RecursionError) as failure:
                error = str(failure)
                assert error
    return Outcome(output.decode(), notices, error)


def next_offset(page: Outcome) -> int:
    """0 after the last page."""
    more = re.search(r"offset=(\d+)\.$", "".join(page.notices[-1:]))
    return int(more[1]) if more else 0

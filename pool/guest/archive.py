"""Packs /workspace into a stream of bytes for parking, and unpacks it in the next sandbox."""

from __future__ import annotations

import os
import stat

from . import folders, link, wire

TYPE_CHECKING = False
if TYPE_CHECKING:
    from tarfile import TarFile
    from typing import Any

    from .wire import Message

_PIECE = 1 << 18


class _Download:
    """The archive as a file to read, fetched from the daemon a piece at a time."""

    def __init__(self) -> None:
        self._held = bytearray()

    def read(self, size: int) -> bytes:
        while len(self._held) < size and (piece := wire.body(link.request({}))):
            self._held += piece
        data = bytes(self._held[:size])
        del self._held[:size]
        return data


class _Room:
    """What the files will take when they are unpacked, and their holes have become zeros."""

    def __init__(self) -> None:
        usage = os.statvfs(folders.WORKSPACE)
        self._block = usage.f_frsize
        self._left = usage.f_blocks or float("inf")

    def take(self, size: int) -> None:
        self._left -= -(-size // self._block)
        if self._left < 0:
            raise link.Failure(
                "with its sparse files filled in, it is larger than limits.workspace"
            )


def _add(tar: TarFile, path: str, unlocked: list[tuple[str, int]], room: _Room) -> list[str]:
    """Adds one entry, and returns those inside it."""
    entry = tar.gettarinfo(path)
    if entry is None:  # a socket, which means nothing without its server
        return []
    room.take(entry.size)
    needed = 0o500 if entry.isdir() else 0o400 if entry.isreg() else 0
    if entry.mode & needed != needed:
        unlocked.append((path, stat.S_IMODE(entry.mode)))
        os.chmod(path, entry.mode | needed)
    if entry.isreg():
        with open(path, "rb") as content:
            tar.addfile(entry, content)
    else:
        tar.addfile(entry)
    return [f"{path}/{name}" for name in os.listdir(path)] if entry.isdir() else []


def save(_request: Message, _body: bytes) -> int:
    pending = os.listdir(folders.WORKSPACE)
    if not pending:
        return 0
    import signal
    import tarfile

    # When a call comes in meanwhile, we are stopped, and must still put the modes back.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    unlocked: list[tuple[str, int]] = []
    room = _Room()
    try:
        with open(1, "wb", closefd=False) as out:
            with tarfile.open(fileobj=out, mode="w|", bufsize=_PIECE) as tar:
                while pending:
                    pending += _add(tar, pending.pop(), unlocked, room)
    except (OSError, KeyboardInterrupt) as error:
        raise link.Failure(str(error)) from error
    finally:
        for path, mode in reversed(unlocked):
            os.chmod(path, mode)
    return 0


def restore(_request: Message, _body: bytes) -> int:
    import tarfile

    # It is this session's own, and it unpacks inside the sandbox: links may point anywhere.
    trust: Any = {"filter": "fully_trusted"} if hasattr(tarfile, "fully_trusted_filter") else {}
    source: Any = _Download()
    try:
        with tarfile.open(fileobj=source, mode="r|", bufsize=_PIECE) as tar:
            tar.extractall(".", **trust)
            for entry in tar:
                if entry.issym():
                    os.utime(entry.name, (entry.mtime, entry.mtime), follow_symlinks=False)
    except (OSError, tarfile.TarError) as error:
        raise link.Failure(str(error)) from error
    return 0

"""Packs /workspace into a stream of bytes for parking, and unpacks it in the next sandbox."""

from __future__ import annotations

import _signal
import os

from ..common import daemon_link, folders, frames
from . import layout

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from ..common.frames import Message


class _Download:
    """The archive as a file to read, fetched from the daemon a piece at a time."""

    def __init__(self) -> None:
        self._held = bytearray()

    def peek(self, size: int) -> bytes:
        while len(self._held) < size and (piece := frames.body(daemon_link.request({}))):
            self._held += piece
        return bytes(self._held[:size])

    def read(self, size: int) -> bytes:
        data = self.peek(size)
        del self._held[:size]
        return data


def _home_has_files() -> bool:
    """Whether HOME has any file but the .gitconfig that a pod starts with."""
    try:
        names = os.listdir(folders.HOME)
        if names != [".gitconfig"]:
            return bool(names)
        with open(folders.HOME + "/.gitconfig", "rb", opener=_open_without_waiting) as file:
            return file.read(len(folders.POD_GIT_CONFIG) + 1) != folders.POD_GIT_CONFIG
    except OSError as error:
        return not isinstance(error, FileNotFoundError)


def _open_without_waiting(path: str, flags: int) -> int:
    return os.open(path, flags | os.O_NONBLOCK)


def _is_empty() -> bool:
    with os.scandir() as entries:
        return next(entries, None) is None


def save(request: Message, _body: bytes) -> int:
    daemon_link.report(tmp_files=folders.has_files(folders.TMP), home_files=_home_has_files())
    if request["mounted"]:
        return 0
    if not os.access(folders.WORKSPACE, os.R_OK | os.X_OK):
        os.chmod(folders.WORKSPACE, 0o755)
    os.chdir(folders.WORKSPACE)
    if _is_empty():
        return 0
    from .pack import Packer, Stopped

    with open(1, "wb", layout.PIECE, closefd=False) as out:
        packer = Packer(out)
        # When a call comes in meanwhile, we are stopped, and must still put the modes back.
        _signal.signal(_signal.SIGTERM, lambda *_: setattr(packer, "stopped", True))
        try:
            packer.pack()
        except Stopped:
            return 1
    if packer.skipped:
        more = packer.skipped - len(packer.named)
        daemon_link.report(skipped=", ".join(packer.named) + (f", and {more} more" if more else ""))
    return 0


def _unpack_tar(source: Any) -> None:
    import tarfile

    # Links may point anywhere: the session made this archive, and it unpacks in the sandbox.
    trust: Any = {"filter": "fully_trusted"} if hasattr(tarfile, "fully_trusted_filter") else {}
    try:
        with tarfile.open(fileobj=source, mode="r|", bufsize=layout.PIECE) as tar:
            tar.extractall(".", **trust)
            for entry in tar:
                if entry.issym():
                    os.utime(entry.name, (entry.mtime, entry.mtime), follow_symlinks=False)
    except tarfile.TarError as error:
        raise daemon_link.Failure(f"the archive is damaged: {error}") from error


def _unpack() -> None:
    from .unpack import Unpacker

    source = _Download()
    try:
        if source.peek(len(layout.MAGIC)) == layout.MAGIC:
            source.read(len(layout.MAGIC))
            Unpacker(source.read).unpack()
        else:
            _unpack_tar(source)
    except OSError as error:
        raise daemon_link.Failure(error.strerror or str(error)) from error


def restore(request: Message, _body: bytes) -> int:
    """With "into", the files go in that new folder: all of them, or none."""
    if "into" not in request:
        _unpack()
        return 0
    os.mkdir(request["into"])
    os.chdir(request["into"])
    try:
        _unpack()
    except daemon_link.Failure:
        folders.remove(request["into"])
        raise
    return 0

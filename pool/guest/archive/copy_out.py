"""Writes a file or a folder of the workspace to standard output, for `sandboxctl cp`."""

from __future__ import annotations

import os
import stat

from ..common import cgroup, daemon_link, syscalls
from ..files.safe_path import FOLDER_FLAGS
from . import copying

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ..common.frames import Message

_PIPE_SIZE = 1 << 20
_STEP = 4 << 20
_IN_FLIGHT = 2 * _STEP  # the kernel keeps the pages that are still on their way


def _send_head(name: str, info: os.stat_result, size: int = 0, rest: bytes = b"") -> None:
    encoded = os.fsencode(name)
    times = divmod(info.st_mtime_ns, copying.SECOND)
    head = copying.ENTRY.pack(info.st_mode, len(encoded), size, *times)
    syscalls.write_all(1, head + encoded + rest)


def _make_room_in_cache(fd: int, sent: int, size: int) -> None:
    """Of a file that outgrew the sandbox's memory, only the end is cached. Drops what has been
    sent, or reading the start would push that end out, and all of it would come from the disk."""
    if sent > _IN_FLIGHT and size - sent > cgroup.memory_limit * 3 // 4 > 0:
        os.posix_fadvise(fd, sent - _IN_FLIGHT - _STEP, _STEP, os.POSIX_FADV_DONTNEED)


def _send_file(folder: int, name: str, path: str) -> int:
    fd = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder)
    info = os.fstat(fd)
    _send_head(name, info, info.st_size)
    if info.st_size > _PIPE_SIZE:
        os.posix_fadvise(fd, 0, 0, os.POSIX_FADV_SEQUENTIAL)
    for start in range(0, info.st_size, _STEP):
        _make_room_in_cache(fd, start, info.st_size)
        left = min(_STEP, info.st_size - start)
        while left:
            if not (count := os.sendfile(1, fd, None, left)):
                raise daemon_link.Failure(f"'{path}' shrank while it was copied; try again")
            left -= count
    os.close(fd)
    return info.st_size


def _send(folder: int, name: str, path: str, tally: copying.Tally, depth: int = 0) -> None:
    if depth > copying.DEPTH_MAX:
        raise RecursionError
    try:
        info = os.lstat(name, dir_fd=folder)
        if stat.S_ISREG(info.st_mode):
            tally.add(info.st_mode, _send_file(folder, name, path))
        elif stat.S_ISLNK(info.st_mode):
            target = os.fsencode(os.readlink(name, dir_fd=folder))
            _send_head(name, info, len(target), target)
        elif stat.S_ISDIR(info.st_mode):
            fd = os.open(name, FOLDER_FLAGS, dir_fd=folder)
            _send_head(name, info)
            for inner in sorted(os.listdir(fd)):
                _send(fd, inner, os.path.join(path, inner), tally, depth + 1)
            syscalls.write_all(1, copying.END_OF_FOLDER)
            os.close(fd)
        else:  # the client says that it is left out
            _send_head(name, info)
    except OSError as error:
        raise daemon_link.Failure(f"Cannot copy '{path}': {error.strerror}") from None


def run(request: Message, _body: bytes) -> int:
    place = copying.PlaceWithoutLinks(request["path"])
    if info := place.stat():
        copying.check_kind(request, info.st_mode)
    copying.widen_pipe(1, _PIPE_SIZE)
    tally = copying.Tally()
    try:
        _send(place.folder, place.name, request["path"], tally)
    finally:
        tally.record()
    return 0

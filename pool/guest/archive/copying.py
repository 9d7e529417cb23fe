"""What copying in and copying out share. docs/copying.md has the format of the stream."""

from __future__ import annotations

import fcntl
import os
import stat
import struct

from ..common import daemon_link, folders
from ..files.safe_path import Place

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ..common.frames import Message

# Mode; length of the name; size; and the time of modification, in seconds and nanoseconds.
ENTRY = struct.Struct("<IIQqI")
END_OF_FOLDER = bytes(ENTRY.size)
SECOND = 10**9
DEPTH_MAX = 200

_F_SETPIPE_SZ = 1031


class PlaceWithoutLinks(Place):
    """A path on which a link is an error: the person who typed it did not make that link."""

    def _read_link(self, name: str) -> None:
        if (target := super()._read_link(name)) is not None:
            raise daemon_link.Failure(
                f"'{name}' is a symbolic link to '{target}', and a copy follows no link; "
                f"name the real path in {folders.WORKSPACE}"
            )


def check_kind(request: Message, mode: int) -> None:
    """The policy has judged one path, which says nothing of the files beneath it."""
    if request.get("files_only") and stat.S_ISDIR(mode):
        raise daemon_link.Failure(
            "The profile's policy has rules for the paths of files, so only the daemon's owner "
            "can copy a folder; name each file"
        )


def widen_pipe(fd: int, size: int) -> None:
    """Fewer, larger reads make a copy faster. It works without them too."""
    try:
        fcntl.fcntl(fd, _F_SETPIPE_SZ, size)
    except OSError:  # the user's pipes hold too much already
        pass


class Tally:
    """What was copied, for the audit."""

    def __init__(self) -> None:
        self._files = self._bytes = 0

    def add(self, mode: int, size: int) -> None:
        if stat.S_ISREG(mode):
            self._files += 1
            self._bytes += size

    def record(self) -> None:
        os.write(2, f"files: {self._files}, bytes: {self._bytes}\n".encode())

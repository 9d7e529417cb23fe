"""Init's end of a background process's standard input: a pipe, unless it is a Terminal."""

from __future__ import annotations

import os
import select

from ..common import frames

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .loop import Loop


class ProcessInput:
    def __init__(self, loop: Loop, fd: int, call: int) -> None:
        """Takes over `fd`."""
        self._loop = loop
        self._fd = fd
        self._call = call
        self._unsent = bytearray()
        self._is_ending = False
        loop.note(fd)
        os.set_blocking(fd, False)

    def take(self, data: bytes, is_last: bool) -> None:
        self._unsent += data
        self._is_ending = is_last
        if self._fd >= 0:
            self._write(self._fd)

    def _write(self, fd: int) -> None:
        try:
            taken = os.write(fd, self._unsent)
        except BlockingIOError:
            taken = 0
        except OSError:  # nothing reads it any more
            taken = len(self._unsent)
        self._count_taken(taken)
        if self._unsent:
            self._loop.watch(fd, self._write, select.POLLOUT)
        elif self._is_ending:
            self.close()
        else:
            self._loop.unwatch(fd)

    def _count_taken(self, taken: int) -> None:
        del self._unsent[:taken]
        if taken:
            self._loop.send_message(frames.EVENT, self._call, {"taken": taken})

    def close(self) -> None:
        if self._fd >= 0:
            self._loop.unwatch(self._fd)
            os.close(self._fd)
            self._fd = -1

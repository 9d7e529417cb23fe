"""Init's end of a background process's standard input, which is a pipe or a terminal."""

from __future__ import annotations

import _struct
import fcntl
import os
import select

from ..common import frames

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .loop import Loop

_TIOCSWINSZ = 0x5414
_CTRL_D = b"\x04"


class ProcessInput:
    def __init__(self, loop: Loop, fd: int, call: int, is_terminal: bool) -> None:
        """Takes over `fd`."""
        self.is_terminal = is_terminal
        self._loop = loop
        self._fd = fd
        self._call = call
        self._unsent = bytearray()
        self._is_ending = False
        loop.note(fd)
        os.set_blocking(fd, False)

    def take(self, data: bytes, is_last: bool) -> None:
        self._unsent += data
        self._is_ending = is_last and not self.is_terminal
        if self._fd >= 0:
            self._write(self._fd)

    def type_end(self) -> None:
        if not self._unsent:
            self.take(_CTRL_D, False)

    def _write(self, fd: int) -> None:
        try:
            taken = os.write(fd, self._unsent)
        except BlockingIOError:
            taken = 0
        except OSError:  # nothing reads it any more
            taken = len(self._unsent)
        del self._unsent[:taken]
        if taken:
            self._loop.send_message(frames.EVENT, self._call, {"taken": taken})
        if self._unsent:
            self._loop.watch(fd, self._write, select.POLLOUT)
        elif self._is_ending:
            self.close()
        else:
            self._loop.unwatch(fd)

    def resize(self, rows: int, columns: int) -> None:
        if self.is_terminal:
            fcntl.ioctl(self._fd, _TIOCSWINSZ, _struct.pack("4H", rows, columns, 0, 0))

    def foreground_group(self) -> int:
        """The process group that Ctrl-C would reach, or 0."""
        try:
            return os.tcgetpgrp(self._fd)
        except OSError:
            return 0

    def close(self) -> None:
        if self._fd >= 0:
            self._loop.unwatch(self._fd)
            os.close(self._fd)
            self._fd = -1

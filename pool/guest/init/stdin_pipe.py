"""Init's end of a standard input that the caller streams, a piece at a time.

The next piece is asked for only when the code has read all of the last. So the caller knows what
was read, and can leave the rest of its own input to whoever reads it next.
"""

from __future__ import annotations

import fcntl
import os
import select

from ..common import frames, syscalls

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .loop import Loop

_F_SETPIPE_SZ = 1031


class StdinPipe:
    def __init__(self, loop: Loop, fd: int, call: int) -> None:
        self._loop = loop
        self._fd = fd
        self._call = call
        self._unsent = bytearray()
        os.set_blocking(fd, False)
        fcntl.fcntl(fd, _F_SETPIPE_SZ, 1)  # one page, so that it is writable only when it is empty
        loop.send_message(frames.WANT_STDIN, call, {})

    def take(self, piece: bytes) -> None:
        """An empty piece is the end of the input."""
        if not piece:
            self.close()
        elif self._fd >= 0:
            self._unsent += piece
            self._loop.watch(self._fd, self._on_empty, select.POLLOUT)

    def end(self) -> None:
        """The call is over. The code may have read the last piece a moment ago."""
        if self._loop.is_watched(self._fd) and not self._unsent and not syscalls.unread(self._fd):
            self._loop.send_message(frames.WANT_STDIN, self._call, {})
        self.close()

    def close(self) -> None:
        if self._fd >= 0:
            self._loop.unwatch(self._fd)
            os.close(self._fd)
            self._fd = -1

    def _on_empty(self, fd: int) -> None:
        if syscalls.unread(fd):  # the reader has gone
            self.close()
        elif not self._unsent:
            self._loop.unwatch(fd)
            self._loop.send_message(frames.WANT_STDIN, self._call, {})
        else:
            try:
                del self._unsent[: os.write(fd, self._unsent)]
            except BrokenPipeError:
                self.close()

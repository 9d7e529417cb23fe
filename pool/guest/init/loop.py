"""Init's event loop, and its stream to the daemon."""

from __future__ import annotations

import os
import select

from ..common import frames, syscalls
from ..common.write_order import WriteLog

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Callable

    from ..common.frames import Message

_PIECE = 96 << 10  # bytes that a socket which polls as writable takes without waiting
_STALL = 10  # milliseconds


class Loop:
    def __init__(self) -> None:
        # The stream moves off descriptors 0 and 1, so that nothing can print into it by accident.
        self.incoming = os.dup(0)
        self.outgoing = os.dup(1)
        os.set_blocking(self.incoming, True)
        os.set_blocking(self.outgoing, True)
        null = os.open(os.devnull, os.O_RDWR)
        os.dup2(null, 0)
        os.dup2(null, 1)
        os.close(null)

        self.write_log = WriteLog()
        self.highest_fd = max(self.outgoing, self.write_log.fd)
        self.pending = bytearray()
        self._unsent: list[bytes] = []
        self.on_stall: Callable[[], None] = lambda: None  # while the daemon is not reading
        self._writable = select.poll()
        self._writable.register(self.outgoing, select.POLLOUT)
        self._poll = select.poll()
        self._handlers: dict[int, Callable[[int], object]] = {}

    def pipe(self) -> tuple[int, int]:
        ends = os.pipe()
        self.note(max(ends))
        return ends

    def note(self, fd: int) -> None:
        """Every descriptor that init keeps open is noted, so that workers know to close it."""
        self.highest_fd = max(self.highest_fd, fd)

    def watch(self, fd: int, handler: Callable[[int], object], events: int = select.POLLIN) -> None:
        self._handlers[fd] = handler
        self._poll.register(fd, events)

    def unwatch(self, fd: int) -> None:
        if self._handlers.pop(fd, None):
            self._poll.unregister(fd)

    def is_watched(self, fd: int) -> bool:
        return fd in self._handlers

    def read(self, fd: int) -> bytes:
        """Never waits. A descriptor that has reached its end is no longer watched."""
        try:
            data = os.read(fd, frames.READ_SIZE)
        except BlockingIOError:
            return b""
        except OSError:  # how a terminal says that it has ended
            data = b""
        if not data:
            self.unwatch(fd)
        return data

    def fill(self, most: int = frames.READ_SIZE) -> None:
        """Reads from the daemon. At end of file init exits, which ends the whole sandbox."""
        self.pending.extend(os.read(self.incoming, most) or os._exit(0))

    def exit_if_closed(self, milliseconds: int) -> None:
        """Waits that long for the daemon to send something, or to close the stream."""
        waiting = select.poll()
        waiting.register(self.incoming, select.POLLIN)
        if any(events & select.POLLHUP for _, events in waiting.poll(milliseconds)):
            os._exit(0)

    def send(self, kind: int, call: int, payload: bytes) -> None:
        self._unsent.append(frames.frame(kind, call, payload))

    def send_message(self, kind: int, call: int, message: Message) -> None:
        self.send(kind, call, frames.encode(message))

    def await_writable(self) -> None:
        while not self._writable.poll(_STALL):
            self.on_stall()

    def flush(self) -> None:
        """Blocks while the daemon is not reading, which slows code that floods its output."""
        data = memoryview(b"".join(self._unsent))
        self._unsent.clear()
        for at in range(0, len(data), _PIECE):
            self.await_writable()
            syscalls.write_all(self.outgoing, data[at : at + _PIECE])

    def turn(self, timeout: float | None) -> None:
        """Waits once, and handles what is ready."""
        self.flush()
        ready = self._poll.poll(None if timeout is None else max(timeout, 0) * 1000)
        # Handlers close and open descriptors, so a number may have been reused meanwhile.
        for fd, handler in [(fd, self._handlers[fd]) for fd, _ in ready]:
            if self._handlers.get(fd) is handler:
                handler(fd)

"""The two kinds of stream that the proxy joins: a local socket, and a tunnel through the daemon.

Both have the same methods. Empty data, sent or received, is the end of that direction. listen()
turns reading on or off, for flow control. Neither kind ever blocks init.
"""

from __future__ import annotations

import _socket
import _struct
import select

from ..common import frames

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Callable

    from ..common.frames import Message
    from .loop import Loop

WINDOW = 256 << 10  # as in daemon/net/tunnel.h
_AT_ONCE = _struct.pack("ii", 1, 0)


class Local:
    def __init__(
        self,
        loop: Loop,
        socket: _socket.socket,
        received: Callable[[bytes], None],
        changed: Callable[[], None],
    ) -> None:
        self.broken = False
        self._aborting = False
        self._loop = loop
        self._socket = socket
        self._received = received
        self._changed = changed
        self._unsent = bytearray()
        self._listening = False
        self._heard_end = False
        self._ending = False
        self._said_end = False
        socket.setblocking(False)
        socket.setsockopt(_socket.IPPROTO_TCP, _socket.TCP_NODELAY, 1)
        loop.note(socket.fileno())

    @property
    def congested(self) -> bool:
        return bool(self._unsent)

    @property
    def finished(self) -> bool:
        return self.broken or (self._heard_end and self._said_end)

    def send(self, data: bytes) -> None:
        self._unsent += data
        self._ending |= not data
        self._write()

    def abort(self) -> None:
        """Ends with a reset, so that what was cut short does not look complete."""
        self._aborting = not self._ending
        self._write()

    def has_unread(self) -> bool:
        try:
            return bool(self._socket.recv(1, _socket.MSG_PEEK))
        except OSError:
            return False

    def _write(self) -> None:
        try:
            if self._unsent:
                del self._unsent[: self._socket.send(self._unsent)]
            if self._ending and not self._unsent and not self._said_end:
                self._said_end = True
                self._socket.shutdown(_socket.SHUT_WR)
            if self._aborting and not self._unsent:
                self.broken = True
                self._socket.setsockopt(_socket.SOL_SOCKET, _socket.SO_LINGER, _AT_ONCE)
        except BlockingIOError:
            pass
        except OSError:
            self._unsent.clear()
            self.broken = True

    def _read(self) -> None:
        try:
            data = self._socket.recv(frames.READ_SIZE)
        except BlockingIOError:
            return
        except OSError:
            data = b""
        self._heard_end = not data
        self._received(data)

    def _on_ready(self, _fd: int) -> None:
        self._write()
        if self._listening:
            self._read()
        self._changed()

    def listen(self, wanted: bool) -> None:
        self._listening = wanted and not self._heard_end
        events = select.POLLIN * self._listening | select.POLLOUT * self.congested
        if events:
            self._loop.watch(self._socket.fileno(), self._on_ready, events)
        else:
            self._loop.unwatch(self._socket.fileno())

    def close(self) -> None:
        self._loop.unwatch(self._socket.fileno())
        self._socket.close()


class Tunnel:
    def __init__(self, tell: Callable[[Message, bytes], None]) -> None:
        self._tell = tell
        self._open = True
        self._ends = 0  # directions that have ended
        self._unacknowledged = 0  # bytes, of those sent
        self._owed = 0  # bytes, of those received

    @property
    def congested(self) -> bool:
        return self._open and self._unacknowledged >= WINDOW

    def send(self, data: bytes) -> None:
        if self._open:
            self._unacknowledged += len(data)
            self._ends += not data
            self._tell({} if data else {"end": True}, data)

    def take(self, message: Message, data: bytes) -> bytes | None:
        """Returns what the daemon's message brings for the client, if anything."""
        self._unacknowledged -= message.get("ack", 0)
        self._open = "reset" not in message
        self._owed += len(data)
        self._ends += "end" in message
        return data if data or "end" in message else None

    def listen(self, wanted: bool) -> None:
        if wanted and self._open and self._owed >= WINDOW // 4:
            self._tell({"ack": self._owed}, b"")
            self._owed = 0

    def close(self) -> None:
        if self._open and self._ends < 2:
            self._tell({"reset": True}, b"")

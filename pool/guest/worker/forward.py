"""The sandbox's end of `sandboxctl forward`: it joins each connection to a port on loopback.

Messages come in the answers to its requests, and leave on standard output. It reads all that comes,
so a server that stalls holds up only its own connection. client/forward/message.h has the format.
"""

from __future__ import annotations

import _socket
import _struct
import errno
import os
import select

from ..archive.copying import widen_pipe
from ..common import daemon_link, frames, syscalls

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ..common.frames import Message

_OPEN, _DATA, _ACK, _END, _CLOSE, _REFUSED, _QUIT = range(7)
_MESSAGE = _struct.Struct("<III")
_ACK_AT = 256 << 10
# Bytes on their way to the client: the least and the most for one connection, and what all share.
_WINDOW_MIN, _WINDOW_MAX, _WINDOW_SHARED = 512 << 10, 4 << 20, 32 << 20
_PIECES = 8  # COPY_WINDOW in proto/copy.h
_NO_MESSAGE = b"null\n"  # what comes before the bytes of an answer
_PIPE_SIZE = 1 << 20
_LOOPBACK = ((_socket.AF_INET, "127.0.0.1"), (_socket.AF_INET6, "::1"))
_REACHED = (0, errno.ECONNRESET, errno.EPIPE)  # a server may answer and close before we look
_AT_ONCE = _struct.pack("ii", 1, 0)


def _tell(kind: int, number: int, count: int = 0) -> None:
    os.write(1, _MESSAGE.pack(kind, number, count))


class _Connection:
    def __init__(self, forwarder: _Forwarder, number: int) -> None:
        self._forwarder = forwarder
        self._number = number
        self._addresses = list(_LOOPBACK)
        self._socket: _socket.socket | None = None
        self._is_connected = False
        self._unsent = bytearray()
        self._unacknowledged = 0  # bytes, of those sent to the client
        self._owed = 0  # bytes, of those passed on to the server
        self._client_ended = False
        self._server_ended = False
        self._is_writable = True

    def connect(self) -> None:
        """Tries the next address. A server with a full backlog makes even loopback wait."""
        while self._addresses:
            family, address = self._addresses.pop(0)
            self._drop_socket()
            try:
                self._socket = socket = _socket.socket(family)
            except OSError:
                continue
            socket.setblocking(False)
            socket.setsockopt(_socket.IPPROTO_TCP, _socket.TCP_NODELAY, 1)
            if socket.connect_ex((address, self._forwarder.port)) in (0, errno.EINPROGRESS):
                self._forwarder.watch(socket.fileno(), self, select.POLLOUT)
                return
        self._close(_REFUSED)

    def take(self, kind: int, count: int) -> None:
        """For DATA, it reads the bytes that follow."""
        if kind == _CLOSE:
            self._reset()
            return
        if kind == _ACK:
            self._unacknowledged -= count
        elif kind == _END:
            self._client_ended = True
        else:
            is_next = self._is_connected and not self._unsent and self._forwarder.can_splice
            self._unsent += daemon_link.read_exactly(
                count - self._splice(count) if is_next else count
            )
        self._settle()

    def _splice(self, most: int) -> int:
        """Returns how many bytes the server took at once. _send() meets any error again."""
        assert self._socket
        count = 0
        try:
            while count < most:
                count += os.splice(
                    daemon_link.INCOMING, self._socket.fileno(), most - count
                ) or os._exit(1)
        except OSError:
            pass
        self._acknowledge(count)
        return count

    def on_ready(self, events: int) -> None:
        assert self._socket
        if not self._is_connected:
            if self._socket.getsockopt(_socket.SOL_SOCKET, _socket.SO_ERROR) not in _REACHED:
                self.connect()
                return
            self._is_connected = True
        if self._unsent:
            self._send()
        try:
            if events & ~select.POLLOUT and self._may_receive():
                self._receive(self._socket.fileno())
        except BlockingIOError:
            pass
        except OSError:
            self._close(_CLOSE)
            return
        self._settle()

    def _send(self) -> None:
        """Drops what a server no longer reads, since its answer may still be waiting."""
        assert self._socket
        try:
            count = self._socket.send(self._unsent)
        except BlockingIOError:
            return
        except OSError:
            self._is_writable = False
            count = len(self._unsent)
        del self._unsent[:count]
        self._acknowledge(count)

    def _acknowledge(self, count: int) -> None:
        self._owed += count
        if self._owed >= _ACK_AT:
            _tell(_ACK, self._number, self._owed)
            self._owed = 0

    def _room(self) -> int:
        share = _WINDOW_SHARED // len(self._forwarder.connections)
        return min(max(share, _WINDOW_MIN), _WINDOW_MAX) - self._unacknowledged

    def _may_receive(self) -> bool:
        return not self._server_ended and self._room() > 0

    def _receive(self, fd: int) -> None:
        most = min(_PIPE_SIZE, self._room())
        count = self._forwarder.pass_on(fd, self._number, most)
        self._unacknowledged += count
        if not count:
            self._server_ended = True
            _tell(_END, self._number)

    def _settle(self) -> None:
        if not self._is_connected:
            return
        assert self._socket
        if self._client_ended and not self._unsent and self._is_writable:
            self._is_writable = False
            try:
                self._socket.shutdown(_socket.SHUT_WR)
            except OSError:  # the server has reset it, which the next read reports
                pass
        if self._server_ended and not self._is_writable:
            self._close(_CLOSE)
        else:
            events = select.POLLIN * self._may_receive() | select.POLLOUT * bool(self._unsent)
            self._forwarder.watch(self._socket.fileno(), self, events)

    def _reset(self) -> None:
        if self._socket:
            self._socket.setsockopt(_socket.SOL_SOCKET, _socket.SO_LINGER, _AT_ONCE)
        self._close(_CLOSE)

    def _drop_socket(self) -> None:
        if self._socket:
            self._forwarder.watch(self._socket.fileno(), self, 0)
            self._socket.close()
            self._socket = None

    def _close(self, kind: int) -> None:
        self._drop_socket()
        del self._forwarder.connections[self._number]
        _tell(kind, self._number)


class _Forwarder:
    def __init__(self, port: int) -> None:
        self.port = port
        self.connections: dict[int, _Connection] = {}
        self._watched: dict[int, _Connection] = {}
        self._poll = select.poll()
        self._pieces_asked = 0
        self._staged, self._staging = os.pipe()
        self.can_splice = syscalls.CAN_SPLICE
        self._is_running = True
        self._opened = self._received = self._sent = 0
        for fd in 1, daemon_link.INCOMING, self._staging:
            widen_pipe(fd, _PIPE_SIZE)

    def watch(self, fd: int, connection: _Connection, events: int) -> None:
        if events:
            self._watched[fd] = connection
            self._poll.register(fd, events)
        elif self._watched.pop(fd, None):
            self._poll.unregister(fd)

    def pass_on(self, fd: int, number: int, most: int) -> int:
        """Sends the client what the server has written, and returns its length."""
        try:
            count = (
                self._splice(fd, number, most) if self.can_splice else self._copy(fd, number, most)
            )
        except OSError as error:
            if not self.can_splice or error.errno not in (errno.EINVAL, errno.ENOSYS):
                raise
            self.can_splice = False
            count = self._copy(fd, number, most)
        self._sent += count
        return count

    def _splice(self, fd: int, number: int, most: int) -> int:
        """The bytes wait in a pipe, since their count goes before them."""
        left = count = os.splice(fd, self._staging, most)
        if count:
            _tell(_DATA, number, count)
        while left:
            left -= os.splice(self._staged, 1, left)
        return count

    def _copy(self, fd: int, number: int, most: int) -> int:
        if data := os.read(fd, most):
            syscalls.write_all(1, _MESSAGE.pack(_DATA, number, len(data)) + data)
        return len(data)

    def _take_piece(self) -> None:
        """A piece holds whole messages."""
        head = daemon_link.read_exactly(frames.HEADER.size + len(_NO_MESSAGE))
        left = frames.HEADER.unpack_from(head)[0] - len(_NO_MESSAGE)
        while left:
            kind, number, count = _MESSAGE.unpack(daemon_link.read_exactly(_MESSAGE.size))
            left -= _MESSAGE.size + (count if kind == _DATA else 0)
            self._take_message(kind, number, count)
        self._pieces_asked -= 1
        if self._pieces_asked <= _PIECES // 2:
            self._ask()

    def _ask(self) -> None:
        """Several requests in one write wake the others less often."""
        request = frames.frame(frames.REQUEST, daemon_link.call, b"{}")
        os.write(daemon_link.OUTGOING, request * (_PIECES - self._pieces_asked))
        self._pieces_asked = _PIECES

    def _take_message(self, kind: int, number: int, count: int) -> None:
        self._received += count if kind == _DATA else 0
        if kind == _QUIT:
            self._is_running = False
        elif kind == _OPEN:
            self._opened += 1
            self.connections[number] = _Connection(self, number)
            self.connections[number].connect()
        elif connection := self.connections.get(number):
            connection.take(kind, count)
        elif kind == _DATA:
            daemon_link.read_exactly(count)

    def serve(self) -> None:
        self._poll.register(daemon_link.INCOMING, select.POLLIN)
        self._ask()
        while self._is_running:
            ready = dict(self._poll.poll())
            has_piece = ready.pop(daemon_link.INCOMING, 0)
            for fd, events in ready.items():
                self._watched[fd].on_ready(events)
            if has_piece:  # last, since it may close any of those
                self._take_piece()
        totals = f"connections: {self._opened}, bytes in: {self._received}, out: {self._sent}\n"
        os.write(2, totals.encode())


def run(request: Message, _body: bytes) -> int:
    syscalls.rename_process(b"sandboxd")  # or `pkill python` would end it with the server
    _Forwarder(request["port"]).serve()
    return 0

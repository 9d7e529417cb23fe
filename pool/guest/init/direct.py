"""Listens in the place of each allowed host:port, for programs that know no proxy.

All workers share these ports, so a connection's call is found by the process that made it.
Where init cannot listen, or would keep code from serving on that port, intercept.py takes over.
"""

from __future__ import annotations

import _socket
import errno
import os
import sys

from ..common import procs, syscalls

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable

    from ..common.frames import Message
    from .loop import Loop

    Connect = Callable[[_socket.socket, tuple[str, int]], int]
    Serve = Callable[[_socket.socket, Message], None]

_BACKLOG = 1024
_LOCALHOST = ("127.0.0.1", "::1")
_MAPPED = bytes(10) + b"\xff\xff"  # comes before an IPv4 address in an IPv6 one


def _endings(family: int, place: tuple[Any, ...]) -> tuple[str, ...]:
    """An address and port as /proc/net spells them, for each kind of socket that can have them."""
    packed = _socket.inet_pton(family, place[0])
    return tuple(
        "".join(
            f"{int.from_bytes(form[at : at + 4], sys.byteorder):08X}"
            for at in range(0, len(form), 4)
        )
        + f":{place[1]:04X}"
        for form in (packed, _MAPPED + packed)
    )


def _other_end(socket: _socket.socket) -> str | None:
    """The client's socket, as a link in /proc/PID/fd names it."""
    client = _endings(socket.family, socket.getpeername())
    server = _endings(socket.family, socket.getsockname())
    for table in ("/proc/net/tcp", "/proc/net/tcp6"):
        with open(table, "rb") as rows:
            for row in rows:
                fields = row.decode().split()
                if fields[1] in client and fields[2] in server:
                    return f"socket:[{fields[9]}]"
    return None


def _holds(pid: int, link: str) -> bool:
    try:
        fds = os.listdir(f"/proc/{pid}/fd")
    except OSError:
        return False
    for fd in fds:
        try:
            if os.readlink(f"/proc/{pid}/fd/{fd}") == link:
                return True
        except OSError:
            continue
    return False


class Direct:
    def __init__(self, loop: Loop, places: list[Message]) -> None:
        self.serving: dict[int, Serve] = {}  # by the pid of each worker that has a call
        self._listeners: dict[int, tuple[Any, Message]] = {}
        self.connect: Connect = _socket.socket.connect_ex  # how init itself must connect
        self._loop = loop
        # A listener at any address keeps code from binding 0.0.0.0 with its port.
        unheard = [p for p in places if p["address"] not in _LOCALHOST or not self._hear(p)]
        if unheard and not self._intercept(unheard):
            for place in unheard:
                self._hear(place)

    def _hear(self, place: Message) -> bool:
        """Returns whether nothing more is to be done for the place."""
        try:
            listener = self._listen(place["address"], place["port"])
        except OSError as error:
            return error.errno == errno.EADDRINUSE or place["address"] == "::1"
        self._listeners[listener.fileno()] = listener, place
        self._loop.note(listener.fileno())
        self._loop.watch(listener.fileno(), self._accept)
        return True

    def _intercept(self, places: list[Message]) -> bool:
        from . import intercept

        if (fd := intercept.install()) < 0:
            return False
        intercept.Interceptor(self._loop, fd, places, self._serve_thread)
        self.connect = intercept.connect
        return True

    @staticmethod
    def _listen(address: str, port: int) -> _socket.socket:
        listener = _socket.socket(_socket.AF_INET6 if ":" in address else _socket.AF_INET)
        try:
            listener.bind((address, port))
            listener.listen(_BACKLOG)
        except OSError:
            listener.close()
            raise
        listener.setblocking(False)
        return listener

    def _owner(self, socket: _socket.socket) -> Serve | None:
        try:
            link = _other_end(socket) if len(self.serving) > 1 else None
        except OSError:
            link = None
        if link:
            table = procs.scan()
            for worker, serve in reversed(self.serving.items()):
                if any(_holds(pid, link) for pid in procs.tree(table, (worker,))):
                    return serve
        return None

    def _accept(self, fd: int) -> None:
        listener, place = self._listeners[fd]
        try:
            socket = _socket.socket(fileno=listener._accept()[0])
        except OSError:
            return
        self._hand_over(self._owner(socket), socket, place)

    def _serve_thread(self, socket: _socket.socket, place: Message, thread: int) -> None:
        pid = syscalls.number(f"/proc/{thread}/status", b"Tgid:")
        while pid and pid not in self.serving:
            stat = syscalls.read(f"/proc/{pid}/stat")
            pid = procs.Process(stat).parent if stat else 0
        self._hand_over(self.serving.get(pid), socket, place)

    def _hand_over(self, serve: Serve | None, socket: _socket.socket, place: Message) -> None:
        """The latest call answers for a client that has gone, or whose call is not known."""
        if serve := serve or next(reversed(self.serving.values()), None):
            serve(socket, {"host": place["host"], "port": place["port"]})
        else:
            socket.close()

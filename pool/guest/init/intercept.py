"""Answers connect() for places where init does not listen: other hosts, and privileged ports.

A seccomp filter shows init each connect() to an IP address. For one of these places, init puts an
end of a loopback connection in the place of the caller's socket. Every other call goes ahead. This
is no guard, and needs to be none: the sandbox has no route, and the daemon judges each connection.
"""

from __future__ import annotations

import _socket
import _struct
import fcntl
import os
import sys

from ..common import syscalls

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Callable

    from ..common.frames import Message
    from .loop import Loop

# AUDIT_ARCH_*, and the numbers of connect and seccomp. Both are little-endian.
_MACHINES = {"x86_64": (0xC000003E, 42, 317), "aarch64": (0xC00000B7, 203, 277)}
_OLDEST_KERNEL = (5, 9)
_YAMA = "/proc/sys/kernel/yama/ptrace_scope"
_LENGTHS = (16, 28, 128)  # of sockaddr_in, sockaddr_in6 and sockaddr_storage
_OWN_LENGTH = 32  # init's own calls pass the filter by this, since it cannot answer itself

_LOAD, _JUMP_IF_EQUAL, _RETURN = 0x20, 0x15, 0x06
_NUMBER_AT, _ARCHITECTURE_AT, _THIRD_ARGUMENT_AT = 0, 4, 32
_ALLOW, _NOTIFY = 0x7FFF0000, 0x7FC00000
_NEW_LISTENER, _WAIT_KILLABLE = 8, 32
_RECEIVE, _SEND, _ADD_FD = 0xC0502100, 0xC0182101, 0x40182103
_CONTINUE = _SET_FD = 1
_NOTIFICATION = _struct.Struct("=QI20xi4xQ32x")  # id, thread, descriptor, pointer to the address
_MAPPED = bytes(10) + b"\xff\xff"  # comes before an IPv4 address in an IPv6 one


def _program(architecture: int, number: int) -> bytes:
    count = len(_LENGTHS)
    steps = [
        (_LOAD, 0, 0, _ARCHITECTURE_AT),
        (_JUMP_IF_EQUAL, 0, count + 3, architecture),
        (_LOAD, 0, 0, _NUMBER_AT),
        (_JUMP_IF_EQUAL, 0, count + 1, number),
        (_LOAD, 0, 0, _THIRD_ARGUMENT_AT),
        *((_JUMP_IF_EQUAL, count - at, 0, length) for at, length in enumerate(_LENGTHS)),
        (_RETURN, 0, 0, _ALLOW),
        (_RETURN, 0, 0, _NOTIFY),
    ]
    return b"".join(_struct.pack("=HBBI", *step) for step in steps)


def install() -> int:
    """Returns the descriptor of the notifications, or -1 if this system has none to give."""
    system = os.uname()
    version = tuple(int(n) for n in system.release.split(".")[:2] if n.isdigit())
    if system.machine not in _MACHINES or sys.maxsize < 1 << 32 or version < _OLDEST_KERNEL:
        return -1
    if syscalls.number(_YAMA) >= 2:  # init could not read a caller's address
        return -1
    architecture, connect_number, seccomp_number = _MACHINES[system.machine]
    program = _program(architecture, connect_number)
    fd = syscalls.seccomp(seccomp_number, _NEW_LISTENER | _WAIT_KILLABLE, program)
    return fd if fd >= 0 else syscalls.seccomp(seccomp_number, _NEW_LISTENER, program)


def connect(socket: _socket.socket, place: tuple[str, int]) -> int:
    """As socket.connect_ex(), for init."""
    padding = bytes(4 * (socket.family == _socket.AF_INET6))
    address = _struct.pack("=H", socket.family) + place[1].to_bytes(2, "big") + padding
    address += _socket.inet_pton(socket.family, place[0])
    return syscalls.connect(socket.fileno(), address.ljust(_OWN_LENGTH, b"\0"))


def _key(address: str, port: int) -> bytes:
    family = _socket.AF_INET6 if ":" in address else _socket.AF_INET
    return port.to_bytes(2, "big") + (_MAPPED + _socket.inet_pton(family, address))[-16:]


def _read_key(thread: int, pointer: int) -> bytes:
    memory = os.open(f"/proc/{thread}/mem", os.O_RDONLY)
    try:
        address = os.pread(memory, 24, pointer)
    finally:
        os.close(memory)
    family = int.from_bytes(address[:2], sys.byteorder)
    if family == _socket.AF_INET:
        return address[2:4] + _MAPPED + address[4:8]
    return address[2:4] + address[8:24] if family == _socket.AF_INET6 else b""


def _join(client: _socket.socket) -> _socket.socket:
    """Connects `client`, and returns the other end. Fails if code's connection came first."""
    listener = _socket.socket()
    try:
        listener.bind(("127.0.0.1", 0))
        listener.listen()
        listener.setblocking(False)
        client.setblocking(False)
        connect(client, listener.getsockname())
        if not syscalls.wait_ready(listener.fileno(), 1000):
            raise TimeoutError
        fd, peer = listener._accept()  # type: ignore[attr-defined]
    finally:
        listener.close()
    if peer != client.getsockname():
        os.close(fd)
        raise ConnectionError
    return _socket.socket(fileno=fd)


class Interceptor:
    def __init__(
        self,
        loop: Loop,
        fd: int,
        places: list[Message],
        serve: Callable[[_socket.socket, Message, int], None],
    ) -> None:
        """`serve` gets init's end of a connection, its place, and the thread that made it."""
        self._places = {_key(place["address"], place["port"]): place for place in places}
        self._serve = serve
        self._fd = fd
        loop.note(fd)
        loop.watch(fd, self._answer)

    def _replace(self, id: int, thread: int, fd: int) -> _socket.socket:
        info = syscalls.read(f"/proc/{thread}/fdinfo/{fd}")
        flags = int(info.partition(b"flags:")[2].partition(b"\n")[0], 8)
        client = _socket.socket()
        server = None
        try:
            server = _join(client)
            client.setblocking(not flags & os.O_NONBLOCK)
            client.setsockopt(_socket.IPPROTO_TCP, _socket.TCP_NODELAY, 1)
            order = _struct.pack("=QIIII", id, _SET_FD, client.fileno(), fd, flags & os.O_CLOEXEC)
            fcntl.ioctl(self._fd, _ADD_FD, order)
        except OSError:
            if server:
                server.close()
            raise
        finally:
            client.close()
        return server

    def _redirect(self, id: int, thread: int, fd: int, pointer: int) -> bool:
        try:
            place = self._places.get(_read_key(thread, pointer))
            path = f"/proc/{thread}/fd/{fd}"
            if not place or not os.getxattr(path, "system.sockprotoname").startswith(b"TCP"):
                return False
            server = self._replace(id, thread, fd)
        except (OSError, ValueError, OverflowError):  # it has gone, or its arguments are invalid
            return False
        self._serve(server, place, thread)
        return True

    def _answer(self, _fd: int) -> None:
        notification = bytearray(_NOTIFICATION.size)
        try:
            fcntl.ioctl(self._fd, _RECEIVE, notification)
        except OSError:  # a signal has interrupted the call
            return
        id, thread, fd, pointer = _NOTIFICATION.unpack(notification)
        flags = 0 if self._redirect(id, thread, fd, pointer) else _CONTINUE
        try:
            fcntl.ioctl(self._fd, _SEND, _struct.pack("=QqiI", id, 0, 0, flags))
        except OSError:
            pass

"""The HTTP proxy on the sandbox's loopback. It runs in init, and the daemon decides where it leads.

Each worker has a port of its own, and one for each service, which is how a connection is known to
belong to its call.
"""

from __future__ import annotations

import _socket
import errno
import os
import resource
import select

from ..common import frames
from . import http_head
from .tunnel import Local, Tunnel

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Container
    from typing import Any, Callable

    from ..common.frames import Message
    from .direct import Connect, Direct
    from .loop import Loop

_VARIABLES = ("http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY")
# Java ignores those variables. Maven reads Java's properties, since 3.9 only if it is told to.
_JAVA_OPTIONS = (
    "-Dhttp.proxyHost=127.0.0.1 -Dhttp.proxyPort={port} -Dhttp.nonProxyHosts= "
    "-Dhttps.proxyHost=127.0.0.1 -Dhttps.proxyPort={port} "
    "-Daether.connector.http.useSystemProperties=true"
)
# In the whole sandbox. Each may take two descriptors, and init needs some for its other work.
_CLIENTS_MAX = min(1024, resource.getrlimit(resource.RLIMIT_NOFILE)[0] // 4)
_REFUSED_MAX = _CLIENTS_MAX // 4  # connections over that limit, which get a refusal
_TOO_MANY = f"The proxy serves {_CLIENTS_MAX} connections at once."
_CUT_SHORT = (
    "The call ended before all that it wrote to a connection was sent, and the rest was dropped. "
    "Wait for the other side's answer."
)
_BAD_REQUEST = 400
_BAD_GATEWAY = 502
_UNAVAILABLE = 503


class Connection:
    """One client: its request is read, the daemon is asked, and then bytes pass both ways."""

    count = 0

    def __init__(
        self,
        loop: Loop,
        socket: _socket.socket,
        tell: Callable[[Message, bytes], None],
        closed: Callable[[], object],
        services: Container[int] = (),
        connect: Connect = _socket.socket.connect_ex,
    ) -> None:
        """`services` are the ports of its worker's services."""
        self._services = services
        self._connect = connect
        self._is_raw = False  # it is not for the proxy, so its bytes pass as they are
        self._speaks_http = True
        self._loop = loop
        self._tell = tell
        self._closed = closed
        self._client = Local(loop, socket, self._read_request, self._settle)
        self._server: Local | Tunnel | None = None
        self._attempt: _socket.socket | None = None  # at a server in this sandbox
        self._port = 0
        self._waiting = False  # for a server
        self._failed = False
        self._forwarded: bytes | None = None  # the head for the server, unless it is a CONNECT
        self._early = bytearray()  # the request's head, then what came behind it
        self._reply: bytearray | None = None  # the response, while its head is incomplete
        Connection.count += 1
        self._surplus = Connection.count > _CLIENTS_MAX
        self._settle()

    def lead_to(self, place: Message) -> None:
        """For a client that came to the port of a service or of a host, and asks for nothing."""
        self._is_raw = True
        self._speaks_http = "service" in place
        if self._surplus:
            self._fail(_UNAVAILABLE, _TOO_MANY)
        else:
            self._waiting = True
            self._tell(place, b"")
            if "service" in place:
                self._join(Tunnel(self._tell))
        self._settle()

    def _settle(self) -> None:
        if self._client.finished:
            self.close()
        elif self._server:
            self._client.listen(not self._server.congested)
            self._server.listen(not self._client.congested)
        else:
            self._client.listen(not self._waiting)

    def _fail(self, status: int, reason: str) -> None:
        self._waiting = False
        self._failed = True  # the rest is read and dropped, or the kernel would discard our answer
        if self._speaks_http:
            self._client.send(http_head.failure(status, reason))
            self._client.send(b"")
        else:
            self._client.abort()

    def _read_request(self, data: bytes) -> None:
        if self._failed:
            return
        if self._server:
            self._server.send(data)
            return
        self._early += data
        try:
            if self._surplus:
                self._fail(_UNAVAILABLE, _TOO_MANY)
            elif lines := http_head.take(self._early):
                host, self._port, self._forwarded = http_head.request(lines)
                self._waiting = True
                if host == "127.0.0.1" and self._port in self._services:
                    self._try_inside([host])
                else:
                    self._tell({"host": host, "port": self._port}, b"")
            elif not data:
                self._client.send(b"")
        except ValueError as error:
            self._fail(_BAD_REQUEST, str(error))

    def _read_response(self, data: bytes) -> None:
        if self._failed:
            return
        if self._reply is None:
            self._client.send(data)
            return
        self._reply += data
        try:
            while lines := http_head.take(self._reply):
                head, interim = http_head.response(lines)
                self._client.send(head if interim else head + self._reply)
                if not interim:
                    self._reply = None
                    return
            if not data:
                raise ValueError("the server closed the connection without an HTTP response")
        except ValueError as error:
            self._fail(_BAD_GATEWAY, str(error))

    def _join(self, server: Local | Tunnel) -> None:
        self._server = server
        self._waiting = False
        if self._is_raw:
            return
        if self._forwarded is None:
            self._client.send(http_head.ESTABLISHED)
        else:
            self._reply = bytearray()
        if first := (self._forwarded or b"") + self._early:
            server.send(first)
        self._early.clear()

    def _try_inside(self, addresses: list[str]) -> None:
        """A server with a full backlog makes even loopback wait, so this does not block."""

        def on_answer(fd: int) -> None:
            self._loop.unwatch(fd)
            self._attempt = None
            if socket.getsockopt(_socket.SOL_SOCKET, _socket.SO_ERROR):
                socket.close()
                self._try_inside(addresses)
            else:
                self._join(Local(self._loop, socket, self._read_response, self._settle))
            self._settle()

        while addresses:
            address = addresses.pop(0)
            try:
                socket = _socket.socket(_socket.AF_INET6 if ":" in address else _socket.AF_INET)
            except OSError:
                continue
            socket.setblocking(False)
            if self._connect(socket, (address, self._port)) in (0, errno.EINPROGRESS):
                self._attempt = socket
                self._loop.note(socket.fileno())
                self._loop.watch(socket.fileno(), on_answer, select.POLLOUT)
                return
            socket.close()
        self._fail(
            _BAD_GATEWAY,
            f"Nothing in this sandbox listens on port {self._port}. The host's own port is reached "
            f'only if the profile\'s network.allow has "127.0.0.1:{self._port}".',
        )

    def on_frame(self, message: Message, data: bytes) -> None:
        """Handles the daemon's message about this connection."""
        if "opened" in message:
            self._join(Tunnel(self._tell))
        elif "inside" in message:  # for a raw client that is init's own port, no longer allowed
            self._try_inside([] if self._is_raw else message["inside"])
        elif "failure" in message:
            self._server = None
            self._fail(**message["failure"])
        elif isinstance(self._server, Tunnel):
            if (received := self._server.take(message, data)) is not None:
                self._read_response(received)
            if "reset" in message:
                self._client.abort()
        self._settle()

    @property
    def has_unsent(self) -> bool:
        return isinstance(self._server, Tunnel) and self._client.has_unread()

    def close(self) -> None:
        Connection.count -= 1
        self._client.close()
        if self._server:
            self._server.close()
        if self._attempt:
            self._loop.unwatch(self._attempt.fileno())
            self._attempt.close()
        self._closed()


class Network:
    """What the proxies of all workers share."""

    def __init__(self, services: dict[str, str], places: list[Message]) -> None:
        self.services = services  # the variable of each, by its name
        self.direct: Direct | None = None
        self._places = places

    def new_proxy(self, loop: Loop) -> Proxy:
        if self._places and not self.direct:
            from . import direct

            self.direct = direct.Direct(loop, self._places)
        return Proxy(loop, self)


class Proxy:
    """One worker's proxy. It answers only while that worker has a call."""

    def __init__(self, loop: Loop, network: Network) -> None:
        self._loop = loop
        self._network = network
        self._call = 0
        self._worker = 0
        self._last_id = 0
        self._connections: dict[int, Connection] = {}
        self._listeners: dict[int, tuple[Any, str | None]] = {}  # each with its service's name
        try:
            self._port = self._listen(None)
            self._services = {self._listen(name): name for name in network.services}
        except OSError:
            self.close()
            raise

    def _listen(self, service: str | None) -> int:
        listener = _socket.socket()
        self._listeners[listener.fileno()] = listener, service
        listener.bind(("127.0.0.1", 0))
        listener.listen(_CLIENTS_MAX)
        listener.setblocking(False)
        self._loop.note(listener.fileno())
        return int(listener.getsockname()[1])

    def variables(self) -> dict[str, str]:
        """What its worker's environment needs."""
        java = f"{_JAVA_OPTIONS.format(port=self._port)} {os.environ.get('JAVA_TOOL_OPTIONS', '')}"
        variables = dict.fromkeys(_VARIABLES, f"http://127.0.0.1:{self._port}")
        for port, name in self._services.items():
            variables[self._network.services[name]] = f"http://127.0.0.1:{port}"
        if self._services:  # for common/shell_state.py
            variables["SANDBOXD_PORTS"] = " ".join(map(str, (self._port, *self._services)))
        return {**variables, "JAVA_TOOL_OPTIONS": java.rstrip()}

    def begin(self, call: int, worker: int) -> None:
        self._call = call
        self._worker = worker
        for fd in self._listeners:
            self._loop.watch(fd, self._accept)
        if self._network.direct:
            self._network.direct.serving[worker] = self.serve

    def _accept(self, fd: int) -> None:
        listener, service = self._listeners[fd]
        try:
            socket = _socket.socket(fileno=listener._accept()[0])
        except OSError:
            return
        self.serve(socket, {"service": service} if service else None)

    def serve(self, socket: _socket.socket, place: Message | None) -> None:
        """Without a `place` to ask the daemon for, the client's request names one."""
        if Connection.count >= _CLIENTS_MAX + _REFUSED_MAX:
            socket.close()
            return
        number = self._last_id = self._last_id + 1

        def tell(message: Message, data: bytes) -> None:
            head = frames.encode({"id": number, **message})
            self._loop.send(frames.OUTBOUND, self._call, head + b"\n" + data)

        direct = self._network.direct
        connection = self._connections[number] = Connection(
            self._loop,
            socket,
            tell,
            lambda: self._connections.pop(number),
            self._services,
            direct.connect if direct else _socket.socket.connect_ex,
        )
        if place:
            connection.lead_to(place)

    def on_frame(self, payload: bytes) -> None:
        message = frames.head(payload)
        if connection := self._connections.get(message["id"]):
            connection.on_frame(message, frames.body(payload))

    def end(self) -> None:
        if any(connection.has_unsent for connection in self._connections.values()):
            self._loop.send_message(frames.REPORT, self._call, {"notice": _CUT_SHORT})
        for connection in list(self._connections.values()):
            connection.close()
        for fd, (listener, _) in self._listeners.items():
            self._loop.unwatch(fd)
            try:  # a context's next call must not answer for these
                while True:
                    os.close(listener._accept()[0])
            except OSError:
                pass
        self._stop_serving()

    def _stop_serving(self) -> None:
        if self._network.direct:
            self._network.direct.serving.pop(self._worker, None)
        self._worker = 0

    def close(self) -> None:
        self._stop_serving()
        for listener, _ in self._listeners.values():
            listener.close()

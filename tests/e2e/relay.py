"""A loopback port that leads to a Unix socket, as a network would to another host's."""

import contextlib
import os
import socket
import socketserver
import threading
from pathlib import Path


def carry(source, target):
    with contextlib.suppress(OSError):
        while data := source.recv(1 << 16):
            target.sendall(data)
    with contextlib.suppress(OSError):
        target.shutdown(socket.SHUT_WR)


class Relay(socketserver.ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 128

    def __init__(self, path):
        super().__init__(("127.0.0.1", 0), None)
        self.port = self.server_address[1]
        self._path = path
        self._open = set()

    def __enter__(self):
        threading.Thread(target=self.serve_forever).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def verify_request(self, _, peer):
        """The port is no more open to other users than the socket is."""
        ends = [f"0100007F:{port:04X}" for port in (peer[1], self.port)]
        rows = map(str.split, Path("/proc/net/tcp").read_text().splitlines())
        established = "01"
        return any(row[1:4] == [*ends, established] and int(row[7]) == os.geteuid() for row in rows)

    def finish_request(self, near, _):
        near.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with socket.socket(socket.AF_UNIX) as far:
            far.connect(self._path)
            self._open |= {near, far}
            back = threading.Thread(target=carry, args=(far, near), daemon=True)
            back.start()
            carry(near, far)
            back.join()
            self._open -= {near, far}

    def cut(self):
        """Ends the connections that are open."""
        for end in self._open.copy():
            with contextlib.suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)

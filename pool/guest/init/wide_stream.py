"""Lets init run ahead of the daemon, once a sandbox carries a forwarded port.

With a socket's usual buffer the two take turns for every 64 KiB, which is much of their work.
"""

from __future__ import annotations

import _socket

_SIZE = 1 << 19  # the kernel doubles it


def widen(fd: int) -> None:
    try:
        stream = _socket.socket(fileno=fd)
    except OSError:  # in a container it is a pipe
        return
    try:
        stream.setsockopt(_socket.SOL_SOCKET, _socket.SO_SNDBUF, _SIZE)
    finally:
        stream.detach()

"""Lets init run ahead of the daemon, once a sandbox carries a copy or a forwarded port.

With a socket's usual buffer the two take turns for every 64 KiB, which is much of their work.
"""

from __future__ import annotations

import _socket

from ..common import frames

_SIZE = 1 << 19  # the kernel doubles it


def widen(fd: int) -> int:
    """Returns how much the stream takes at once when it is writable."""
    try:
        stream = _socket.socket(fileno=fd)
    except OSError:  # in a container it is a pipe
        return frames.READ_SIZE
    try:
        stream.setsockopt(_socket.SOL_SOCKET, _socket.SO_SNDBUF, _SIZE)
        return stream.getsockopt(_socket.SOL_SOCKET, _socket.SO_SNDBUF) // 2
    finally:
        stream.detach()

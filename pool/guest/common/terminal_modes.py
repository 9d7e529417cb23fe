"""A terminal's settings. Not every Python has the termios module."""

from __future__ import annotations

import _struct
import fcntl
import os

_TCGETS, _TCSETS, _TCSETSF = 0x5401, 0x5402, 0x5404
_LAYOUT = _struct.Struct("4IB19s")

ISIG, ICANON, ECHO = 0o1, 0o2, 0o10
VINTR, VQUIT, VERASE, VKILL, VEOF, VSUSP, VWERASE = 0, 1, 2, 3, 4, 10, 14

is_partial = False  # terminals are those of gVisor: see init/partial_terminal.py
is_echo_known = True  # a program that wants echo off can turn it off


class Modes:
    def __init__(self, fd: int) -> None:
        self._fd = fd
        fields = _LAYOUT.unpack(fcntl.ioctl(fd, _TCGETS, bytes(_LAYOUT.size)))
        self._others = fields[:3]
        self.local: int = fields[3]
        self._discipline = fields[4]
        self._keys: bytes = fields[5]

    def key(self, which: int) -> int:
        """The byte, or -1 if that key is turned off."""
        return self._keys[which] or -1

    def apply(self, request: int = _TCSETS) -> None:
        packed = _LAYOUT.pack(*self._others, self.local, self._discipline, self._keys)
        fcntl.ioctl(self._fd, request, packed)


def probe(near: int, far: int) -> None:
    """Sets those two. It discards input, so init does it before a terminal is in use."""
    global is_partial, is_echo_known
    try:
        os.tcgetpgrp(near)
    except OSError:
        is_partial = True
    try:
        Modes(far).apply(_TCSETSF)
    except OSError:
        is_partial, is_echo_known = True, False

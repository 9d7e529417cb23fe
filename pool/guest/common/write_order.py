"""Recovers the order in which a command wrote to its stdout and stderr.

A program can write to both pipes several times before init wakes. So each pipe queues a signal
for every write, which gives the order of the writes, though not their lengths. A stream's lines
are then shared out evenly among its writes. That is exact where each write is one line.
"""

from __future__ import annotations

import _signal
import fcntl
import os

from . import syscalls

SIGNAL: int = _signal.SIGRTMIN

_F_SETSIG = 10
_RECORD_INTS = 32  # the size of a struct signalfd_siginfo
_FD_FIELD = 5  # where its ssi_fd is


class WriteLog:
    """The order of writes to the workers' pipes. Init has one log for all of them."""

    def __init__(self) -> None:
        self.fd = syscalls.signal_descriptor(SIGNAL)
        self._writes: dict[int, list[int]] = {}

    def follow(self, fds: tuple[int, ...]) -> list[int]:
        """Returns the list to which collect() adds one of `fds` for each write to it."""
        writes: list[int] = []
        try:
            for fd in fds:
                self._writes[fd] = writes
                fcntl.fcntl(fd, fcntl.F_SETOWN, os.getpid())
                fcntl.fcntl(fd, _F_SETSIG, SIGNAL)
                fcntl.fcntl(fd, fcntl.F_SETFL, os.O_ASYNC | os.O_NONBLOCK)
        except OSError:  # gVisor: the order is then that in which init reads
            pass
        return writes

    def forget(self, fds: tuple[int, ...]) -> None:
        """Stops logging descriptors that are closed, since their numbers may be reused."""
        self.collect()
        for fd in fds:
            self._writes.pop(fd, None)

    def collect(self) -> None:
        try:
            while records := os.read(self.fd, 1 << 16):
                whole = len(records) - len(records) % 4  # gVisor's one record has 130 bytes
                for fd in memoryview(records)[:whole].cast("i")[_FD_FIELD::_RECORD_INTS]:
                    self._writes.get(fd, []).append(fd)
                if len(records) < 1 << 16:
                    break
        except BlockingIOError:
            pass


def interleave(writes: list[int], data: dict[int, bytes]) -> list[tuple[int, bytes]]:
    """Cuts what was read from each descriptor into pieces, in the order of `writes`."""
    if not all(data.values()):
        return [(fd, text) for fd, text in data.items() if text]
    writes = [fd for fd in data if fd not in writes] + writes
    lines = {fd: text.splitlines(keepends=True) for fd, text in data.items()}
    total = {fd: writes.count(fd) for fd in data}
    seen = dict.fromkeys(data, 0)
    taken = dict.fromkeys(data, 0)
    pieces = []
    for fd, following in zip(writes, [*writes[1:], None]):
        seen[fd] += 1
        if fd != following:
            end = -(-len(lines[fd]) * seen[fd] // total[fd])
            pieces.append((fd, b"".join(lines[fd][taken[fd] : end])))
            taken[fd] = end
    return [piece for piece in pieces if piece[1]]

"""Init's ends of a worker's stdout and stderr. It relays them in the order they were written."""

from __future__ import annotations

import os

from ..common import frames, syscalls, write_order

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Callable

    from .loop import Loop

# Reads of a pipe in one go: enough to empty the largest that the code can make it.
_READS_MAX = 32
_ROUNDS_MAX = 64  # rounds of catching up with a command that keeps writing


class Output:
    def __init__(self, loop: Loop, stdout: int, stderr: int) -> None:
        self._loop = loop
        self._stdout = stdout
        self._stderr = stderr
        self._kinds = {stdout: frames.STDOUT, stderr: frames.STDERR}
        self._call = 0
        self._is_terminal = False
        self._before_output: Callable[[], None] | None = None
        self._is_paused = False
        self.is_bulk = False  # see bulk.py
        self._writes: list[int] | None = None  # for a command: see write_order.py
        for fd in self._kinds:
            os.set_blocking(fd, False)

    def use_terminal(self, fd: int, before_output: Callable[[], None]) -> None:
        """Reads stdout from a terminal. The pipe stays open, since the worker itself has that."""
        self._before_output = before_output
        self._stdout = os.dup(fd)
        self._loop.note(self._stdout)
        self._kinds = {self._stdout: frames.STDOUT, **self._kinds}
        self._is_terminal = True

    def log_writes(self) -> None:
        if self._writes is None and not self._is_terminal:
            self._writes = self._loop.write_log.follow((self._stdout, self._stderr))

    def begin(self, call: int) -> None:
        self._call = call
        self._loop.watch(self._stderr, self._relay)  # Python may wait for that: see streams.py

    def stream(self) -> None:
        """From now on, stdout too is relayed as it comes."""
        if not self._is_paused:
            self._loop.watch(self._stdout, self._relay)

    def pause(self, paused: bool) -> None:
        """While its reader is behind. Code that prints then waits, and nothing else does."""
        self._is_paused = paused
        for fd in self._kinds:
            if paused:
                self._loop.unwatch(fd)
            else:
                self._loop.watch(fd, self._relay)

    def flush(self) -> None:
        self._relay(self._stderr)

    def end(self) -> None:
        self.flush()
        self._is_paused = False
        for fd in self._kinds:
            self._loop.unwatch(fd)

    def close(self) -> None:
        for fd in self._kinds:
            self._loop.unwatch(fd)
            os.close(fd)
        if self._writes is not None:
            self._loop.write_log.forget((self._stdout, self._stderr))

    def _read(self, fd: int) -> bytes:
        """All that is in the pipe."""
        data = b""
        for _ in range(_READS_MAX):
            data += (piece := self._loop.read(fd))
            if len(piece) < (1 if self._is_terminal else frames.READ_SIZE):
                break
        return data

    def _splice(self) -> bool:
        """Sends what is in the pipe as one frame of standard output. False if it is empty."""
        if not (length := syscalls.unread(self._stdout)):
            return False
        from . import wide_stream

        loop = self._loop
        most = wide_stream.widen(loop.outgoing)
        loop.flush()
        loop.await_writable()
        syscalls.write_all(loop.outgoing, frames.HEADER.pack(length, frames.STDOUT, self._call))
        while length:
            loop.await_writable()
            length -= os.splice(self._stdout, loop.outgoing, min(length, most))
        return True

    def _relay(self, ready: int) -> None:
        if self.is_bulk and ready == self._stdout and self._splice():
            return
        if self._writes is not None:
            pieces = self._read_logged(self._writes)
        else:  # Read stderr only if it was ready before stdout was read, or it could overtake.
            fds = self._kinds if ready == self._stderr else (ready,)
            pieces = [(fd, self._read(fd)) for fd in fds]
        if self._before_output:
            self._before_output()
        for fd, data in pieces:
            for at in range(0, len(data), frames.READ_SIZE):
                self._loop.send(self._kinds[fd], self._call, data[at : at + frames.READ_SIZE])

    def _read_logged(self, writes: list[int]) -> list[tuple[int, bytes]]:
        """Reads until the log has nothing new, so that log and data cover the same writes."""
        data = dict.fromkeys(self._kinds, b"")
        self._loop.write_log.collect()
        for _ in range(_ROUNDS_MAX):
            known = len(writes)
            for fd in data:
                data[fd] += self._read(fd)
            self._loop.write_log.collect()
            if len(writes) == known or max(map(len, data.values())) >= frames.READ_SIZE:
                break
        pieces = write_order.interleave(writes, data)
        writes.clear()
        return pieces

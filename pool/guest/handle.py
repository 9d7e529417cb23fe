"""Init's side of one worker: forking it, and carrying frames and output to and from it."""

from __future__ import annotations

import _signal
import os
import select

from . import folders, procs, wire, worker

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Callable

    from .loop import Loop
    from .proxy import Proxy
    from .wire import Message

# Reads of a pipe after its call has ended: enough for the largest that the code can make it.
_DRAIN_READS = 32


class Handle:
    def __init__(self, loop: Loop, settings: Message, done: Callable[[int, bytes], None]) -> None:
        self.call = 0  # the one that it serves now
        self.cpu = 0.0  # seconds used by earlier calls
        self._loop = loop
        self._done = done
        self._received = bytearray()
        self._unsent = bytearray()
        self.proxy: Proxy | None = settings["proxy"] and settings["proxy"](loop)

        fds: list[int] = []
        try:
            for _ in range(4):
                fds += loop.pipe()
            self.pid = os.fork()
        except OSError:
            for fd in fds:
                os.close(fd)
            raise
        stdout, their_stdout, stderr, their_stderr, their_in, commands, replies, their_out = fds
        theirs = (their_stdout, their_stderr, their_in, their_out)
        if self.pid == 0:
            if self.proxy:
                self.proxy.announce()
            worker.serve(settings, theirs, loop.highest_fd)

        for fd in theirs:
            os.close(fd)
        self._outputs = {stdout: wire.STDOUT, stderr: wire.STDERR}
        self._commands = commands
        self._replies = replies
        self._fds = (stdout, stderr, commands, replies)
        for fd in self._fds:
            os.set_blocking(fd, False)
        loop.watch(replies, self._relay_replies)

    def begin(self, call: int, payload: bytes) -> None:
        self.call = call
        self.send(wire.START, payload)
        self.signal(_signal.SIGCONT)
        if self.proxy:
            self.proxy.begin(call)

    def end(self) -> None:
        self._drain_output()
        if self.proxy:
            self.proxy.end()
        self.call = 0

    def send(self, kind: int, payload: bytes) -> None:
        self._unsent += wire.frame(kind, self.call, payload)
        self._write(self._commands)
        # Waiting a moment for a worker that is reading costs less than holding a large body.
        while kind == wire.BODY and self._unsent and self._loop.await_only(self._commands, 5, True):
            self._write(self._commands)

    def _write(self, fd: int) -> None:
        try:
            del self._unsent[: os.write(fd, self._unsent)]
        except BlockingIOError:
            pass
        except BrokenPipeError:
            self._unsent.clear()
        if self._unsent:
            self._loop.watch(fd, self._write, select.POLLOUT)
        else:
            self._loop.unwatch(fd)

    def _read(self, fd: int) -> bytes:
        try:
            data = os.read(fd, wire.READ_SIZE)
        except BlockingIOError:
            return b""
        if not data:
            self._loop.unwatch(fd)
        return data

    def _relay_output(self, fd: int) -> int:
        data = self._read(fd)
        if data and self.call:
            self._loop.send(self._outputs[fd], self.call, data)
        return len(data)

    def _relay_replies(self, fd: int) -> int:
        data = self._read(fd)
        self._received += data
        try:
            while self.call and (frame := wire.take(self._received)):
                kind, call, payload = frame
                if kind not in (wire.DONE, wire.REQUEST, wire.REPORT):
                    raise ValueError("not a worker's frame")
                if call == self.call and kind == wire.DONE:
                    self._done(call, payload)
                elif call == self.call:
                    self._loop.send(kind, call, payload)
        except ValueError:  # the code wrote into the line
            self.signal(_signal.SIGKILL)
            self._received.clear()
        if not self.call:
            self._received.clear()
        return len(data)

    def relay_output(self) -> None:
        for fd in self._outputs:
            self._loop.watch(fd, self._relay_output)

    def _drain_output(self) -> None:
        for fd in self._outputs:
            self._loop.unwatch(fd)
            for _ in range(_DRAIN_READS):
                if self._relay_output(fd) < wire.READ_SIZE:
                    break

    def drain_replies(self) -> None:
        for _ in range(_DRAIN_READS):
            if not self._relay_replies(self._replies):
                break

    def signal(self, number: int) -> None:
        procs.signal((self.pid,), number)

    def close(self) -> None:
        for fd in self._fds:
            self._loop.unwatch(fd)
            os.close(fd)
        if self.proxy:
            self.proxy.close()
        folders.remove(folders.of_worker(self.pid))

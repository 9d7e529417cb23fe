"""Init's side of one worker: forking it, and carrying frames and output to and from it."""

from __future__ import annotations

import _signal
import os
import select

from ..common import folders, frames, procs, syscalls
from ..worker import main as worker
from .output import Output

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Callable

    from ..common.frames import Message
    from .fork_server import ForkServer
    from .loop import Loop
    from .process_input import ProcessInput
    from .proxy import Proxy
    from .shell import Shell
    from .stdin_pipe import StdinPipe
    from .template_process import TemplateProcess
    from .terminal import Terminal

# Reads of a pipe after its call has ended: enough for the largest that the code can make it.
_DRAIN_READS = 32


class WorkerProcess:
    def __init__(
        self,
        loop: Loop,
        settings: Message,
        tell: Callable[[int, int, bytes], None],
        stdin_for: int = 0,
        server: ForkServer | None = None,
        extra: tuple[int, ...] = (),
    ) -> None:
        """`stdin_for` is the call, if any, whose standard input is streamed to this worker.

        `tell` gets the frames that are for init itself. A `server` forks it in place of init.
        The worker also gets copies of `extra`: see commands.py.
        """
        self.template: TemplateProcess | None = None  # `server`, if it is one
        self.request = b""  # of its call, if that is a script which a template could serve
        self.saw_code = False  # it was waiting while other code ran, which may have killed it
        self.call = 0  # the number of the call that it serves now
        self.cpu = 0.0  # seconds used by earlier calls
        self.has_asked = False  # its call has sent the daemon a request
        self.is_bulk = False  # see bulk.py
        self.input: ProcessInput | None = None
        self.terminal: Terminal | None = None  # `input`, if it is one
        self.shell: Shell | None = None
        self._loop = loop
        self._tell = tell
        self._received = bytearray()
        self._unsent = bytearray()
        self.proxy: Proxy | None = settings["proxy"] and settings["proxy"].new_proxy(loop)

        fds: list[int] = []
        try:
            for _ in range(5 if stdin_for else 4):
                fds += loop.pipe()
            stdout, their_stdout, stderr, their_stderr = fds[:4]
            their_in, commands, replies, their_out = fds[4:8]
            theirs = (their_stdout, their_stderr, their_in, their_out, *fds[8:9])
            variables = self.proxy.variables() if self.proxy else {}
            self.pid = server.fork(theirs, {"variables": variables}) if server else os.fork()
        except OSError:
            for fd in fds:
                os.close(fd)
            if self.proxy:
                self.proxy.close()
            raise
        if self.pid == 0:
            if variables:
                os.environ.update(variables)
            worker.serve(settings, theirs + extra, loop.highest_fd)

        for fd in theirs:
            os.close(fd)
        self.output = Output(loop, stdout, stderr)
        self.stdin: StdinPipe | None = None
        if stdin_for:
            from . import stdin_pipe

            self.stdin = stdin_pipe.StdinPipe(loop, fds[9], stdin_for)
        self._commands = commands
        self._replies = replies
        self._fds = (commands, replies)
        for fd in self._fds:
            os.set_blocking(fd, False)
        loop.watch(replies, self._relay_replies)

    def begin(self, call: int, payload: bytes, is_command: bool) -> None:
        self.call = call
        self.has_asked = False
        if is_command:
            self.output.log_writes()
        self.send(frames.START, payload)
        self.signal(_signal.SIGCONT)
        self.output.begin(call)
        if self.proxy:
            self.proxy.begin(call, self.pid)

    def end(self) -> None:
        self.output.end()
        if self.stdin:
            self.stdin.end()
        if self.input:
            self.input.close()
        if self.proxy:
            self.proxy.end()
        self.call = 0

    def send(self, kind: int, payload: bytes) -> None:
        if self.shell:
            self.send_bytes(self.shell.take(kind, self.call, payload))
            return
        self._unsent += frames.frame(kind, self.call, payload)
        self._write(self._commands)
        # Waiting a moment for a worker that is reading costs less than holding a large body.
        while kind == frames.BODY and self._unsent and syscalls.wait_ready(self._commands, 5, True):
            self._write(self._commands)

    def report_event(self, message: Message) -> None:
        self._loop.send_message(frames.EVENT, self.call, message)

    def send_bytes(self, data: bytes) -> None:
        self._unsent += data
        self._write(self._commands)

    def splice_from(self, fd: int, most: int) -> int:
        """Returns how many bytes the worker's pipe took at once."""
        try:
            return 0 if self._unsent else os.splice(fd, self._commands, most)
        except OSError:  # nothing has come, the pipe is full or closed, or the kernel cannot
            return 0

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

    def _relay_replies(self, fd: int) -> int:
        data = self._loop.read(fd)
        self._received += data
        try:
            while self.call and (frame := frames.take(self._received)):
                kind, call, payload = frame
                if kind == frames.STATUS:  # a shell does not know its call's number
                    self._tell(kind, self.call, payload)
                elif kind not in (frames.DONE, frames.REQUEST, frames.REPORT, frames.DECLINE):
                    raise ValueError("not a worker's frame")
                elif call == self.call and kind in (frames.DONE, frames.DECLINE):
                    self._tell(kind, call, payload)
                elif call == self.call:
                    self.has_asked |= kind == frames.REQUEST
                    self._loop.send(kind, call, payload)
        except ValueError:  # the code wrote into the pipe to init
            self.signal(_signal.SIGKILL)
            self._received.clear()
        if not self.call:
            self._received.clear()
        return len(data)

    def drain_replies(self) -> None:
        for _ in range(_DRAIN_READS):
            if not self._relay_replies(self._replies):
                break

    def signal(self, number: int) -> None:
        procs.signal((self.pid,), number)

    def close(self) -> None:
        self.output.close()
        for fd in self._fds:
            self._loop.unwatch(fd)
            os.close(fd)
        if self.shell:
            self.shell.close()
        if self.proxy:
            self.proxy.close()
        folders.remove(folders.of_worker(self.pid))

"""Workers for the commands that a spare cannot serve, as they need descriptors of their own: a
terminal, an input that stays open, or a lasting shell's files."""

from __future__ import annotations

import os

from ..common import frames, procs, syscalls
from .process_input import ProcessInput
from .shell import SavedState, Shell, command_text, script_for
from .shells import Shells

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Callable

    from ..common.frames import Message
    from .loop import Loop
    from .terminal import Terminal
    from .worker_process import WorkerProcess

_ROWS, _COLUMNS = 50, 200  # wide, so that programs seldom wrap the lines that a model reads


class Commands:
    def __init__(
        self,
        loop: Loop,
        fork: Callable[[tuple[int, ...]], WorkerProcess],
        retire: Callable[[WorkerProcess], None],
    ) -> None:
        """`fork` makes a worker that gets copies of some descriptors."""
        self.shells = Shells()
        self._loop = loop
        self._fork = fork
        self._retire = retire

    def worker_for(self, number: int, request: Message) -> WorkerProcess:
        if "tty" in request or "background" in request:
            return self._with_input(number, request)
        return self._shell(request["context"])

    def _shell(self, name: str) -> WorkerProcess:
        state = self.shells.state_of(name)
        worker = self.shells.workers.pop(name, None)
        if worker and procs.has_pending_signal(worker.pid):  # from another call's `pkill bash`
            self._retire(worker)
            worker = None
        worker = self.shells.workers[name] = worker or self._start_shell(state)
        return worker

    def _start_shell(self, state: SavedState) -> WorkerProcess:
        while idle := self.shells.next_to_end():
            self._retire(idle)
        shell = Shell(state)
        self._loop.note(max(shell.state, shell.input, shell.script))
        try:
            worker = self._fork((shell.input, shell.state, shell.script))
        except OSError:
            shell.close()
            raise
        worker.shell = shell
        return worker

    def _with_input(self, number: int, request: Message) -> WorkerProcess:
        """With a context, the command gets a copy of that shell."""
        loop = self._loop
        ours, theirs = os.openpty() if "tty" in request else os.pipe()[::-1]
        terminal = self._terminal(ours, theirs, number, request) if "tty" in request else None
        stdin = terminal or ProcessInput(loop, ours, number)
        given = [theirs]
        try:
            if "context" in request:
                given.append(syscalls.memory_file(self.shells.state_of(request["context"]).text))
                given.append(syscalls.memory_file(script_for(command_text(request), True)))
            loop.note(max(given))
            worker = self._fork(tuple(given))
        except OSError:
            stdin.close()
            raise
        finally:
            for fd in given:
                os.close(fd)
        worker.input = stdin
        worker.terminal = terminal
        if terminal:
            worker.output.use_terminal(ours, terminal.notice_activity)
        return worker

    def _terminal(self, ours: int, theirs: int, number: int, request: Message) -> Terminal:
        from ..common import terminal_modes
        from .terminal import Terminal

        rows, columns = request.get("rows", _ROWS), request.get("columns", _COLUMNS)
        terminal_modes.probe(ours, theirs)
        if not terminal_modes.is_partial:
            return Terminal(self._loop, ours, number, rows, columns)
        from . import partial_terminal

        if "rows" in request and not terminal_modes.is_echo_known:  # a person's
            self._loop.send(frames.STDOUT, number, partial_terminal.NOTE)
        return partial_terminal.PartialTerminal(self._loop, ours, number, rows, columns, theirs)

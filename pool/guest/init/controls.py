"""What the daemon can ask of a running command: input, signals, its window's size, and ports."""

from __future__ import annotations

import _signal
import time

from ..common import ports, procs

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ..common.frames import Message
    from .worker_process import WorkerProcess

_RETRY = 0.02  # seconds
_OF_KEYS = ("SIGINT", "SIGQUIT", "SIGTSTP", "SIGWINCH")


class Controls:
    def __init__(self, worker: WorkerProcess) -> None:
        self.due = float("inf")
        self._worker = worker
        self._ports: set[int] = set()
        self._signal: str | None = None  # not delivered yet
        self._repeats_end = False

    def take(self, message: Message, data: bytes) -> None:
        stdin, terminal = self._worker.input, self._worker.terminal
        if "input" in message and stdin:
            stdin.take(data, message["input"] == "last")
            self._repeats_end = bool(terminal) and message["input"] == "last"
        elif "rows" in message and terminal:
            terminal.resize(message["rows"], message["columns"])
        elif "signal" in message:
            self._signal = message["signal"]
        elif "ports" in message:
            self._ports = set(message["ports"])
        self.advance()

    def advance(self) -> None:
        """Tries again what could not be done yet."""
        terminal = self._worker.terminal
        typed = terminal.signals if terminal else []
        typed[:] = [name for name in dict.fromkeys(typed) if not self._deliver(name)]
        if self._signal and self._deliver(self._signal):
            self._signal = None
        for port in self._ports and self._ports & ports.listening():
            self._ports.remove(port)
            self._worker.report_event({"listening": port})
        if self._repeats_end and terminal:  # each reader takes one Ctrl-D
            terminal.type_end()
        is_waiting = typed or self._signal or self._ports or self._repeats_end
        self.due = time.monotonic() + _RETRY if is_waiting else float("inf")

    def _deliver(self, name: str) -> bool:
        """To all the command's processes, unless a terminal has a key for it. False if too early.

        It goes to process groups where it can, so that it also reaches a child that is being born.
        """
        table = procs.scan()
        members = procs.tree(table, [self._worker.pid])[1:]
        if not members:
            return False
        groups = {table[pid].group for pid in members} - {self._worker.pid, 0, 1}
        targets = [-group for group in groups]
        targets += [pid for pid in members if table[pid].group not in groups]
        if self._worker.terminal and name in _OF_KEYS:
            targets = self._worker.terminal.foreground(self._worker.pid) or targets
        procs.signal(targets, getattr(_signal, name, 0))
        if name in ("SIGTERM", "SIGHUP"):  # or a stopped process would never see it
            procs.signal(targets, _signal.SIGCONT)
        return True

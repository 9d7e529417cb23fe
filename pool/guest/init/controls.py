"""What the daemon can ask of a running command: input, signals, its window's size, and ports."""

from __future__ import annotations

import _signal
import time

from ..common import procs, syscalls

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ..common.frames import Message
    from .worker_process import WorkerProcess

_PORT_CHECK = 0.02  # seconds
_LISTEN = b"0A"
_OF_KEYS = ("SIGINT", "SIGQUIT", "SIGTSTP")


def listening_ports(table: bytes) -> set[int]:
    """`table` is /proc/net/tcp. Connecting instead would use up a server that accepts once."""
    rows = (line.split() for line in table.splitlines())
    return {int(row[1].rpartition(b":")[2], 16) for row in rows if row[3:4] == [_LISTEN]}


class Controls:
    def __init__(self, worker: WorkerProcess) -> None:
        self.due = float("inf")
        self._worker = worker
        self._ports: set[int] = set()

    def take(self, message: Message, data: bytes) -> None:
        stdin = self._worker.input
        if "input" in message and stdin:
            stdin.take(data, message["input"] == "last")
        elif "rows" in message and stdin:
            stdin.resize(message["rows"], message["columns"])
        elif "signal" in message:
            self._signal(message["signal"])
        elif "ports" in message:
            self._ports = set(message["ports"])
            self.check_ports()

    def _signal(self, name: str) -> None:
        """It goes to all the command's processes, unless a terminal has a key for it."""
        stdin = self._worker.input
        group = stdin.foreground_group() if stdin and name in _OF_KEYS else 0
        targets = [-group] if group > 1 else procs.tree(procs.scan(), [self._worker.pid])[1:]
        if number := getattr(_signal, name, 0):
            procs.signal(targets, number)
        if name in ("SIGTERM", "SIGHUP"):  # or a stopped process would never see it
            procs.signal(targets, _signal.SIGCONT)

    def check_ports(self) -> None:
        table = syscalls.read("/proc/net/tcp") + syscalls.read("/proc/net/tcp6")
        for port in self._ports & listening_ports(table):
            self._ports.remove(port)
            self._worker.report_event({"listening": port})
        self.due = time.monotonic() + (_PORT_CHECK if self._ports else float("inf"))

"""Forks the next worker during a call, while short calls follow each other with no pause.

A fork server does it. A fork by init would write-protect init's pages, and the faults that
follow would cost as much as the head start gains.
"""

from __future__ import annotations

import time

from ..worker import burst_server
from .fork_server import ForkServer

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ..common.frames import Message
    from .loop import Loop
    from .worker_process import WorkerProcess
    from .workers import Workers

_CALL_MAX = 0.05  # seconds; a longer call gets back the memory and the processes
_IDLE_MAX = 5.0
_NEVER = float("inf")


class Bursts:
    def __init__(self, loop: Loop, settings: Message, workers: Workers) -> None:
        self.due = _NEVER  # when to call end()
        self._loop = loop
        self._settings = settings
        self._workers = workers
        self._is_possible = burst_server.is_possible(settings)
        self._unchecked: WorkerProcess | None = None

    def start(self) -> None:
        if self._is_possible and not self._workers.burst_server:
            try:
                server = ForkServer(self._loop, self._settings, burst_server.serve)
            except OSError:  # no process is left
                return
            self._workers.burst_server = server
            self.due = time.monotonic() + _IDLE_MAX

    def end(self) -> None:
        self.due = _NEVER
        self._workers.end_burst_server()
        if self._unchecked and self._unchecked is self._workers.spare:
            self._workers.spare = None
            self._workers.retire(self._unchecked)
        self._unchecked = None

    def fork_spare(self) -> None:
        if server := self._workers.burst_server:
            try:
                self._unchecked = self._workers.spare = self._workers.fork(server=server)
                self._unchecked.saw_code = True
                self.due = time.monotonic() + _CALL_MAX
            except OSError:
                self.end()

    def check_spare(self) -> None:
        """No code is running. What it did to the server shows in the spare, so both end then."""
        if not (spare := self._unchecked):
            return
        if spare is self._workers.spare and self._workers.is_as_forked(spare.pid):
            spare.saw_code = False
            self._unchecked = None
            self.due = time.monotonic() + _IDLE_MAX
        else:
            self.end()

"""Forks the next worker during a call, while calls follow each other with no pause.

A fork server does it. A fork by init would write-protect init's pages, and the faults that
follow would cost as much as the head start gains.
"""

from __future__ import annotations

import _signal

from ..common import procs
from ..worker import burst_server
from .fork_server import ForkServer

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ..common.frames import Message
    from .loop import Loop
    from .worker_process import WorkerProcess
    from .workers import Workers


class Bursts:
    def __init__(self, loop: Loop, settings: Message, workers: Workers) -> None:
        self._workers = workers
        self._unchecked: WorkerProcess | None = None
        try:
            if burst_server.is_possible(settings):
                workers.burst_server = ForkServer(loop, settings, burst_server.serve)
        except OSError:  # no process is left
            pass

    def _end_server(self) -> None:
        if server := self._workers.burst_server:
            self._workers.burst_server = None
            server.link.close()
            procs.signal([server.pid], _signal.SIGKILL)
            self._workers.retired.add(server.pid)

    def on_exit(self, pid: int) -> None:
        if (server := self._workers.burst_server) and server.pid == pid:
            self._workers.burst_server = None
            server.link.close()

    def fork_spare(self) -> None:
        if server := self._workers.burst_server:
            try:
                self._unchecked = self._workers.spare = self._workers.fork(server=server)
                self._unchecked.saw_code = True
            except OSError:
                self._end_server()

    def check_spare(self) -> None:
        """No code is running. What it did to the server shows in the spare, so that ends too."""
        spare, self._unchecked = self._unchecked, None
        if spare and spare is self._workers.spare:
            spare.saw_code = False
            self._workers.spare = self._workers.checked(spare)
            if not self._workers.spare:
                self._end_server()

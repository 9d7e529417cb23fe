"""Init's children: the spare, the contexts and shells, and those that serve a call."""

from __future__ import annotations

import _signal
import os

from ..common import frames, procs, syscalls
from ..worker.main import own_allowances
from .contexts import CONTEXTS_MAX, Contexts
from .worker_process import WorkerProcess

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Callable

    from ..common.frames import Message
    from .commands import Commands
    from .fork_server import ForkServer
    from .loop import Loop
    from .templates import Templates


class Workers:
    def __init__(
        self, loop: Loop, settings: Message, tell: Callable[[int, int, bytes], None]
    ) -> None:
        """`tell` gets the workers' frames that are for init itself."""
        self.by_pid: dict[int, WorkerProcess] = {}
        self.retired: set[int] = set()  # killed, and not yet reaped
        self.unclosed: list[WorkerProcess] = []  # killed; their pipes are closed between calls
        self.awake: list[WorkerProcess] = []  # contexts whose call has just ended
        self.spare: WorkerProcess | None = None
        self.long_lived_pids: set[int] = set()  # of long-lived calls, as of the last sample
        self.contexts = Contexts()
        self.commands: Commands | None = None
        self.templates: Templates | None = None
        self.burst_server: ForkServer | None = None
        self._loop = loop
        self._settings = settings
        self._tell = tell

    def fork(
        self,
        stdin_for: int = 0,
        server: ForkServer | None = None,
        extra: tuple[int, ...] = (),
    ) -> WorkerProcess:
        worker = WorkerProcess(self._loop, self._settings, self._tell, stdin_for, server, extra)
        self.by_pid[worker.pid] = worker
        return worker

    def is_as_forked(self, pid: int) -> bool:
        """Code that ran meanwhile may have used kill, renice, chrt, taskset or prlimit on it."""
        try:
            found, inherited = procs.allowances(pid), procs.allowances(0)
        except ProcessLookupError:
            return False
        for name, value in own_allowances(self._settings).items():
            if found[name] == value:  # it may not have set them yet
                inherited[name] = value
        return found == inherited and not procs.is_ending_or_stopped(pid)

    def checked(self, spare: WorkerProcess | None) -> WorkerProcess | None:
        """Returns the spare if it can serve a call, and otherwise retires it."""
        if not spare or spare.pid not in self.by_pid:
            return None
        if self.is_as_forked(spare.pid):
            return spare
        self.retire(spare)
        return None

    def take_spare(self) -> WorkerProcess | None:
        spare, self.spare = self.spare, None
        return self.checked(spare) if spare and spare.saw_code else spare

    def known_pids(self) -> set[int]:
        servers = self.burst_server, *(self.templates.all if self.templates else ())
        serving = [each.pid for each in servers if each]
        return {1, *self.by_pid, *self.retired, *self.long_lived_pids, *serving}

    def end_burst_server(self, is_reaped: bool = False) -> None:
        if server := self.burst_server:
            self.burst_server = None
            server.link.close()
            if not is_reaped:
                procs.signal([server.pid], _signal.SIGKILL)
                self.retired.add(server.pid)

    def fork_for_call(
        self, context: str | None, stdin_for: int = 0, extra: tuple[int, ...] = ()
    ) -> WorkerProcess:
        """At the pids limit, evicts idle contexts to make room, unless the call is a context's."""
        while True:
            try:
                return self.fork(stdin_for, None, extra)
            except BlockingIOError:
                self.end_burst_server()
                if self.templates:
                    self.templates.drop_all()
                if self.retired:
                    os.waitpid(self.retired.pop(), syscalls.WAIT_ALL)
                    continue
                idle = [worker for worker in self.contexts.workers.values() if not worker.call]
                if not idle or context is not None:
                    raise
                table = procs.scan()
                largest = max(idle, key=lambda w: table[w.pid].threads if w.pid in table else 0)
                self.evict(largest, "the sandbox had no process left for another call")

    def evict(self, worker: WorkerProcess, reason: str) -> None:
        """Retires an idle worker, and waits until what it held is free."""
        self.retire(worker, reason)
        self.retired.discard(worker.pid)
        os.waitpid(worker.pid, syscalls.WAIT_ALL)

    def for_call(self, context: str | None) -> WorkerProcess:
        worker = None if context is None else self.contexts.use(context)
        if worker is None:
            worker = self.take_spare() or self.fork_for_call(context)
        if context is not None and context not in self.contexts.workers:
            while next_to_evict := self.contexts.next_to_evict():
                self.retire(
                    next_to_evict, f"a session keeps only the {CONTEXTS_MAX} most recently used"
                )
            self.contexts.workers[context] = worker
        return worker

    def for_command(self, number: int, request: Message) -> WorkerProcess:
        if not self.commands:
            from .commands import Commands

            self.commands = Commands(
                self._loop, lambda fds: self.fork_for_call(None, extra=fds), self.retire
            )
        if notice := self.commands.shells.take_loss_notice(request.get("context", "")):
            self._loop.send_message(frames.REPORT, number, {"notice": notice})
        return self.commands.worker_for(number, request)

    def forget(self, worker: WorkerProcess) -> None:
        """The worker has gone, so its descendants are orphans."""
        if worker.pid in self.long_lived_pids:
            self.long_lived_pids.clear()
        if worker.shell and self.commands:
            self.commands.shells.forget(worker)

    def dismiss(self, worker: WorkerProcess) -> None:
        self.forget(worker)
        if self.by_pid.pop(worker.pid, None):
            worker.signal(_signal.SIGKILL)
            self.retired.add(worker.pid)

    def retire(self, worker: WorkerProcess, reason: str = "") -> None:
        self.dismiss(worker)
        self.contexts.lose(worker, reason)
        worker.close()

    def stop_contexts(self) -> None:
        """Sends SIGSTOP to each context whose call has ended, unless its next call has begun."""
        while self.awake:
            context = self.awake.pop()
            if context.call or context.pid not in self.by_pid:
                continue
            try:  # consume the event of its call's SIGCONT, which reap() would misread
                os.waitid(os.P_PID, context.pid, os.WCONTINUED | os.WNOHANG)
            except ChildProcessError:  # it has just died
                pass
            context.signal(_signal.SIGSTOP)
            # A context kills its own children. One that has not done so is killed.
            if not procs.pids() <= self.known_pids():
                if len(procs.tree(procs.scan(), [context.pid])) > 1:
                    self.retire(context, "it left processes running")

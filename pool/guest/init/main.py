"""Process 1 of the sandbox. It runs no user code: it forks workers, and clears up after them.

A worker is a subreaper, so a call's processes are exactly its worker's descendants. A process
that is reparented to init belongs to no live call, and is killed.
"""

from __future__ import annotations

import _signal
import gc
import os
import sys
import time

from ..common import cgroup, cleanup_notices, folders, frames, prefault, procs, syscalls
from ..worker.main import prepare_workers
from . import memory, setup
from .call import Call, warm_up
from .loop import Loop
from .output import Output
from .worker_process import WorkerProcess
from .workers import Workers

TYPE_CHECKING = False
if TYPE_CHECKING:
    from resource import struct_rusage

    from ..common.frames import Message
    from .bursts import Bursts
    from .warm_imports import WarmImports

_SAMPLE_EVERY = 0.25  # seconds, while a call runs
_SAMPLE_LONG_LIVED = 1.0
_NEVER = float("inf")
_MAKE_FILES = ("python", "command", "write", "fetch", "copy to")
_BURST_GAP = 0.005  # seconds; a call that comes sooner after the last one is part of a burst
_BURST_CALLS = 16  # after which a fork server pays
# Under lower limits, fork servers would take too much of what code may use.
_SERVERS_MEMORY_MIN = 128 << 20
_SERVERS_PIDS_MIN = 64


def _may_use_template(request: Message) -> bool:
    """A context imports only once anyway. A call that goes on in frames could not start again."""
    if request["op"] != "python":
        return False
    return request.keys().isdisjoint(("context", "body_length", "stdin_streamed"))


def _needs_own_worker(request: Message) -> bool:
    return request["op"] == "command" and not request.keys().isdisjoint(
        ("context", "background", "tty")
    )


class Init:
    def __init__(self, loop: Loop, settings: Message) -> None:
        self.loop = loop
        self.settings = settings
        self.workers = Workers(loop, settings, self.on_worker)
        self.calls: dict[int, Call] = {}
        self.long_lived = 0  # how many of those are, such as background processes
        self.warm: WarmImports | None = None
        self.full: list[str] = []
        self.sample_at = 0.0
        self.memory = memory.Monitor(settings["memory"], checks_total=not settings["memory_held"])
        self.memory_at = self.memory.interval  # the next check; idle time does not count
        self.idle_since = 0.0
        self.finished_calls = 0
        self.untidy = True
        self.tidied_at = 0.0
        self.came_at_once = False  # the last call was there as soon as init had tidied
        self.burst_calls = 0
        self.bursts: Bursts | None = None
        self.child_changed = False
        self.is_heap_filled = False
        self.call_path: tuple[object, ...] = ()  # the code of a call that warm_up() cannot run

        wakeups, wake = loop.pipe()
        os.set_blocking(wake, False)
        _signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
        _signal.signal(_signal.SIGCHLD, lambda *_: None)
        _signal.siginterrupt(_signal.SIGCHLD, False)  # a pod's socket() waits, and is not retried
        loop.watch(wakeups, self.on_signal)
        loop.watch(loop.incoming, self.on_daemon)
        loop.on_stall = self.check_memory

    @property
    def is_busy(self) -> bool:
        """Whether somebody waits for a call to end."""
        return len(self.calls) > self.long_lived

    def run(self) -> None:
        while True:
            if self.untidy and not self.is_busy:
                self.tidy()
            if self.warm and not self.is_busy:
                self.warm.advance()
            self.loop.turn(self.next_timeout())
            self.workers.stop_contexts()
            now = time.monotonic()
            for call in self.calls.values():
                if call.run_timers(now):
                    self.kill_orphans()
            if self.child_changed:
                self.reap()
            self.finish_ended_calls()
            if self.bursts and now >= self.bursts.due:
                self.bursts.end()
                self.untidy = True
            self.check_memory()
            if self.calls and now >= self.sample_at:
                self.sample()

    def next_timeout(self) -> float | None:
        due = [call.due for call in self.calls.values()]
        if self.calls:
            due += self.sample_at, self.memory_at
        if self.warm and not self.is_busy:
            due.append(self.warm.templates.due)
        if self.bursts:
            due.append(self.bursts.due)
        first = min(due, default=_NEVER)
        return None if first == _NEVER else first - time.monotonic()

    def on_signal(self, fd: int) -> None:
        os.read(fd, 4096)
        self.child_changed = True

    def on_daemon(self, _fd: int) -> None:
        if self.calls and any(call.worker.is_bulk for call in self.calls.values()):
            from . import bulk

            bulk.fill(self.loop, self.calls)
        else:
            self.loop.fill()
        while frame := frames.take(self.loop.pending):
            kind, number, payload = frame
            if kind == frames.START:
                self.start(number, payload)
            elif kind == frames.WARM:
                if warm := self.warm_imports():
                    warm.templates.want_common()
                self.settle()
            elif call := self.calls.get(number):
                call.on_frame(kind, payload)

    def has_room(self) -> bool:
        pids: int = self.settings["pids"]
        return self.memory.limit >= _SERVERS_MEMORY_MIN and pids >= _SERVERS_PIDS_MIN

    def warm_imports(self) -> WarmImports | None:
        if not self.warm and self.has_room():
            from .warm_imports import WarmImports

            self.warm = WarmImports(self)
            self.workers.templates = self.warm.templates
        return self.warm

    def on_worker(self, kind: int, number: int, payload: bytes) -> None:
        call = self.calls[number]
        if kind == frames.DONE:
            call.take_summary(payload)
        elif kind == frames.STATUS:
            self.on_command_exit(number, call, *call.take_status(payload))
        elif call.worker.template and self.warm and not call.was_stopped:
            self.start_again(number, call.worker)
            if payload == b'{"objection":"outdated"}':
                self.warm.templates.drop(call.worker.template)

    def on_command_exit(self, number: int, call: Call, code: int, is_last: bool) -> None:
        """The worker goes on: it is a lasting shell, or the command has left processes running."""
        worker = call.worker
        if worker.shell:
            worker.shell.keep_state()
        may_have_left = not procs.pids() <= self.workers.known_pids()
        left = cleanup_notices.running_commands(worker.pid, ()) if may_have_left else []
        if left and call.may_leave and not call.was_stopped:
            self.send_left(number, call, code, left)
        elif left or is_last or not worker.shell:  # init inherits them, and kills them
            call.command_exit = code
            worker.signal(_signal.SIGKILL)
        else:
            call.end_shell_command(code)

    def send_left(self, number: int, call: Call, code: int, commands: list[str]) -> None:
        call.worker.output.flush()
        if call.worker.shell and self.workers.commands:
            self.workers.commands.shells.forget(call.worker)
            call.worker.send_bytes(call.worker.shell.become_reaper())
        self.long_lived += not call.is_long_lived
        self.untidy = True
        outcome = {**call.leave(code), "commands": cleanup_notices.join_commands(commands)}
        self.send_outcome(frames.LEFT, number, outcome)

    def start_again(self, number: int, declined: WorkerProcess) -> None:
        """Gives the call to a worker that has no template. None of its code has run."""
        del self.calls[number]
        self.idle_since = time.monotonic()
        declined.end()
        self.workers.dismiss(declined)
        self.workers.unclosed.append(declined)
        self.start(number, declined.request, may_be_warm=False)

    def has_only_warm_spare(self) -> bool:
        return not self.finished_calls and bool(self.warm and self.warm.first)

    def start(self, number: int, payload: bytes, may_be_warm: bool = True) -> None:
        request = frames.head(payload)
        context = request.get("context") if request["op"] == "python" else None
        stdin_for = number if "stdin_streamed" in request else 0
        # Any script may take the warm worker that waits in place of the first spare.
        wants_warm = b"import" in payload or b"await" in payload or self.has_only_warm_spare()
        imports = wants_warm and _may_use_template(request)
        try:
            worker = None
            if imports and may_be_warm and self.warm:
                worker = self.warm.worker_for(frames.body(payload))
            elif _needs_own_worker(request):
                worker = self.workers.for_command(number, request)
            if not worker:
                worker = (
                    self.workers.fork_for_call(None, number)
                    if stdin_for
                    else self.workers.for_call(context)
                )
        except OSError as error:
            refusal = {"error": f"The sandbox cannot start another process: {error.strerror}"}
            self.loop.send_message(frames.REPORT, number, refusal)
            self.send_outcome(frames.DONE, number, {"exit": 0})
            return
        self.memory.admit(len(payload))
        worker.begin(number, payload, request["op"] == "command")
        if imports:
            worker.request = payload
        if self.workers.spare:
            self.workers.spare.saw_code = True
        if not self.is_busy:
            self.sample_at = time.monotonic() + _SAMPLE_EVERY
        if not self.calls:
            self.memory_at += time.monotonic() - self.idle_since
        call = self.calls[number] = Call(worker, context, self.full)
        call.makes_files = request["op"] in _MAKE_FILES
        call.may_leave = "may_leave" in request
        if "long_lived" in request:
            call.is_long_lived = self.untidy = True
            self.long_lived += 1
        if request["op"] in ("copy", "copy to", "forward") and syscalls.CAN_SPLICE:
            worker.is_bulk = worker.output.is_bulk = True
        if context is not None:
            call.notices.append(self.workers.contexts.take_loss_notice(context))
        if not self.workers.spare and time.monotonic() - self.tidied_at < _BURST_GAP:
            self.on_burst_call()

    def on_burst_call(self) -> None:
        # Beside other code, a fork could meet the pids limit, and count as this call's breach.
        if len(self.calls) == 1 and not self.workers.contexts.workers:
            self.burst_calls += 1
            if self.bursts:
                self.bursts.fork_spare()

    def send_with_counters(self, kind: int, number: int, message: Message) -> None:
        if self.settings["cgroup_version"]:
            message["counters"] = cgroup.counters(self.settings["cgroup_version"])
        self.loop.send_message(kind, number, message)

    def send_outcome(self, kind: int, number: int, outcome: Message) -> None:
        shells = len(self.workers.commands.shells.states) if self.workers.commands else 0
        outcome["contexts"] = len(self.workers.contexts.workers) + shells
        self.send_with_counters(kind, number, outcome)

    def sample(self) -> None:
        table = procs.scan()
        for number, call in self.calls.items():
            self.send_with_counters(frames.USAGE, number, call.sample(table))
        roots = [call.worker.pid for call in self.calls.values() if call.is_long_lived]
        self.workers.long_lived_pids = set(procs.tree(table, roots))
        self.sample_at = time.monotonic() + (_SAMPLE_EVERY if self.is_busy else _SAMPLE_LONG_LIVED)

    def check_memory(self) -> None:
        if not self.calls or time.monotonic() < self.memory_at:
            return
        if notice := self.memory.files_excess():
            for call in self.calls.values():
                if call.makes_files:
                    call.kill_for_memory(notice)
        if self.warm and (self.warm.templates.all or self.warm.first):
            self.warm.relieve()
        if self.memory.checks_total:
            self.enforce_total()
        self.memory_at = time.monotonic() + self.memory.interval

    def enforce_total(self) -> None:
        """Ends the largest call or context, as a cgroup would. Calls that add no files go on."""
        makers = [call.worker for call in self.calls.values() if call.makes_files]
        shells = self.workers.commands.shells.workers.values() if self.workers.commands else ()
        candidates = (*makers, *shells, *self.workers.contexts.workers.values())
        workers = {worker.pid: worker for worker in candidates}
        if not (largest := self.memory.largest_if_over(list(workers))):
            return
        if workers[largest].call:
            self.calls[workers[largest].call].kill_for_memory()
        else:
            self.workers.evict(workers[largest], "the sandbox reached its memory limit")

    def reap(self) -> None:
        self.child_changed = False
        any_exited = False
        while True:
            try:
                pid, status, usage = os.wait4(-1, os.WNOHANG | os.WCONTINUED | syscalls.WAIT_ALL)
            except ChildProcessError:
                break
            if pid == 0:
                break
            worker = self.workers.by_pid.get(pid)
            if not os.WIFCONTINUED(status):
                any_exited = True
                self.workers.retired.discard(pid)
                if worker:
                    self.on_exit(worker, status, usage)
                if self.warm:
                    self.warm.on_exit(pid)
                if self.workers.burst_server and self.workers.burst_server.pid == pid:
                    self.workers.end_burst_server(is_reaped=True)
            elif worker and not worker.call and worker is not self.workers.spare:
                self.workers.retire(worker, "it was woken between calls")
        if any_exited:
            self.kill_orphans()

    def on_exit(self, worker: WorkerProcess, status: int, usage: struct_rusage) -> None:
        del self.workers.by_pid[worker.pid]
        code = os.waitstatus_to_exitcode(status)
        self.workers.contexts.lose(worker, "it was killed" if code < 0 else "its process exited")
        if worker is self.workers.spare:
            self.workers.spare = None
        self.workers.forget(worker)
        if worker.shell and worker.call:
            worker.shell.keep_state()
        if not worker.call:
            worker.close()
            return
        worker.drain_replies()
        self.calls[worker.call].exited(code, usage.ru_utime + usage.ru_stime, usage.ru_maxrss << 10)

    def kill_orphans(self) -> None:
        spared = self.workers.known_pids()
        if procs.pids() <= spared:
            return
        for call in self.calls.values():
            spared.update(call.terminating)
        exited = [
            call for call in self.calls.values() if call.worker.pid not in self.workers.by_pid
        ]
        if to_notify := [call for call in exited if not call.was_stopped]:
            notice = cleanup_notices.describe_processes(1, spared)
            for call in to_notify:
                call.notices.append(notice)
        cpu = procs.kill_children(1, spared)
        if len(exited) == 1:
            exited[0].add_reaped(cpu)

    def finish_ended_calls(self) -> None:
        for number, call in list(self.calls.items()):
            if call.ended is not None and not call.awaits_terminating():
                self.finish(number, call)

    def finish(self, number: int, call: Call) -> None:
        if call.terminating:  # they are gone, but what they started meanwhile may not be
            call.terminating = []
            self.kill_orphans()
        worker = call.worker
        alive = worker.pid in self.workers.by_pid
        if self.memory.checks_total and call.peak > self.memory.limit:  # between two checks
            self.workers.contexts.lose(worker, "it passed the memory limit")
        is_shell = worker.shell is not None and not call.is_long_lived
        kept = alive and (is_shell or worker in self.workers.contexts.workers.values())
        if not kept and call.context is not None:
            call.notices.append(self.workers.contexts.take_loss_notice(call.context))
        worker.end()
        self.finished_calls += 1
        self.long_lived -= call.is_long_lived
        del self.calls[number]
        self.idle_since = time.monotonic()

        # A worker that is still alive has looked at the folders itself.
        outcome = call.outcome([] if alive else folders.full())
        for notice in filter(None, call.notices):
            self.loop.send_message(frames.REPORT, number, {"notice": notice})
        self.send_outcome(frames.DONE, number, outcome)
        self.loop.flush()

        # Clearing up and forking would take CPU from the delivery of the reply, so init waits a
        # millisecond first. It does not if the next call is due, and will need a new worker.
        wait_ms = 0 if self.came_at_once and not kept else 1
        next_call_waiting = not self.is_busy and syscalls.wait_ready(self.loop.incoming, wait_ms)
        self.untidy = True
        if isinstance(call.imported, dict) and worker.request and (warm := self.warm_imports()):
            warm.learn(call.imported, worker)
        if kept:
            worker.cpu += outcome["cpu"]
            self.workers.awake.append(worker)
            if not next_call_waiting:
                self.workers.stop_contexts()
        elif self.is_busy:
            self.workers.retire(worker)
        else:
            self.workers.dismiss(worker)
            self.workers.unclosed.append(worker)

    def settle(self) -> None:
        """Does the work that only pays over several calls. A hurried sandbox puts it off."""
        self.settings["hurried"] = False
        prepare_workers()
        own = sys.modules[__name__]
        self.call_path = prefault.objects_of(Init, Workers, Loop, WorkerProcess, Output, own)
        gc.collect()
        gc.freeze()  # a worker's collections then leave the shared pages alone
        syscalls.release_free_memory()

    def follow_burst(self) -> None:
        """No code is running."""
        if self.bursts:
            self.bursts.check_spare()
        if self.burst_calls < _BURST_CALLS or not self.has_room():
            return
        if not self.bursts:
            from .bursts import Bursts

            self.bursts = Bursts(self.loop, self.settings, self.workers)
            self.is_heap_filled = False
        self.burst_calls = 0
        self.bursts.start()

    def tidy(self) -> None:
        """Makes ready for the next call. No code is running, but for long-lived calls."""
        self.untidy = False
        if self.finished_calls == 1:  # a session that makes only one call needs no second worker
            self.loop.exit_if_closed(milliseconds=10)
        if self.finished_calls and self.settings["hurried"]:
            self.settle()
        if not self.calls:
            self.follow_burst()
        if self.finished_calls > 1 and not self.is_heap_filled:  # too slow for every start
            self.is_heap_filled = True
            prefault.freeze_heap()
        try:  # first, so that it gets ready on another core while we do the rest
            if not self.workers.spare and not self.has_only_warm_spare():
                self.workers.spare = self.workers.fork()
                self.workers.spare.saw_code = bool(self.calls)
        except OSError:  # the next call tries again, and reports it
            pass
        if self.warm:
            self.warm.tidy()
        while self.workers.unclosed:
            self.workers.unclosed.pop().close()
        self.full = (
            folders.full(2) if self.calls else folders.tidy(bool(self.workers.contexts.workers))
        )
        if not self.workers.contexts.workers and not self.calls:
            syscalls.remove_shared_memory()
        self.tidied_at = time.monotonic()
        self.came_at_once = self.settings["hurried"] or syscalls.wait_ready(self.loop.incoming, 1)
        spare = self.workers.spare or (self.warm and self.warm.first)
        if spare and not self.came_at_once:
            warm_up(spare)
            prefault.touch(self.call_path)


def _receive(pending: bytearray) -> tuple[int, bytes]:
    """The kind and payload of the next frame on standard input."""
    while (frame := frames.take(pending)) is None:
        pending += os.read(0, frames.READ_SIZE) or os._exit(0)
    return frame[0], frame[2]


def main(received: bytes) -> None:
    """`received` is what boot.py has already read of the daemon's frames."""
    gc.freeze()
    gc.enable()
    # Process 1 gets only the signals that it has a handler for, and Python has one for this.
    _signal.signal(_signal.SIGINT, _signal.SIG_DFL)
    syscalls.prctl(syscalls.PR_SET_DUMPABLE, 0)

    pending = bytearray(received)
    kind, payload = _receive(pending)
    if kind == frames.ZYGOTE:
        from . import zygote

        zygote.serve(frames.head(payload))
        kind, payload = _receive(pending)

    loop = Loop()
    loop.pending = pending
    try:
        settings, facts = setup.apply(frames.head(payload), frames.body(payload))
    except setup.Unusable as reason:
        sys.exit(str(reason))

    del payload
    init = Init(loop, settings)
    if not settings["hurried"]:
        init.settle()
    gc.freeze()
    init.tidy()
    loop.send_message(frames.READY, 0, facts)
    init.run()

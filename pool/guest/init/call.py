"""What init knows of one call: how it is being stopped, what it has used, and how it ended."""

from __future__ import annotations

import _signal
import time

from ..common import cleanup_notices, folders, frames, procs, syscalls

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ..common.frames import Message
    from .controls import Controls
    from .worker_process import WorkerProcess

GRACE = 0.5  # seconds from SIGTERM to SIGKILL
# Seconds before a call's stdout is relayed as it comes. Most calls are over by then, and theirs
# goes with the reply instead of waking init and the daemon for each write.
_RELAY_DELAY = 0.005
_NEVER = float("inf")


class Call:
    def __init__(self, worker: WorkerProcess, context: str | None, full_before: list[str]) -> None:
        self.makes_files = False
        self.is_long_lived = False
        self.may_leave = False  # what its command leaves running goes on in the background
        self.controls: Controls | None = None
        self.command_exit: int | None = None  # it counts, whatever then happens to the worker
        self.worker = worker
        self.context = context
        self.notices: list[str | None] = []
        self.imported: object = None  # what its worker says that it had to load
        self.was_stopped = False
        self.ended: Message | None = None  # the exit status, once the call has ended
        self.relay_at = time.monotonic() + _RELAY_DELAY
        self.kill_at = _NEVER  # unless it is being stopped
        self.terminating: list[int] = []  # processes that got SIGTERM, and may outlive the worker

        self._full_before = full_before
        self._full: set[str] = set()
        self._exited_cpu = 0.0
        self._killed_for_memory = False
        self._marks: list[bytes] = []
        self._active_samples = 0  # consecutive samples that found a thread had run
        self._usage: Message = {"cpu": 0.0, "peak": 0}

    def on_frame(self, kind: int, payload: bytes) -> None:
        """Takes a frame from the daemon."""
        if kind == frames.STOP:
            self._stop()
        elif kind == frames.CONTROL:
            self._control(frames.head(payload), frames.body(payload))
        elif kind == frames.STDIN:
            if self.worker.stdin:
                self.worker.stdin.take(frames.body(payload))
        elif kind != frames.INBOUND:
            self.worker.send(kind, payload)
        elif self.worker.proxy:
            self.worker.proxy.on_frame(payload)

    def _control(self, message: Message, data: bytes) -> None:
        if "paused" in message:
            self.worker.output.pause(message["paused"])
            return
        if not self.controls:
            from .controls import Controls

            self.controls = Controls(self.worker)
        self.controls.take(message, data)

    def _stop(self) -> None:
        if self.kill_at != _NEVER or self.ended is not None:
            return
        self.was_stopped = True
        self.kill_at = time.monotonic() + GRACE
        table = procs.scan()
        self.terminating = procs.tree(table, [self.worker.pid])[1:]
        # A context is interrupted instead, so that it keeps its variables if it can.
        self.worker.signal(_signal.SIGTERM if self.context is None else _signal.SIGINT)
        procs.signal(self.terminating, _signal.SIGTERM)
        procs.signal([self.worker.pid, *self.terminating], _signal.SIGCONT)
        self.sample(table)

    def kill_for_memory(self, notice: str | None = None) -> None:
        """Kills the worker at once, as the OOM killer would. Init inherits its children."""
        if self.ended is None and not self._killed_for_memory:
            self.was_stopped = self._killed_for_memory = True
            self.notices.append(notice)
            self.worker.signal(_signal.SIGKILL)

    @property
    def peak(self) -> int:
        return int(self._usage["peak"])

    @property
    def due(self) -> float:
        due = min(self.relay_at, self.kill_at, self.controls.due if self.controls else _NEVER)
        return min(due, self.worker.terminal.due) if self.worker.terminal else due

    def run_timers(self, now: float) -> bool:
        """Acts on expired timers. Returns whether the grace period after SIGTERM has just ended."""
        if now >= self.relay_at:
            self.relay_at = _NEVER
            self.worker.output.stream()
        if self.controls and now >= self.controls.due:
            self.controls.advance()
        if self.worker.terminal and now >= self.worker.terminal.due:
            self.worker.terminal.look()
        if now < self.kill_at:
            return False
        self.kill_at = _NEVER
        self.terminating = []
        if self.ended is None:
            self.worker.signal(_signal.SIGKILL)
        return True

    def awaits_terminating(self) -> bool:
        """Whether children that got SIGTERM are still running, within the grace period."""
        if not self.terminating:
            return False
        table = procs.scan()
        return any(pid in table and not table[pid].zombie for pid in self.terminating)

    def exited(self, code: int, cpu: float, peak: int) -> None:
        self.ended = {"exit": code} if code >= 0 else {"exit": 128 - code, "signal": -code}
        self.add_reaped(cpu, peak)

    def add_reaped(self, cpu: float, peak: int = 0) -> None:
        """Counts the worker once it has exited, and then the processes that it left behind."""
        self._exited_cpu += cpu
        self.used(self._exited_cpu, peak)

    def used(self, cpu: float, peak: int) -> None:
        """Takes the worker's totals, which for a context include its earlier calls."""
        self._usage["cpu"] = max(self._usage["cpu"], cpu - self.worker.cpu)
        self._usage["peak"] = max(self._usage["peak"], peak)

    def sample(self, table: dict[int, procs.Process]) -> Message:
        members = procs.tree(table, [self.worker.pid])
        if members:
            self.used(sum(table[pid].cpu for pid in members), procs.memory(table, members))
        self._usage["tasks"] = max(self._usage.get("tasks", 0), procs.tasks(table))
        self._full.update(folders.full())
        return {**self._usage, "active": self.worker.has_asked and self._is_active(members)}

    def _is_active(self, members: list[int]) -> bool:
        """Whether the code does more than wait for an answer. A request shows in one sample."""
        busy, marks = procs.activity(members)
        self._active_samples = self._active_samples + 1 if marks != self._marks else 0
        self._marks = marks
        return busy or self._active_samples > 2

    def take_summary(self, payload: bytes) -> None:
        """Takes the worker's usage report. Code can forge it: a bad one raises ValueError."""
        try:
            summary = frames.head(payload)
            self.used(float(summary["cpu"]), int(summary["peak"]))
            self._full.update(path for path in folders.sized if path in summary["full"])
            self._usage["out_of_space"] = bool(summary["out_of_space"])
            self.imported = summary.get("imported")
            if "tasks" in summary:
                self._usage["tasks"] = max(self._usage.get("tasks", 0), int(summary["tasks"]))
                self._usage["out_of_memory"] = bool(summary["out_of_memory"])
            if not summary.get("exiting"):
                self.ended = {"exit": int(summary["exit"])}
            frames.encode(self._usage)
        except Exception as error:
            self._usage = {"cpu": 0.0, "peak": 0}
            raise ValueError("not a summary") from error

    def take_status(self, payload: bytes) -> tuple[int, bool]:
        """The exit code in a STATUS frame, and whether a shell is exiting with it.

        Code can forge one: a bad one raises ValueError.
        """
        try:
            [(key, value)] = frames.head(payload).items()
            code = int(value)
        except Exception as error:
            raise ValueError("not a status") from error
        is_expected = self.may_leave or (self.worker.shell and not self.is_long_lived)
        if not is_expected or not 0 <= code < 256:
            raise ValueError("not a status")
        return code, key == "last"

    def end_shell_command(self, code: int) -> None:
        """A shell sends no summary."""
        if stat := syscalls.read(f"/proc/{self.worker.pid}/stat"):
            shell = procs.Process(stat)
            self.used(shell.cpu, shell.resident)
        self._full.update(folders.full())
        self.ended = {"exit": code}

    def leave(self, code: int) -> Message:
        """Returns the command's outcome. What it left running goes on, as a call of its own."""
        outcome = {**self.sample(procs.scan()), "exit": code}
        self.worker.cpu += outcome["cpu"]
        self._usage = {"cpu": 0.0, "peak": 0}
        self.may_leave = False
        self.is_long_lived = True
        if self.worker.terminal:
            self.worker.terminal.told_secret = False
        return outcome

    def outcome(self, full_now: list[str]) -> Message:
        assert self.ended is not None
        ended = self.ended if self.command_exit is None else {"exit": self.command_exit}
        outcome = {**self._usage, **ended}
        if self._killed_for_memory:
            outcome["killed_for_memory"] = True
        # A folder that an earlier call filled is reported only if this call failed.
        old = self._full_before if outcome["exit"] == 0 else []
        full = self._full.union(full_now).difference(old)
        if full:
            outcome["full"] = sorted(full)
            self.notices += map(cleanup_notices.describe_contents, outcome["full"])
        return outcome


def warm_up(worker: WorkerProcess) -> None:
    """A fork write-protects all of init's pages. A dry run takes most page faults early."""
    call = Call(worker, None, [])
    call.run_timers(0)
    call.take_summary(b'{"exit":0,"full":[],"out_of_space":false,"cpu":0.1,"peak":4096}')
    frames.warm_up({"due": call.due, **call.outcome([])})

"""The lasting shells of a sandbox, by name: their saved states, and those that have a process."""

from __future__ import annotations

from .shell import SavedState

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .worker_process import WorkerProcess

SHELLS_MAX = 64
_PROCESSES_MAX = 8
_REMEMBERED_LOSSES = 256


class Shells:
    def __init__(self) -> None:
        self.states: dict[str, SavedState] = {}  # the least recently used first
        self.workers: dict[str, WorkerProcess] = {}  # likewise
        self._dropped: list[str] = []

    def state_of(self, name: str) -> SavedState:
        state = self.states[name] = self.states.pop(name, SavedState())
        if len(self.states) > SHELLS_MAX:
            oldest = next(iter(self.states))
            del self.states[oldest]
            self._dropped = [*self._dropped[-_REMEMBERED_LOSSES:], oldest]
        return state

    def take_loss_notice(self, name: str) -> str | None:
        if name not in self._dropped:
            return None
        self._dropped.remove(name)
        return f"Shell '{name}' is new: a workspace keeps the {SHELLS_MAX} most recently used."

    def next_to_end(self) -> WorkerProcess | None:
        """The least recently used idle process, if there is no room for a new one."""
        idle = (worker for worker in self.workers.values() if not worker.call)
        return next(idle, None) if len(self.workers) >= _PROCESSES_MAX else None

    def forget(self, worker: WorkerProcess) -> None:
        self.workers = {name: other for name, other in self.workers.items() if other is not worker}

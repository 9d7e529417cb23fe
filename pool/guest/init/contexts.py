"""The named interpreters of a session. Each is a worker that is stopped between its calls."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .worker_process import WorkerProcess

CONTEXTS_MAX = 8
_REMEMBERED_LOSSES = 256


class Contexts:
    def __init__(self) -> None:
        self.workers: dict[str, WorkerProcess] = {}  # the least recently used first
        self._lost: dict[str, str] = {}

    def use(self, name: str) -> WorkerProcess | None:
        if name in self.workers:
            self.workers[name] = self.workers.pop(name)
        return self.workers.get(name)

    def next_to_evict(self) -> WorkerProcess | None:
        """The least recently used idle context, if there is no room for a new one."""
        idle = (worker for worker in self.workers.values() if not worker.call)
        return next(idle, None) if len(self.workers) >= CONTEXTS_MAX else None

    def lose(self, worker: WorkerProcess, reason: str) -> None:
        for name in [name for name, holder in self.workers.items() if holder is worker]:
            del self.workers[name]
            self._lost[name] = reason
        if len(self._lost) > _REMEMBERED_LOSSES:
            del self._lost[next(iter(self._lost))]

    def take_loss_notice(self, name: str) -> str | None:
        """The notice that this context was lost, if the agent has not had it yet."""
        reason = self._lost.pop(name, None)
        return reason and (
            f"Context '{name}' was lost ({reason}), and its variables with it. "
            "Files in /workspace are kept."
        )

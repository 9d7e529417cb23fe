"""The named interpreters of a session. Each is a worker that is stopped between its calls."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .worker_process import Handle

MOST = 8
_REMEMBERED_LOSSES = 256


class Contexts:
    def __init__(self) -> None:
        self.workers: dict[str, Handle] = {}  # the least recently used first
        self._lost: dict[str, str] = {}

    def use(self, name: str) -> Handle | None:
        if name in self.workers:
            self.workers[name] = self.workers.pop(name)
        return self.workers.get(name)

    def surplus(self) -> Handle | None:
        """The one to give up for a new one, if there are too many."""
        idle = (worker for worker in self.workers.values() if not worker.call)
        return next(idle, None) if len(self.workers) >= MOST else None

    def lose(self, worker: Handle, reason: str) -> None:
        for name in [name for name, holder in self.workers.items() if holder is worker]:
            del self.workers[name]
            self._lost[name] = reason
        if len(self._lost) > _REMEMBERED_LOSSES:
            del self._lost[next(iter(self._lost))]

    def news(self, name: str) -> str | None:
        """What the agent has not yet been told of this context's loss."""
        reason = self._lost.pop(name, None)
        return reason and (
            f"Context '{name}' was lost ({reason}), and its variables with it. "
            "Files in /workspace are kept."
        )

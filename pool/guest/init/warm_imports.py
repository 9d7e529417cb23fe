"""Joins the templates to init's calls: gives a script a warm worker, and keeps within the limits.

Init loads this module only once it has something to warm.
"""

from __future__ import annotations

import _signal
import time

from ..common import frames, procs
from .templates import Templates, may_be_warm
from .worker_process import WorkerProcess

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from ..common.frames import Message
    from .template_process import TemplateProcess
    from .workers import Workers

_CHECK_INTERVAL_MIN = 0.005  # seconds


class WarmImports:
    def __init__(self, init: Any) -> None:
        """`init` is the Init of main.py, which imports this module."""
        self._init = init
        self._workers: Workers = init.workers
        self._spares: dict[TemplateProcess, WorkerProcess] = {}
        self.first: WorkerProcess | None = None  # see _keep_only()
        self._is_paused = False
        self.templates = Templates(init.loop, init.settings, self._dismiss)

    def _dismiss(self, template: TemplateProcess, itself_too: bool) -> None:
        if (spare := self._spares.pop(template, None)) and spare.pid in self._workers.by_pid:
            self._workers.retire(spare)
        self._init.untidy = True
        if itself_too and template.pid:
            procs.signal([template.pid], _signal.SIGKILL)
            self._workers.retired.add(template.pid)

    def _keep_only(self, spare: WorkerProcess) -> None:
        """Until its first call, a sandbox saves memory by having one worker and no template."""
        self._spares.clear()
        self.templates.drop_all()
        self.first, self._is_paused = spare, True
        if self._workers.spare:
            self._workers.retire(self._workers.spare)
            self._workers.spare = None

    def _take_first(self) -> WorkerProcess | None:
        first, self.first = self.first, None
        return self._workers.checked(first)

    def _dismiss_first(self) -> None:
        if first := self._take_first():
            self._workers.retire(first)

    def on_exit(self, pid: int) -> None:
        for template in self.templates.all:
            if template.pid == pid:
                template.pid = 0
                self.templates.drop(template)
                return

    def _fork(self, template: TemplateProcess) -> WorkerProcess | None:
        if template.loading:
            return None
        try:
            if self._workers.is_as_forked(template.pid):
                worker = self._workers.fork(server=template)
                worker.template = template
                return worker
        except OSError:
            pass
        self.templates.drop(template)
        return None

    def worker_for(self, source: bytes) -> WorkerProcess | None:
        if not may_be_warm(source):
            return None
        if not (template := self.templates.choose(source, self._spares)):
            return self._take_first()
        spare = self._spares.pop(template, None)
        return self._workers.checked(spare) or self._fork(template)

    def learn(self, report: Message, worker: WorkerProcess) -> None:
        self.templates.learn(report, frames.body(worker.request), worker.template)

    def tidy(self) -> None:
        """Forks the spare workers that are missing. No code is running."""
        if self._is_paused and self._init.finished_calls:
            self._is_paused = False
            self.templates.load_soon()
        for template in list(self.templates.all):
            spare = self._spares.pop(template, None)
            if not spare or spare.pid not in self._workers.by_pid:
                spare = self._fork(template)
            if spare:
                self._spares[template] = spare
                self._dismiss_first()
                if not self._init.finished_calls:
                    self._keep_only(spare)

    def advance(self) -> None:
        if time.monotonic() >= self.templates.due and self.relieve():
            self.templates.advance()
            init = self._init
            init.memory_at = min(init.memory_at, init.idle_since + init.memory.interval)

    def relieve(self) -> bool:
        """Ends all templates if memory or processes run short. Returns whether there is room."""
        init = self._init
        table = procs.scan()
        spares = [spare.pid for spare in self._spares.values()]
        room = init.memory.room(table, spares) - init.memory.limit // 4
        if room < 0 or procs.tasks(table) > init.settings["pids"] // 2:
            self.templates.drop_all()
            self._dismiss_first()
            return False
        init.memory.check_within(room + init.memory.limit // 8, _CHECK_INTERVAL_MIN)
        return True

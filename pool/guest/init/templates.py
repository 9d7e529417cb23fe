"""Warm imports: which templates a sandbox keeps, what they load, and which one serves a script.

One template holds standard modules only. Each of the others also holds some libraries, and serves
only scripts that name them, since a worker cannot free the memory of modules that it never uses.
"""

from __future__ import annotations

import time

from ..worker import imported
from .template_process import TemplateProcess

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Container
    from typing import Callable

    from ..common.frames import Message
    from .loop import Loop

# asyncio, unittest, hashlib and uuid are left out: they would add over 4 MB to every idle sandbox.
_COMMON = (
    "re json collections datetime math random itertools functools typing pathlib string textwrap"
    " csv statistics decimal fractions dataclasses heapq bisect base64 subprocess shutil"
    " tempfile glob logging argparse pprint traceback urllib.parse sqlite3 _strptime"
).split()
# A script with one of these may change how a module loads, so it gets no template.
_CHANGES_IMPORTS = (
    b"sys.modules[ meta_path sys.path.insert reload( setlocale dictConfig fileConfig setLoggerClass"
).split()
# The same, for libraries: a native one reads its surroundings once in a process.
_CHANGES_LIBRARIES = (b"environ", b"putenv", b"dotenv", b"chdir", b"sys.path", b"matplotlibrc")

_TEMPLATES_MAX = 5
_NAMES_MAX = 1000  # in one request, and standard modules in all
_NAME_MAX = 60
_WISHES_MAX = 16
_FAILURES_MAX = 32  # after which the sandbox learns no more
_DELAY = 0.05  # seconds from a call to loading its modules: a sandbox for one call is gone by then
_NEVER = float("inf")


def _module_names(reported: object) -> list[str]:
    """A worker's report is not trusted."""
    names = reported[:_NAMES_MAX] if isinstance(reported, list) else []
    return [
        name
        for name in names
        if isinstance(name, str) and len(name) <= _NAME_MAX and name.isascii()
        if all(part.isidentifier() and part != "__main__" for part in name.split("."))
    ]


def _top(name: str) -> str:
    return name.partition(".")[0]


def may_be_warm(source: bytes) -> bool:
    changes_imports = any(text in source for text in _CHANGES_IMPORTS)
    return not changes_imports and not imported.may_patch_before_import(source)


class Templates:
    def __init__(
        self, loop: Loop, settings: Message, dismiss: Callable[[TemplateProcess, bool], None]
    ) -> None:
        """`dismiss` ends a template's spare worker, and if told to, the template too."""
        self.all: list[TemplateProcess] = []  # the least recently used first
        self.due = _NEVER  # when to call advance()
        self._loop = loop
        self._settings = settings
        self._dismiss = dismiss
        self._standard: dict[str, None] = {}
        self._wishes: dict[frozenset[str], list[str]] = {}  # library modules, by packages named
        self._refused: set[str] = set()
        self._failures = 0

    def choose(self, source: bytes, with_spare: Container[object]) -> TemplateProcess | None:
        words: set[str] = set()
        if any(each.packages for each in self.all):
            if not any(text in source for text in _CHANGES_LIBRARIES):
                words = imported.words(source)
        fit = [t for t in self.all if t.packages <= words and (t in with_spare or not t.loading)]
        best = max(fit, key=lambda t: (len(t.libraries & words), -t.size), default=None)
        if best:
            self.all.remove(best)
            self.all.append(best)
        return best

    def want_common(self) -> None:
        self._standard.update(dict.fromkeys(_COMMON))
        self.due = 0

    def learn(self, report: Message, source: bytes, used: TemplateProcess | None) -> None:
        """Notes the modules that a script had to load itself."""
        if len(self._standard) < _NAMES_MAX:
            self._standard.update(dict.fromkeys(_module_names(report.get("standard"))))
        names = _module_names(report.get("libraries"))
        if names and len(self._wishes) < _WISHES_MAX:
            names[:0] = [n for n in used.names if _top(n) in used.libraries] if used else []
            tops = set(map(_top, names)).union(used.libraries if used else ())
            named = frozenset(tops & imported.words(source)) - self._refused
            # Each package alone comes first, so that it is warm for any script that names it.
            for packages in (*(frozenset([each]) for each in sorted(named)), named):
                if packages:
                    own = [name for name in names if _top(name) in packages]
                    self._wishes.setdefault(packages, []).extend(own)
        self.load_soon()

    def load_soon(self) -> None:
        self.due = min(self.due, time.monotonic() + _DELAY)

    def _is_refused(self, name: str) -> bool:
        return name in self._refused or ("." in name and self._is_refused(name.rpartition(".")[0]))

    def _load(self, packages: frozenset[str], names: list[str]) -> bool:
        """Has the template for those packages load what it lacks. Returns whether it lacked any."""
        template = next((t for t in self.all if t.packages <= packages <= t.libraries), None)
        asked = template.names if template else {}
        wanted = dict.fromkeys((*self._standard, *names))
        lacking = [name for name in wanted if name not in asked and not self._is_refused(name)]
        if not lacking or not packages.isdisjoint(self._refused):
            return False
        if not template:
            if len(self.all) >= _TEMPLATES_MAX:
                self.drop(next(each for each in self.all if each.packages))
            template = TemplateProcess(self._loop, self._settings, packages, self._on_answer)
            self.all.append(template)
        template.load(lacking[:_NAMES_MAX])
        return True

    def advance(self) -> None:
        """Starts the next load, unless one is under way. No call is running."""
        self.due = _NEVER
        if self._failures >= _FAILURES_MAX or any(each.loading for each in self.all):
            return
        try:
            if self._load(frozenset(), []):
                return
            for packages in list(self._wishes):
                if self._load(packages, self._wishes[packages]):
                    return
                del self._wishes[packages]
            any(self._load(each.packages, []) for each in list(self.all))
        except OSError:  # no process is left, or the template has just died
            self._failures += 1

    def _on_answer(self, template: TemplateProcess, answer: Message) -> None:
        self.due = 0
        if "size" not in answer:
            self._on_failure(template, answer.get("refused"))
            return
        template.loading = False
        template.size = answer["size"]
        template.libraries.update(answer["libraries"])
        self._dismiss(template, False)
        budget = self._settings["memory"] // 3
        if template.size > budget:
            self._refused.update(template.packages)
            self._on_failure(template, None)
        while sum(each.size for each in self.all) > budget:
            self.drop(self.all[0] if len(self.all) < 2 else self._oldest_library(template))

    def _oldest_library(self, newest: TemplateProcess) -> TemplateProcess:
        if old := next((t for t in self.all if t.packages and t is not newest), None):
            return old
        self._refused.update(newest.packages)
        self._failures += 1
        return newest

    def _on_failure(self, template: TemplateProcess, refused: str | None) -> None:
        """A template that has loaded a refused module is replaced by one that leaves it out."""
        self._failures += template.loading or not template.packages and template.size > 0
        if refused:
            self._refused.add(refused)
            if template.packages:
                own = [name for name in template.names if name not in self._standard]
                self._wishes.setdefault(template.packages, []).extend(own)
        self.drop(template)

    def drop(self, template: TemplateProcess) -> None:
        if template in self.all:
            self.all.remove(template)
            template.close()
            self._dismiss(template, True)

    def drop_all(self) -> None:
        """Gives their memory and processes back. A later script's imports start them again."""
        self._wishes.clear()
        self.due = _NEVER
        for template in list(self.all):
            self.drop(template)

"""Loads a module in a template, notes what loading read and did, and then hides it again.

A profile function follows the import, so the modules see no wrapper in place of what they call.
A module whose loading cannot be hidden, or must happen in each process, is refused.
"""

from __future__ import annotations

import _signal
import _thread
import atexit
import os
import sys

from ..common import folders, procs
from . import held_modules, imported
from .held_modules import RENEWALS, Bundle, Held, held

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import FrameType
    from typing import Any

_bootstrap = sys.modules["_frozen_importlib"]
_LOAD = _bootstrap._find_and_load.__code__
_FOUND_LOADED = _bootstrap._lock_unlock_module.__code__
_FROM_LIST = _bootstrap._handle_fromlist.__code__
_READ_VARIABLE = type(os.environ).__getitem__.__code__
_FOLLOWED = {code.co_name for code in (_LOAD, _FOUND_LOADED, _FROM_LIST, _READ_VARIABLE)}

# Built-in functions, by name, whose results differ between processes or that reach outside one.
_PER_PROCESS = set(
    "urandom getrandom seed getpid time time_ns monotonic monotonic_ns perf_counter"
    " perf_counter_ns now utcnow today fork system connect".split()
)
_LISTING = {"listdir", "scandir"}
_FILE_ACCESS = {"open", "stat", "lstat", "access", "mkdir", *_LISTING}
_NOTED = {"warn", "getcwd", *_PER_PROCESS, *_FILE_ACCESS}
_PATH_HELPERS = {"genericpath", "posixpath", "os", "pathlib", "pathlib._local", "pathlib._abc"}
_PATH_MAX = 4096
_SYSTEM_PACKAGES = "/usr/lib"  # files there are replaced and not edited, which their folder shows

_register_at_exit = atexit.register
_inherited: set[str] = set()  # the modules that init had
_namespaces: dict[str, dict[str, Any]] = {}  # each module's attributes, as its loading left them


class Refused(Exception):
    """The module cannot be held, and the process that tried is no longer of use."""


def _root_logging() -> object:
    """None unless it is configured, after which a script's own basicConfig() would do nothing."""
    logging = held["logging"].module if "logging" in held else sys.modules.get("logging")
    if logging and (logging.root.handlers or logging.root.level != logging.WARNING):
        return list(logging.root.handlers), logging.root.level
    return None


def _stream_references() -> int:
    return sum(map(sys.getrefcount, held_modules.streams))


def _process_state() -> object:
    return (
        dict(os.environ),
        list(sys.path),
        list(sys.path_hooks),
        os.getcwd(),
        sys.getrecursionlimit(),
        [_signal.getsignal(number) for number in range(1, _signal.SIGRTMIN - 2)],
        sorted(os.listdir("/proc/self/fd")),
        os.fstat(1).st_size,  # stderr is the same file
        _thread._count(),
        procs.has_children(),
        procs.allowances(0),
        _root_logging(),
    )


def _filters() -> list[Any]:
    """The list that the warnings module uses, whether or not that is loaded."""
    filters: list[Any] = __import__("_warnings").filters
    return filters


def _has_native_threads() -> bool:
    """OpenBLAS ends its threads before a fork, and starts them again when it needs them."""
    if len(os.listdir("/proc/self/task")) > 1:
        os.waitpid(os.fork() or os._exit(0), 0)
    return len(os.listdir("/proc/self/task")) > 1


def _possible_paths(frame: FrameType) -> list[str]:
    """A profile function is not given a built-in's arguments, so these come from its caller."""
    code = frame.f_code
    values: list[Any]
    if frame.f_globals.get("__name__") in _PATH_HELPERS:
        values = [frame.f_locals.get(name) for name in code.co_varnames[:1]]
    else:
        values = [*code.co_consts, *frame.f_locals.values()]
    texts = [os.fsdecode(v) for v in values if type(v) is str or hasattr(type(v), "__fspath__")]
    return [text for text in texts if 0 < len(text) < _PATH_MAX and "\n" not in text]


def _note_namespace(name: str, module: object) -> None:
    if type(module) is type(sys):  # a subclass may fill itself as it is used
        _namespaces[name] = dict(vars(module))


class _Recording:
    def __init__(self) -> None:
        self.stack: list[tuple[str, Held]] = [("", Held())]
        self.new: dict[str, Held] = {}
        self.known = set(sys.modules)
        self.finders = list(sys.meta_path)
        self.filters = list(_filters())
        self.stream_references = _stream_references()
        self.marked: list[Any] = []
        self.problem = ""

    def on_event(self, frame: FrameType, event: str, argument: Any) -> None:
        if event == "c_call":
            if argument.__name__ in _NOTED:
                self._on_builtin(argument.__name__, frame)
        elif frame.f_code.co_name in _FOLLOWED:
            if event == "call":
                self._on_call(frame.f_code, frame)
            elif event == "return" and frame.f_code is _LOAD:
                self._leave()

    def register_at_exit(self, function: Any, /, *arguments: Any, **options: Any) -> Any:
        if not self.stack:  # a module has kept this method, and a script calls it
            return _register_at_exit(function, *arguments, **options)
        if self.stack[-1][0] not in held:
            self.stack[-1][1].exit_calls.append((function, arguments, options))
        return function

    def _on_call(self, code: object, frame: FrameType) -> None:
        record = self.stack[-1][1]
        if code is _READ_VARIABLE:
            key = frame.f_locals["key"]
            if frame.f_locals["self"] is os.environ and isinstance(key, str):
                record.variables.setdefault(key, os.environ.get(key))
        elif code is _FROM_LIST:
            package = frame.f_locals["module"].__name__
            names = (f"{package}.{name}" for name in frame.f_locals["fromlist"])
            record.imports.update((name, None) for name in names if name in sys.modules)
        elif code is _FOUND_LOADED:
            record.imports[frame.f_locals["name"]] = None
        elif code is _LOAD:
            self._collect()
            record.imports[frame.f_locals["name"]] = None
            self.stack.append((frame.f_locals["name"], Held()))

    def _on_builtin(self, function: str, frame: FrameType) -> None:
        name, record = self.stack[-1]
        caller = frame.f_globals.get("__name__", "")
        if name in held or caller.startswith(("_frozen_importlib", "importlib._boot", "zipimport")):
            return
        if function == "warn":
            record.warns = True
        elif function == "getcwd":
            record.uses_cwd = True
        elif function in _FILE_ACCESS:
            for given in _possible_paths(frame):
                record.uses_cwd |= not os.path.isabs(given)
                path = os.path.abspath(given)
                if path.startswith((folders.WORKSPACE, *folders.SCRATCH, folders.PRIVATE)):
                    signature = held_modules.signature(path, function in _LISTING)
                    record.files[path] = held_modules.files.setdefault(path, signature)
        elif name not in RENEWALS:
            self.problem = f"{name} calls {function}()"

    def _collect(self) -> None:
        """Gives the module that is loading all that has changed since the last look."""
        name, record = self.stack[-1]
        for other in sys.modules.keys() - self.known:
            self.known.add(other)
            self._mark(other)
            if other not in held and all(other != loading for loading, _ in self.stack):
                record.imports[other] = None  # put there by hand, as `os` does with `os.path`
                self.new.setdefault(other, Held()).imports[name] = None
        record.finders += [each for each in sys.meta_path if each not in self.finders]
        record.filters[:0] = [each for each in _filters() if each not in self.filters]
        self.finders, self.filters = list(sys.meta_path), list(_filters())
        before, self.stream_references = self.stream_references, _stream_references()
        if name != "threading":  # it keeps stderr, for use only if sys.stderr becomes None
            record.keeps_stream |= self.stream_references > before

    def _mark(self, name: str) -> None:
        """Python reports the import of a loaded module only while it counts as initializing."""
        module = sys.modules.get(name)
        if isinstance(module, type(sys)) and (spec := vars(module).get("__spec__")):
            spec._initializing = True
            self.marked.append(spec)

    def _leave(self) -> None:
        self._collect()
        name, record = self.stack.pop()
        if name in sys.modules and name not in held and name not in _inherited:
            self._mark(name)
            if name in self.new:  # it was imported again while it loaded
                record.imports.update(self.new[name].imports)
            self.new[name] = record
            _note_namespace(name, sys.modules[name])
        elif name not in sys.modules:  # what a failed import loaded stays loaded
            self.stack[-1][1].imports.update(record.imports)
        os.sched_yield()

    def run(self, name: str) -> None:
        vars(atexit)["register"] = self.register_at_exit
        sys.setprofile(self.on_event)
        try:
            __import__(name)
        except BaseException as error:
            self.problem = repr(error)
        finally:
            if sys.getprofile() != self.on_event:
                self.problem = "the import could not be followed"
            sys.setprofile(None)
            vars(atexit)["register"] = _register_at_exit
            self.stack.clear()
            for spec in self.marked:
                spec._initializing = False


def _changed_attribute(name: str) -> str | None:
    """A public attribute of a module that the loading of another has set."""
    before, now = _namespaces[name], vars(sys.modules[name])
    for key, value in now.items():
        if before.get(key, before) is not value and not key.startswith("_"):
            if type(value) in (int, tuple) and before.get(key) == value:  # as time.tzset() sets
                continue
            is_lazy = key not in before and "__getattr__" in now
            if not is_lazy and sys.modules.get(f"{name}.{key}") is not value:
                return key
    return None


def _undo_cython_patch(record: Held) -> None:
    """Cython's modules wrap this one function. That is repeated when the library is imported."""
    if inspect := sys.modules.get("inspect"):
        if inspect.isgenerator is not (original := _namespaces["inspect"]["isgenerator"]):
            record.patches.append((inspect, "isgenerator", inspect.isgenerator))
            vars(inspect)["isgenerator"] = original


def _check_others(new: dict[str, Held]) -> None:
    """Only a library that has just been loaded may be changed: it is still being put together."""
    for other in _namespaces.keys() & sys.modules.keys():
        if key := _changed_attribute(other):
            if other not in new or not imported.is_library(sys.modules[other]):
                raise Refused(f"it changes {other}.{key}")
            _namespaces[other] = dict(vars(sys.modules[other]))


def _hold(name: str, record: Held) -> None:
    module = record.module = sys.modules[name]
    if module is sys.modules["__main__"]:
        raise Refused("it keeps __main__")
    held[name] = record
    held_modules.top_names.update(each.partition(".")[0] for each in (name, *record.imports))
    if path := imported.file_of(module):
        if not imported.is_read_only(path):
            raise Refused(f"{path} can be written to")
        watched = [os.path.dirname(path)]
        if imported.is_library(module):
            record.is_library = True
            record.is_library_extension = path.endswith(".so")
            if not path.startswith(_SYSTEM_PACKAGES):
                watched.append(path)
        for each in watched:
            held_modules.files.setdefault(each, held_modules.signature(each))


def _hide() -> None:
    """Takes every held module out of sys.modules, and out of a package that does not import it."""
    brought: dict[str, dict[str, Any]] = {}
    for name in sys.modules.keys() - _inherited:
        parent, _, attribute = name.rpartition(".")
        package = sys.modules.get(parent)
        if isinstance(package, type(sys)) and vars(package).get(attribute) is sys.modules[name]:
            if parent not in brought:
                brought[parent] = Bundle(parent).modules
            if name not in brought[parent]:
                held_modules.detached[name] = package
                del vars(package)[attribute]
    for name in sys.modules.keys() - _inherited:
        del sys.modules[name]
    imported.given.clear()


def load(name: str) -> None:
    """Holds a module whose package, if it has one, is held already. Raises Refused."""
    if name in held or name in _inherited:
        return
    state, finders, filters = _process_state(), list(sys.meta_path), list(_filters())
    everything = {**sys.modules, **{key: each.module for key, each in held.items()}}
    for key, module in everything.items():
        if key not in _namespaces and not key.startswith(("_guest", "__main__")):
            _note_namespace(key, module)
    recording = _Recording()
    recording.run(name)
    if recording.problem:
        raise Refused(recording.problem)
    if _process_state() != state or _has_native_threads():
        raise Refused("it prints, keeps a thread or descriptor, or changes the process")
    for each in recording.new.keys() & sys.modules.keys():
        _hold(each, recording.new[each])
    if name in held:
        _undo_cython_patch(held[name])
    _check_others(recording.new)
    _hide()
    sys.meta_path[:], _filters()[:] = finders, filters
    recording.new, recording.known, recording.marked = {}, set(), []


def begin() -> None:
    """Takes the modules of this process as those that every script starts with."""
    _inherited.update(sys.modules)


def rest() -> None:
    """Frees what only loading needs."""
    _namespaces.clear()

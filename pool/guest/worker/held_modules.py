"""Modules that a template has loaded and keeps out of sys.modules, until a script imports them.

An import then gets the module together with all that loading it imported, and with the changes
that loading made to the interpreter. import_recorder.py finds out what those are.
"""

from __future__ import annotations

import atexit
import os
import sys

from ..common import folders
from .imported import STANDARD_FOLDER, given

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable
    from typing import Any

_ModuleSpec = sys.modules["_frozen_importlib"].ModuleSpec
_PRESENT = "a folder"


class Held:
    """One module, and what loading it read and did."""

    def __init__(self) -> None:
        self.module: Any = None
        self.imports: dict[str, None] = {}  # in order, with those that were not found
        self.variables: dict[str, str | None] = {}  # of the environment
        self.files: dict[str, object] = {}  # the signatures of paths that code can write to
        self.uses_cwd = False
        self.is_library = False
        self.keeps_stream = False  # such as sys.stdout, as the default of an argument
        self.finders: list[Any] = []  # added to sys.meta_path
        self.filters: list[Any] = []  # added to warnings.filters
        self.exit_calls: list[Any] = []
        self.patches: list[tuple[Any, str, Any]] = []  # set in other modules
        self.warns = False  # it may warn the code that imports it directly
        self.is_library_extension = False  # which a process cannot load a second time


class Bundle:
    """All that importing one module brings, gathered ahead so that a worker touches few pages."""

    def __init__(self, name: str) -> None:
        members: dict[str, Held] = {}
        names: set[str] = set()
        _gather(name, names, members)
        self.modules = {key: each.module for key, each in members.items()}
        self.top_names = tuple({sys.intern(key.partition(".")[0]) for key in names})
        self.variables = {k: v for each in members.values() for k, v in each.variables.items()}
        self.files = {k: v for each in members.values() for k, v in each.files.items()}
        self.uses_cwd = any(each.uses_cwd for each in members.values())
        self.has_library = any(each.is_library for each in members.values())
        self.uses_streams = self.has_library or any(each.keeps_stream for each in members.values())
        self.loads_once = any(each.is_library_extension for each in members.values())
        self.with_effects = [
            key
            for key, each in members.items()
            if each.finders or each.filters or each.exit_calls or each.patches or key in RENEWALS
        ]


def _gather(name: str, names: set[str], members: dict[str, Held]) -> None:
    """Collects what a module imports, each before its importer. `names` has failed imports too."""
    if name not in names:
        names.add(name)
        if name in held:
            for other in (name.rpartition(".")[0] or name, *held[name].imports):
                _gather(other, names, members)
            members[name] = held[name]


def _renew_logging(module: Any) -> None:
    import time

    module._startTime = time.time_ns() if isinstance(module._startTime, int) else time.time()


# The modules whose per-process state we know how to make anew. `random` reseeds itself at a fork.
RENEWALS: dict[str, Any] = {
    "logging": _renew_logging,
    "numpy.random.mtrand": lambda module: module.seed(),
    "random": lambda module: None,
    "threading": lambda module: module.main_thread()._set_native_id(),
}

held: dict[str, Held] = {}
bundles: dict[str, Bundle] = {}
detached: dict[str, Any] = {}  # submodules taken out of their package: the package, by their name
files: dict[str, object] = {}  # what loading depended on: the signature of each, by path
top_names: set[str] = set()  # every top-level name that loading looked for
search_path: list[str] = []  # sys.path as the template had it
streams = sys.stdin, sys.stdout, sys.stderr


def signature(path: str, listed: bool = True) -> object:
    """Changes when the file does. A folder's entries count only if it was `listed`."""
    try:
        info = os.stat(path)
    except (OSError, ValueError):
        return None
    if not listed and info.st_mode & 0o170000 == 0o040000:
        return _PRESENT
    return info.st_ino, info.st_size, info.st_ctime_ns


def has_changed(signatures: dict[str, object]) -> bool:
    return any(signature(path, was != _PRESENT) != was for path, was in signatures.items())


def importable_names(paths: Iterable[str]) -> set[str] | None:
    """The top-level modules in folders that the template did not search. None if unknown."""
    names: set[str] = set()
    for path in paths:
        if path in search_path:
            continue
        try:
            entries = os.listdir(path or ".")
        except FileNotFoundError:
            continue
        except (OSError, TypeError, ValueError):  # such as a zip file
            return None
        names.update(e.partition(".")[0] for e in entries if e.endswith((".py", ".pyc", ".so")))
        # A folder with no __init__.py matters only where no real module has its name.
        names.update(
            entry
            for entry in top_names.intersection(entries)
            if entry not in held or os.path.exists(os.path.join(path, entry, "__init__.py"))
        )
    return names


def is_shadowed(script_words: set[str], script_folder: str) -> bool:
    """Whether a script must run without the held modules, because of the files beside it."""
    own = importable_names([script_folder, *sys.path])
    if own is None or not own.isdisjoint(top_names):
        return True
    # The script's own modules may prepare the process for a library that is loaded already.
    return bool(script_words) and (
        not own.isdisjoint(script_words)
        or not script_words.isdisjoint(os.listdir(folders.WORKSPACE))
    )


def _would_find_the_same(bundle: Bundle) -> bool:
    paths = sys.path
    if not bundle.has_library and STANDARD_FOLDER in paths:
        paths = paths[: paths.index(STANDARD_FOLDER)]
    elif [path for path in paths if path in search_path] != search_path:
        return False
    own = importable_names(paths)
    return own is not None and own.isdisjoint(bundle.top_names)


def _would_load_the_same(bundle: Bundle) -> bool:
    """A needless no does harm, since some standard extensions are set up once in a process.

    `_asyncio` would go on raising the held CancelledError, which a new asyncio does not catch.
    """
    if bundle.loads_once:  # there is no other way to get it; see is_shadowed() for the prevention
        return True
    for name in bundle.modules.keys() & sys.modules.keys() | given.intersection(bundle.modules):
        if name not in given or sys.modules.get(name) is not bundle.modules[name]:
            return False
    return (
        _would_find_the_same(bundle)
        and (not bundle.uses_cwd or os.path.realpath("/proc/self/cwd") == folders.WORKSPACE)
        and not has_changed(bundle.files)
        and (not bundle.uses_streams or streams == (sys.stdin, sys.stdout, sys.stderr))
        and all(os.environ.get(key) == value for key, value in bundle.variables.items())
    )


def _repeat_effects(name: str) -> None:
    record = held[name]
    sys.meta_path.extend(record.finders)
    for entry in reversed(record.filters):
        sys.modules["warnings"]._add_filter(*entry, append=False)
    for function, arguments, options in record.exit_calls:
        atexit.register(function, *arguments, **options)
    for module, attribute, value in record.patches:
        setattr(module, attribute, value)
    if name in RENEWALS:
        RENEWALS[name](record.module)


class Finder:
    """The first entry of sys.meta_path, and the loader of what it finds."""

    @staticmethod
    def find_spec(name: str, path: object = None, target: object = None) -> Any:
        if name not in held or name in given or held[name].warns:
            return None
        if sys._getframe(2).f_code.co_name != "_find_and_load_unlocked":  # a search, not an import
            return None
        bundle = bundles.get(name) or Bundle(name)
        if not _would_load_the_same(bundle):
            return None
        return _ModuleSpec(name, Finder, loader_state=bundle)

    @staticmethod
    def create_module(_spec: object) -> None:
        return None

    @staticmethod
    def exec_module(placeholder: Any) -> None:
        """The import returns what is in sys.modules afterwards, and drops the placeholder."""
        bundle: Bundle = placeholder.__spec__.loader_state
        new = bundle.modules.keys() - given
        for name in new.intersection(detached):
            setattr(detached[name], name.rpartition(".")[2], bundle.modules[name])
        given.update(new)
        sys.modules.update(bundle.modules)
        for name in bundle.with_effects:
            if name in new:
                _repeat_effects(name)

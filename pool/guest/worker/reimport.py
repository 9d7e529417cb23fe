"""In a context, makes an import load a module again if its file has changed.

A module whose source has changed is taken out of sys.modules, and so is every module that imports
it. The next import then loads them anew. Only the sandbox's writable folders are watched.
"""

from __future__ import annotations

import _ast
import _weakref
import builtins
import gc
import os
import sys
import time

from ..common import daemon_link, folders, syscalls

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

_WRITABLE = (folders.WORKSPACE, folders.TMP, folders.PRIVATE)
_REFRESH = "<refresh modules>"  # a built-in, which no script can name
_SAME_TICK = 50_000_000  # nanoseconds within which a second write may leave the times as they are
_NAMED_MAX = 10

# By path: the file's status when it was read, or None if that is too new to trust; and its hash.
_sources: dict[str, tuple[object, int]] = {}
_dropped: dict[str, Any] = {}  # the modules taken out in this call, by name


def _status(path: str) -> object:
    try:
        info = os.stat(path)
    except OSError:
        return None
    recent = time.time_ns() - info.st_ctime_ns < _SAME_TICK
    return None if recent else (info.st_ino, info.st_size, info.st_mtime_ns, info.st_ctime_ns)


def _has_changed(path: str) -> bool:
    before, digest = _sources[path]
    status = _status(path)
    if status is not None and status == before:
        return False
    _sources[path] = status, digest
    return hash(syscalls.read(path)) != digest


def install() -> None:
    """Has Python's loader tell us of each source file that it imports."""
    import importlib

    plain_reload = importlib.reload
    loader = sys.modules["_frozen_importlib_external"].SourceFileLoader
    path_stats = loader.path_stats

    def noting(self: object, path: str) -> Any:
        if (real := os.path.abspath(path)).startswith(_WRITABLE):
            _sources[real] = _status(real), hash(syscalls.read(real))
        return path_stats(self, path)

    def reload(module: Any) -> Any:
        name = getattr(module, "__name__", "")
        if str(getattr(module, "__file__", "")).startswith(_WRITABLE):  # we may have taken it out
            sys.modules[name] = module
            _dropped.pop(name, None)
        return plain_reload(module)

    loader.path_stats = noting
    vars(importlib)["reload"] = reload
    vars(builtins)[_REFRESH] = refresh


def _imports(path: str, package: str) -> Iterator[str]:
    """The full names that a source file may import."""
    import ast

    try:
        tree = ast.parse(syscalls.read(path))
    except (SyntaxError, ValueError, RecursionError):
        return
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            start = package.rsplit(".", node.level - 1)[0] if node.level else ""
            base = ".".join(filter(None, (start, node.module)))
            yield base
            yield from (f"{base}.{alias.name}" for alias in node.names)


def _with_dependents(changed: list[str], paths: dict[str, str]) -> list[str]:
    importers: dict[str, list[str]] = {}
    for name, path in paths.items():
        package = vars(sys.modules[name]).get("__package__") or ""
        for needed in {name.rpartition(".")[0], *_imports(path, package)}:
            importers.setdefault(needed, []).append(name)
    stale = list(changed)
    for name in stale:
        stale += importers.pop(name, ())
    return list(dict.fromkeys(stale))


def _import_on_access(package: dict[str, Any], name: str) -> None:
    """Replaces a package's attribute for the submodule `name`: code may use it with no import."""
    attribute = name.rpartition(".")[2]
    earlier = package.get("__getattr__")

    def get(wanted: str) -> Any:
        if wanted == attribute:
            __import__(name)
            return sys.modules[name]
        if earlier:
            return earlier(wanted)
        raise AttributeError(f"module {package['__name__']!r} has no attribute {wanted!r}")

    del package[attribute]
    package["__getattr__"] = get


def _drop(changed_paths: set[str]) -> None:
    files = {
        name: os.path.abspath(vars(module).get("__file__") or "/")
        for name, module in list(sys.modules.items())
        if type(module) is type(sys)
    }
    paths = {name: path for name, path in files.items() if path in _sources}
    for name in _with_dependents([name for name in paths if paths[name] in changed_paths], paths):
        module = sys.modules.pop(name)
        _dropped.setdefault(name, module)
        parent, _, attribute = name.rpartition(".")
        if getattr(sys.modules.get(parent), attribute, None) is module:
            _import_on_access(vars(sys.modules[parent]), name)
    for path in changed_paths:
        del _sources[path]


def is_installed() -> bool:
    return _REFRESH in vars(builtins)


def is_watching() -> bool:
    return bool(_sources)


def _forget_listings() -> None:
    for folder, finder in list(sys.path_importer_cache.items()):
        if folder.startswith(_WRITABLE) and hasattr(finder, "invalidate_caches"):
            finder.invalidate_caches()  # type: ignore[union-attr,unused-ignore]
        elif folder.startswith(_WRITABLE):  # it did not exist when Python last looked
            del sys.path_importer_cache[folder]


def refresh() -> None:
    _forget_listings()
    if changed := {path for path in _sources if _has_changed(path)}:
        _drop(changed)


def refresh_before_imports(block: list[Any]) -> None:
    """Changes a script's statements, since it may write a module and then import it."""
    for at, statement in reversed(list(enumerate(block))):
        if type(statement) in (_ast.If, _ast.For, _ast.While, _ast.With, _ast.Try):
            refresh_before_imports(statement.body)
            refresh_before_imports(getattr(statement, "orelse", []))
        elif type(statement) in (_ast.Import, _ast.ImportFrom):
            if getattr(statement, "module", None) != "__future__":
                place = {key: getattr(statement, key) for key in statement._attributes}
                call = _ast.Call(_ast.Name(_REFRESH, _ast.Load(), **place), [], [], **place)
                block.insert(at, _ast.Expr(call, **place))


def _is_outdated(variable: str, value: object, name: str, old: Any) -> bool:
    """Whether a variable of the script's comes from the `old` version of the module `name`."""
    if value is old or any(vars(old).get(kind.__name__) is kind for kind in _kinds(value, name)):
        return True
    if vars(old).get(variable, old) is not value or type(value) is type(sys):
        return False
    current = getattr(sys.modules.get(name), variable, old)
    return current is not value and getattr(value, "__module__", name) == name


def _kinds(value: object, module: str) -> list[type]:
    return [kind for kind in type(value).__mro__ if kind.__module__ == module]


def _watch_definitions() -> list[Any]:
    return [
        _weakref.ref(value)
        for name, old in _dropped.items()
        for value in vars(old).values()
        if (isinstance(value, type) or type(value) is type(refresh)) and value.__module__ == name
    ]


def report_outdated(namespace: dict[str, Any]) -> None:
    """At the end of a call: says what is left of the modules that were taken out during it."""
    if not _dropped:
        return
    modules = ", ".join(list(_dropped)[:_NAMED_MAX])
    variables = [
        variable
        for variable, value in namespace.items()
        if not variable.startswith("__")
        and any(_is_outdated(variable, value, *item) for item in _dropped.items())
    ]
    definitions = _watch_definitions()
    _dropped.clear()
    if not variables:
        gc.collect()
    if variables or any(definition() is not None for definition in definitions):
        what = ", ".join(variables[:_NAMED_MAX]) or "objects that were made earlier"
        daemon_link.report(
            notice=f"A source file has changed, so an import now loads these anew: {modules}. "
            f"These still come from the old code: {what}. Import or make them again."
        )

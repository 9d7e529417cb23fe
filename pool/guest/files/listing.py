"""list_files. It prints at most the request's "cap" bytes.

The modules for globs and for git's rules are kept as text, and loaded only by a listing that has a
pattern or meets those rules.
"""

from __future__ import annotations

import os
import stat

from ..common import daemon_link, folders, syscalls
from .safe_path import FOLDER_FLAGS, PASS_FLAGS, Place

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Collection, Iterator

    from ..common.frames import Message
    from .gitignore import Scope
    from .globs import Globs, State

_ENTRIES_MAX = 1000
_PATTERN_MAX = 4096
_EXAMPLES_MAX = 5
_VERSION_CONTROL = (".git", ".hg", ".svn", ".bzr", ".jj", "_darcs", "CVS")
_RULE_FILES = (".git", ".gitignore")


def compile_pattern(pattern: str, top: str) -> tuple[Globs, State]:
    """The pattern, and its state in the folder that is listed."""
    from .globs import Globs

    if len(pattern) > _PATTERN_MAX:
        raise daemon_link.Failure(
            f"The pattern is longer than {_PATTERN_MAX} characters; shorten it"
        )
    if pattern.startswith(folders.WORKSPACE_LINK + "/"):
        top = folders.WORKSPACE_LINK + top.removeprefix(folders.WORKSPACE)
    names = [name for name in pattern.split("/") if name not in ("", ".")]
    absolute = pattern.startswith("/")
    if ".." in names or pattern.startswith("~/") or (absolute and names[:1] != top.split("/")[1:2]):
        raise daemon_link.Failure(
            f"The pattern '{pattern}' leads out of the listed folder. Give a folder in "
            f"{folders.WORKSPACE} as path, and a pattern for what is below it"
        )
    globs = Globs()
    try:
        globs.add("/".join(names or "*") + "/" * pattern.endswith("/"), anchored="/" in pattern)
    except ValueError as error:
        raise daemon_link.Failure(f"The pattern is too large: {error}. Use * or [0-9]") from None
    return globs, globs.feed(globs.start(), top[1:] + "/" if absolute else "")


def _load_rules(scope: Scope | None, folder: str, names: Collection[str]) -> Scope | None:
    if any(name in names for name in _RULE_FILES):
        from .gitignore import Scope

        scope = scope or Scope()
        scope.load(folder, names)
    return scope


def _names_in_workspace(real: str) -> list[str]:
    return real.removeprefix(folders.WORKSPACE).split("/")[1:]


def _rules_above(top: str) -> Scope | None:
    folder, scope = folders.WORKSPACE, None
    for name in _names_in_workspace(top):
        present = [file for file in _RULE_FILES if os.path.lexists(f"{folder}/{file}")]
        scope = _load_rules(scope, folder, present)
        folder, scope = f"{folder}/{name}", scope and scope.below(name)
    return scope


def open_folder(real: str) -> int:
    """`real` is in the workspace and has no links. One that has appeared since is not followed."""
    names = _names_in_workspace(real)
    fd = os.open(folders.WORKSPACE, FOLDER_FLAGS)
    for depth, name in enumerate(names, 1):
        parent = fd
        try:
            fd = os.open(name, FOLDER_FLAGS if depth == len(names) else PASS_FLAGS, dir_fd=parent)
        finally:
            os.close(parent)
    return fd


def _linked_folder(path: str) -> str | None:
    """The real path of the folder that a link leads to, if that is in the workspace."""
    real = os.path.realpath(path) if os.path.isdir(path) else ""
    return real if f"{real}/".startswith(f"{folders.WORKSPACE}/") else None


def _is_folder(entry: os.DirEntry[str]) -> bool:
    try:
        return entry.is_dir(follow_symlinks=False)
    except OSError:
        return False


def _is_link(entry: os.DirEntry[str]) -> bool:
    try:
        return entry.is_symlink()
    except OSError:
        return False


def shown(name: str) -> str:
    return name if name.isprintable() else ascii(name)


def _marked(path: str, error: OSError) -> str:
    return f"{shown(path)}\tcannot be examined: {error.strerror}"


def _describe(path: str, name: str, folder: int) -> str:
    try:
        info = os.stat(name, dir_fd=folder, follow_symlinks=False)
        if stat.S_ISLNK(info.st_mode):
            return f"{shown(path)} -> {shown(os.readlink(name, dir_fd=folder))}"
    except OSError as error:
        return _marked(path, error)
    if stat.S_ISDIR(info.st_mode):
        return shown(path)
    return f"{shown(path)}\t{info.st_size if stat.S_ISREG(info.st_mode) else 'special'}"


class Walk:
    """Goes through a folder level by level, so that a cap drops the deepest entries."""

    def __init__(self, request: Message) -> None:
        path, pattern = request.get("path", "."), request.get("pattern", "")
        place = Place(path)
        os.close(os.open(place.name, FOLDER_FLAGS, dir_fd=place.folder))  # refuses a bad path
        self._top = os.path.realpath(os.path.join(folders.WORKSPACE, path))
        self._recursive = request.get("recursive", "/" in pattern or "**" in pattern)
        self._all = request.get("all", False)
        self._follows_links = "/" in pattern
        self._globs: Globs | None = None
        state: State = frozenset()
        if pattern:
            self._globs, state = compile_pattern(pattern, self._top)
        scope = None if self._all else _rules_above(self._top)
        # Each folder's shown and real path, pattern state, ignore rules, and whether it was named.
        self._queue = [("", self._top, state, scope, self._top != folders.WORKSPACE)]
        self.left_out = 0
        self.examples: list[str] = []

    def lines(self) -> Iterator[tuple[str, str]]:
        """Each path with its line. A folder that cannot be read comes again, with a new line."""
        for prefix, real, state, scope, named in self._queue:
            fd = None
            try:
                fd = open_folder(real)
                with os.scandir(fd) as scan:
                    found = {entry.name: entry for entry in scan}
                entries = {name: _is_folder(entry) for name, entry in found.items()}
                scope = self._rules(real, scope, entries, named)
                for name in sorted(entries):
                    if self._visit(prefix, real, found[name], state, scope):
                        path = prefix + name + "/" * entries[name]
                        yield path, _describe(path, name, fd)
            except OSError as error:
                if not prefix:
                    raise
                yield prefix, _marked(prefix, error)
            finally:
                if fd is not None:
                    os.close(fd)

    def _rules(
        self, real: str, scope: Scope | None, entries: dict[str, bool], named: bool
    ) -> Scope | None:
        """The ignore rules for a folder. None if the caller named it and they would hide it all."""
        scope = None if self._all else _load_rules(scope, f"{real}/", entries)
        if scope and named and ".git" not in entries:
            if scope.is_ignored or all(scope.ignores(*entry) for entry in entries.items()):
                return None
        return scope

    def _visit(
        self, prefix: str, real: str, entry: os.DirEntry[str], state: State, scope: Scope | None
    ) -> bool:
        """Whether to list the entry. Queues it if it is a folder that may hold more to list."""
        name, is_folder = entry.name, _is_folder(entry)
        globs, inner, target = self._globs, state, None
        matches, descends = True, is_folder and self._recursive
        if globs:
            inner = globs.feed(state, name)
            matches = bool(globs.matching(inner, is_folder))
            if self._follows_links and _is_link(entry):  # as in bash, for all but `**`
                inner = globs.feed(globs.without_globstars(state), name)
                if inner and (target := _linked_folder(f"{real}/{name}")):
                    matches = matches or bool(globs.matching(inner, True))
                    descends = self._recursive
            descends = descends and globs.can_continue(inner := globs.feed(inner, "/"))
        if not matches and not descends:
            return False
        hidden = not self._all and (
            name == ".git"
            or (is_folder and name in _VERSION_CONTROL)
            or (scope is not None and scope.ignores(name, is_folder))
        )
        named = bool(globs and (hidden or descends) and globs.spells(state, name))
        if hidden and not named:
            self.left_out += 1
            if self.left_out <= _EXAMPLES_MAX:
                self.examples.append(shown(prefix + name + "/" * is_folder)[-80:])
            return False
        if descends:
            if target and not self._all:
                scope = _rules_above(target)
            elif scope:
                scope = scope.below(name)
            self._queue.append(
                (f"{prefix}{name}/", target or f"{real}/{name}", inner, scope, named)
            )
        return matches


def list_files(request: Message, _body: bytes) -> int:
    walk = Walk(request)
    lines: dict[str, bytes] = {}
    size = 0
    for path, text in walk.lines():
        line = text.encode() + b"\n"
        size += len(line) - len(lines.get(path, b""))
        if size > request["cap"] or (len(lines) == _ENTRIES_MAX and path not in lines):
            daemon_link.report(
                notice=f"The listing stops at {len(lines)} entries, and there are more. "
                "Narrow it with path or pattern."
            )
            break
        lines[path] = line
    if walk.left_out:
        daemon_link.report(
            notice=f"Left out {walk.left_out} ignored or version-control "
            f"{'entry' if walk.left_out == 1 else 'entries'}: {', '.join(walk.examples)}"
            f"{' and more' * (walk.left_out > _EXAMPLES_MAX)}. Set all to true to include them."
        )
    elif not size:
        daemon_link.report(
            notice="Nothing matches." if request.get("pattern") else "The folder is empty."
        )
    syscalls.write_all(1, b"".join(lines.values()))
    return 0

"""Tells what git ignores, from .gitignore files, .git/info/exclude and the index, without git.

A file that is missing, unreadable, damaged or too large counts as empty. Git compares bytes, so
names are held as Latin-1 text, which has a character for each byte.
"""

from __future__ import annotations

import os
import stat

from .globs import Globs

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Container, Iterator

    from .globs import State

_TEXT_MAX = 1 << 20
_INDEX_MAX = 64 << 20


def _read(path: str, most: int = _TEXT_MAX, flags: int = 0) -> bytes:
    try:
        with open(path, "rb", opener=lambda p, f: os.open(p, f | flags | os.O_NONBLOCK)) as file:
            info = os.fstat(file.fileno())
            usable = stat.S_ISREG(info.st_mode) and info.st_size <= most
            return file.read(info.st_size) if usable else b""
    except OSError:
        return b""


def _as_bytes(name: str) -> str:
    return name if name.isascii() else os.fsencode(name).decode("latin-1")


def _trimmed(line: str) -> str:
    """Removes trailing spaces, except one that a backslash escapes."""
    kept = line.rstrip(" ")
    backslashes = len(kept) - len(kept.rstrip("\\"))
    return line[: len(kept) + backslashes % 2]


class _Rules:
    """The lines of one ignore file."""

    def __init__(self, data: bytes) -> None:
        self.globs = Globs()
        self._negated: list[bool] = []
        for line in data.removeprefix(b"\xef\xbb\xbf").decode("latin-1").split("\n"):
            glob = _trimmed(line.removesuffix("\r")).removeprefix("!")
            if glob.strip("/") and not line.startswith("#"):
                self.globs.add(glob.removeprefix("/"), anchored="/" in glob[:-1], git=True)
                self._negated.append(line.startswith("!"))

    def verdict(self, state: State, name: str, is_folder: bool) -> bool | None:
        """Whether the last line that matches ignores the entry, or None if no line does."""
        lines = self.globs.matching(self.globs.feed(state, name), is_folder)
        return not self._negated[max(lines)] if lines else None


def _varint(data: bytes, at: int) -> tuple[int, int]:
    value = data[at] & 0x7F
    while data[at] & 0x80 and value < len(data):
        at += 1
        value = (value + 1) << 7 | data[at] & 0x7F
    return value, at + 1


def _index_paths(file: str, hash_size: int, may_be_split: bool = True) -> Iterator[bytes]:
    """The paths in an index, whose layout is in gitformat-index(5)."""
    data = _read(file, _INDEX_MAX)
    if not data.startswith(b"DIRC"):
        return
    compressed = data[7] == 4
    at, path = 12, b""
    for _ in range(int.from_bytes(data[8:12], "big")):
        flags = at + 40 + hash_size
        start = flags + (4 if data[flags] & 0x40 else 2)
        dropped, start = _varint(data, start) if compressed else (len(path), start)
        end = data.index(0, start)
        path = path[: len(path) - dropped] + data[start:end]
        at = end + 1 if compressed else at + (end - at + 8) // 8 * 8
        yield path
    while may_be_split and at + 8 < len(data) - hash_size:
        if data.startswith(b"link", at):
            shared = "sharedindex." + data[at + 8 : at + 8 + hash_size].hex()
            yield from _index_paths(f"{os.path.dirname(file)}/{shared}", hash_size, False)
            return
        at += 8 + int.from_bytes(data[at + 4 : at + 8], "big")


def _linked(file: str, prefix: bytes = b"") -> str | None:
    """The folder that a file names, as those of work trees and submodules do."""
    target = _read(file).removeprefix(prefix).rstrip(b"\r\n").partition(b"\0")[0]
    return os.path.join(os.path.dirname(file), os.fsdecode(target)) if target else None


class _Repository:
    def __init__(self, root: str) -> None:
        self._own = _linked(root + "/.git", b"gitdir: ") or root + "/.git"
        self.common = _linked(self._own + "/commondir") or self._own
        self._tracked: set[bytes] | None = None

    def tracks(self, path: str) -> bool:
        """Whether the index has this path, or one below it."""
        if self._tracked is None:
            self._tracked = self._read_index()
        return path.encode("latin-1") in self._tracked

    def _read_index(self) -> set[bytes]:
        config = b"".join(_read(self.common + "/config").lower().split())
        hash_size = 32 if b"objectformat=sha256" in config else 20
        tracked = set()
        try:
            for path in _index_paths(self._own + "/index", hash_size):
                while path and path not in tracked:
                    tracked.add(path)
                    path = path.rpartition(b"/")[0]
        except (IndexError, ValueError):  # it is cut short
            pass
        return tracked


class Scope:
    """What is ignored in one folder. A new Scope ignores nothing.

    A walk calls load() on reaching a folder, ignores() for its entries, and below() to go down.
    """

    def __init__(self) -> None:
        self._rules: list[tuple[_Rules, State]] = []  # the first that has a verdict decides
        self._repository: _Repository | None = None
        self._prefix = ""  # the folder's path in the repository
        self.is_ignored = False  # the folder itself, though it may hold tracked files

    def load(self, folder: str, names: Container[str]) -> None:
        """Reads the rules of the folder at this path, which has these entries."""
        if ".git" in names:
            self._repository = _Repository(folder)
            self._rules, self._prefix, self.is_ignored = [], "", False
            self._add(_read(self._repository.common + "/info/exclude"))
        if ".gitignore" in names and not self.is_ignored:
            self._add(_read(folder + "/.gitignore", flags=os.O_NOFOLLOW))

    def _add(self, data: bytes) -> None:
        rules = _Rules(data)
        if state := rules.globs.start():
            self._rules.insert(0, (rules, state))

    def _excludes(self, name: str, is_folder: bool) -> bool:
        for rules, state in self._rules:
            if (verdict := rules.verdict(state, name, is_folder)) is not None:
                return verdict
        return self.is_ignored

    def ignores(self, name: str, is_folder: bool) -> bool:
        name = _as_bytes(name)
        if not self._excludes(name, is_folder):
            return False
        return not (self._repository and self._repository.tracks(self._prefix + name))

    def below(self, name: str) -> Scope:
        name = _as_bytes(name)
        scope = Scope()
        scope._repository, scope._prefix = self._repository, f"{self._prefix}{name}/"
        scope.is_ignored = self._excludes(name, True)
        if not scope.is_ignored:  # no rule brings back what is in an ignored folder
            scope._rules = [(r, r.globs.feed(state, name + "/")) for r, state in self._rules]
        return scope

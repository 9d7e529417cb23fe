"""list_files. It prints at most the request's "cap" bytes."""

from __future__ import annotations

import os
import stat

from . import folders, kernel, link
from .places import FOLDER_FLAGS, Place

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from .wire import Message

_ENTRIES_MAX = 1000


def _walk(top: int, recursive: bool) -> Iterator[tuple[str, os.stat_result, int]]:
    """Each entry's path, status and folder, level by level, so that a cap cuts the depths."""
    level = [""]
    for prefix in level:
        fd = os.dup(top)
        try:
            for name in prefix.split("/")[:-1]:
                parent, fd = fd, os.open(name, FOLDER_FLAGS, dir_fd=fd)
                os.close(parent)
            for name in sorted(os.listdir(fd)):
                info = os.stat(name, dir_fd=fd, follow_symlinks=False)
                yield prefix + name, info, fd
                if recursive and stat.S_ISDIR(info.st_mode):
                    level.append(f"{prefix}{name}/")
        except OSError:
            if not prefix:
                raise
        finally:
            os.close(fd)


def _matches(path: str, pattern: str) -> bool:
    from fnmatch import fnmatchcase

    before, _, rest = pattern.partition("{")
    choices, closed, after = rest.partition("}")
    if closed:
        return any(_matches(path, before + choice + after) for choice in choices.split(","))
    if "/" not in pattern:
        return fnmatchcase(path.rpartition("/")[2], pattern)
    return fnmatchcase(path, pattern) or fnmatchcase(path, pattern.replace("**/", ""))


def _shown(name: str) -> str:
    return name if name.isprintable() else ascii(name)


def _describe(path: str, info: os.stat_result, folder: int) -> str:
    if stat.S_ISLNK(info.st_mode):
        return f"{_shown(path)} -> {_shown(os.readlink(path.rpartition('/')[2], dir_fd=folder))}\n"
    if stat.S_ISDIR(info.st_mode):
        return _shown(path + "/") + "\n"
    return f"{_shown(path)}\t{info.st_size if stat.S_ISREG(info.st_mode) else 'special'}\n"


def list_files(request: Message, _body: bytes) -> int:
    place = Place(request.get("path", "."))
    pattern = request.get("pattern", "").removeprefix(folders.WORKSPACE + "/").removeprefix("./")
    recursive = request.get("recursive", "/" in pattern or "**" in pattern)
    fd = os.open(place.name, FOLDER_FLAGS, dir_fd=place.folder)

    listing = bytearray()
    count = 0
    for path, info, folder in _walk(fd, recursive):
        if pattern and not _matches(path, pattern):
            continue
        line = _describe(path, info, folder).encode()
        if count == _ENTRIES_MAX or len(listing) + len(line) > request["cap"]:
            link.report(
                notice=f"The listing stops at {count} entries, and there are more. "
                "Narrow it with path or pattern."
            )
            break
        listing += line
        count += 1
    else:
        if not count:
            link.report(notice="Nothing matches." if pattern else "The folder is empty.")
    kernel.write_all(1, bytes(listing))
    return 0

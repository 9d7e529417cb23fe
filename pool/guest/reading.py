"""read_file and list_files. Each prints at most the request's "cap" bytes."""

from __future__ import annotations

import os
import stat
import sys

from . import charsets, folders, images, kernel, link
from .places import FOLDER_FLAGS, Place

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import TextIO

    from .wire import Message

_IMAGE_FILE_MAX = 64 << 20
_ENTRIES_MAX = 1000
_PIECE = 1 << 20


def show_image(path: str, data: bytes, length: int) -> None:
    """`length` is that of the whole file, of which `data` may be only the start."""
    width, height = images.size_of(data)
    if not width or not height:
        raise link.Failure(f"'{path}' starts as an image does, but its header is damaged")
    shown = data if images.fits(data) else images.shrink(data)
    if shown is None:
        raise link.Failure(
            f"'{path}' is an image of {width}x{height} px and {length} bytes, too large to show. "
            f"Scale it to at most {images.SIDE_MAX} px a side and {images.BYTES_MAX >> 20} MiB."
        )
    images.send(shown)
    scaled = "" if shown is data else ", shown at {}x{}".format(*images.size_of(shown))
    print(f"{path}: {images.type_of(data)}, {width}x{height} px{scaled}")


def _skip_lines(text: TextIO, count: int) -> int:
    """Returns how many there were. No line is held whole, since one may be the entire file."""
    skipped = 0
    inside = False
    while skipped < count and (piece := text.readline(_PIECE)):
        inside = not piece.endswith("\n")
        skipped += not inside
    return skipped + inside


def _take_page(text: TextIO, first: int, limit: int, cap: int) -> tuple[str, str | None]:
    """The page, and how to go on if there is more."""
    lines: list[str] = []
    room = cap
    while line := text.readline(cap + 1):
        # A byte that was not UTF-8 counts as three, the most that it can become.
        encoded = line.encode("utf-8", "surrogatepass")
        after = first + len(lines)
        if len(encoded) > room and not lines:
            while len(line.encode("utf-8", "surrogatepass")) > cap:
                line = line[: len(line) * 7 // 8]
            return line, (
                f"Line {first} is too long to show, and only its first {len(line)} characters are "
                f"here. Read the rest of it with run_python, or go on with offset={first + 1}."
            )
        if len(encoded) > room or len(lines) == limit:
            return "".join(lines), f"Lines {first}-{after - 1}. For more, use offset={after}."
        lines.append(line)
        room -= len(encoded)
    return "".join(lines), None


def read_file(request: Message, _body: bytes) -> int:
    path, first = request["path"], request.get("offset", 1)
    fd = Place(path).open_file(os.O_RDONLY)
    sample = os.pread(fd, charsets.SAMPLE_SIZE, 0)
    if images.type_of(sample):
        length = os.fstat(fd).st_size
        show_image(path, os.pread(fd, min(length, _IMAGE_FILE_MAX), 0), length)
        return 0
    if (detected := charsets.detect(sample)) is None:
        raise link.Failure(
            f"'{path}' is a binary file of {os.fstat(fd).st_size} bytes; read it with run_python"
        )

    mark, codec = detected
    os.lseek(fd, len(mark), os.SEEK_SET)
    errors = "surrogateescape" if codec == "utf-8" else "replace"
    with open(fd, encoding=codec, errors=errors, newline="\n") as text:
        skipped = _skip_lines(text, first - 1)
        page, more = _take_page(text, first, request.get("limit", sys.maxsize), request["cap"])
    if not page and first > 1:
        raise link.Failure(f"offset {first} is past the end: '{path}' has {skipped} lines")

    data = page.encode("utf-8", "surrogateescape")
    if older := charsets.legacy(data):
        codec, data = older, data.decode(older).encode()
    elif data.decode("utf-8", "replace") != page:
        link.report(notice="Some bytes are not valid UTF-8, and are shown as U+FFFD.")
    if codec != "utf-8":
        link.report(notice=f"The file is in {charsets.name(codec)}.")
    if more:
        link.report(notice=more)
    kernel.write_all(1, data)
    return 0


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

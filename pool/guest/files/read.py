"""read_file. It prints at most the request's "cap" bytes."""

from __future__ import annotations

import codecs
import os
import sys

from ..common import daemon_link, images, syscalls
from . import charsets
from .safe_path import Place

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import TextIO

    from ..common.frames import Message

_IMAGE_FILE_MAX = 64 << 20
_PIECE = 1 << 20
_SURROGATES = range(0xD800, 0xE000)  # they stand for invalid bytes, as no valid text has one


def show_image(path: str, data: bytes, length: int) -> None:
    """`length` is that of the whole file, of which `data` may be only the start."""
    width, height = images.size_of(data)
    if not width or not height:
        raise daemon_link.Failure(f"'{path}' starts as an image does, but its header is damaged")
    from .whole_image import is_whole

    if len(data) == length and not is_whole(data):
        raise daemon_link.Failure(
            f"'{path}' is an image that is cut off or damaged, and cannot be shown. "
            "If it is still being written, read it again when that is done."
        )
    shown = data if images.fits(data) else images.shrink(data)
    if shown is None:
        raise daemon_link.Failure(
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
        # An invalid byte counts as three, like the U+FFFD that it becomes.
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


def _mark_invalid(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeDecodeError)
    return chr(_SURROGATES[-1]), error.end


def _read_page(fd: int, encoding: charsets.Encoding, request: Message) -> tuple[str, str | None]:
    path, first = request["path"], request.get("offset", 1)
    codecs.register_error("mark_invalid", _mark_invalid)
    # surrogateescape is much faster, but other codecs have invalid bytes that it does not take.
    errors = "surrogateescape" if encoding.codec == "utf-8" else "mark_invalid"
    os.lseek(fd, len(encoding.mark), os.SEEK_SET)
    try:
        with open(fd, encoding=encoding.codec, errors=errors, newline="\n") as text:
            skipped = _skip_lines(text, first - 1)
            page, more = _take_page(text, first, request.get("limit", sys.maxsize), request["cap"])
    except charsets.CODEC_ERRORS as error:  # a few codecs take no error handler
        raise daemon_link.Failure(f"'{path}' cannot be read as {encoding.name}: {error}") from None
    if not page and first > 1:
        raise daemon_link.Failure(f"offset {first} is past the end: '{path}' has {skipped} lines")
    return page, more


def _to_utf8(page: str, encoding: charsets.Encoding) -> bytes:
    try:
        return page.encode()
    except UnicodeEncodeError:
        daemon_link.report(
            notice=f"Some bytes are not valid {encoding.name}, and are shown as U+FFFD. "
            f"If the file is in another encoding, {charsets.ADVICE}."
        )
        return page.translate(dict.fromkeys(_SURROGATES, "\ufffd")).encode()


def _read_base64(fd: int, request: Message) -> None:
    """Here `offset` and `limit` count bytes. A full page has no padding, so pages can be joined."""
    import binascii

    start, size = request.get("offset", 1) - 1, os.fstat(fd).st_size
    if start and start >= size:
        raise daemon_link.Failure(
            f"offset {start + 1} is past the end: '{request['path']}' has {size} bytes"
        )
    data = os.pread(fd, min(request.get("limit", size), request["cap"] // 4 * 3), start)
    syscalls.write_all(1, binascii.b2a_base64(data, newline=False))
    if (end := start + len(data)) < size:
        daemon_link.report(
            notice=f"Bytes {start + 1}-{end} of {size}. For more, use offset={end + 1}."
        )


def read_file(request: Message, _body: bytes) -> int:
    path = request["path"]
    fd = Place(path).open_file(os.O_RDONLY)
    if request.get("encoding", "").lower() == "base64":
        _read_base64(fd, request)
        return 0
    sample = os.pread(fd, charsets.SAMPLE_SIZE, 0)
    encoding = charsets.Encoding(sample, request.get("encoding"))
    if images.type_of(sample):
        length = os.fstat(fd).st_size
        show_image(path, os.pread(fd, min(length, _IMAGE_FILE_MAX), 0), length)
        return 0
    if not encoding.is_known and charsets.is_binary(sample):
        raise daemon_link.Failure(
            f"'{path}' is a binary file of {os.fstat(fd).st_size} bytes; read it with run_python, "
            f"or with encoding base64. If it is text, {charsets.ADVICE}."
        )

    page, more = _read_page(fd, encoding, request)
    if encoding.declared and (encoding.is_wide or not encoding.mark):
        daemon_link.report(
            notice=f"The file's byte order mark declares {encoding.declared.upper()}."
        )
    elif encoding.in_text == encoding.codec != "utf-8" and not page.isascii():
        daemon_link.report(notice=f"The file was read as {encoding.name}, which its text declares.")
    syscalls.write_all(1, _to_utf8(page, encoding))
    if more:
        daemon_link.report(notice=more)
    return 0

"""Finds where literal text is to be replaced in UTF-8. Line ends stay the text's own."""

from __future__ import annotations

import os

from ..common import daemon_link

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from .charsets import Splice

_LINE_END_NAMES = {b"\n": "LF", b"\r\n": "CRLF", b"\r": "CR"}

notices: list[str] = []  # what was done, to be reported once the file has been written


class NotFound(daemon_link.Failure):
    """The text to be changed is not in the file."""


def line_end(text: bytes) -> bytes:
    """The line end that most lines have."""
    if b"\r" not in text:
        return b"\n"
    if b"\n" not in text:
        return b"\r"
    return b"\r\n" if 2 * text.count(b"\r\n") > text.count(b"\n") else b"\n"


class _Offsets:
    """Turns rising offsets in a text whose CRLFs were made LFs into those in the text itself."""

    def __init__(self, text: bytes) -> None:
        self._text = text
        self._given = self._actual = 0

    def actual(self, offset: int) -> int:
        step, self._given = offset - self._given, offset
        while step:
            start, self._actual = self._actual, self._actual + step
            step = self._text.count(b"\r\n", start, self._actual + 1)
        return self._actual


def _count(text: bytes, old: bytes, everywhere: bool) -> int:
    first = text.find(old)
    if first < 0:
        raise NotFound("'old' was not found; read the file again.")
    second = text.find(old, first + 1)
    count = 1 if second < 0 else text.count(old)
    if second >= 0 and not everywhere:
        lines = [text.count(b"\n", 0, at) + 1 for at in (first, second)]
        raise daemon_link.Failure(
            f"'old' is ambiguous: it matches {max(count, 2)} places, first at lines {lines[0]} "
            f"and {lines[1]}. Include more of the text around it, or set 'all'."
        )
    return count


def _matches(text: bytes, old: bytes) -> Iterator[int]:
    at = text.find(old)
    while at >= 0:
        yield at
        at = text.find(old, at + len(old))


def _difference(old: str, new: str) -> tuple[int, int, bytes]:
    """The part of `old` that changes, in bytes, and what it becomes."""
    head = os.path.commonprefix([old, new])
    rest = old[len(head) :], new[len(head) :]
    tail = os.path.commonprefix([rest[0][::-1], rest[1][::-1]])[::-1]
    start = len(head.encode())
    return (
        start,
        start + len(rest[0].removesuffix(tail).encode()),
        rest[1].removesuffix(tail).encode(),
    )


def _with_line_ends(new: bytes, replaced: bytes, usual: bytes) -> bytes:
    """If the number of lines is unchanged, each keeps its line end: a file may mix them."""
    if b"\r" not in replaced or new.count(b"\n") != replaced.count(b"\n"):
        return new.replace(b"\n", usual)
    *lines, last = new.split(b"\n")
    ends = (b"\r\n" if line.endswith(b"\r") else b"\n" for line in replaced.split(b"\n"))
    return b"".join(line + end for line, end in zip(lines, ends)) + last


def _splices_across_lines(text: bytes, plain: bytes, old: str, new: str) -> Iterator[Splice]:
    """`plain` is the text with LF for each CRLF."""
    sought = old.encode()
    head, tail, added = _difference(old, new)
    offsets = _Offsets(text)
    for at in _matches(plain, sought):
        first, start, end, last = (offsets.actual(at + by) for by in (0, head, tail, len(sought)))
        if "\r" in new:  # all of its line ends are spelled out
            yield first, last, new.encode()
        else:
            yield start, end, _with_line_ends(added, text[start:end], line_end(text[first:last]))


def replace(text: bytes, old: str, new: str, everywhere: bool) -> tuple[Iterator[Splice], int]:
    """Returns the changes, and how many places they are for.

    Where `old` matches nowhere exactly, near_match.py looks for it.
    """
    try:
        return _replace_exactly(text, old, new, everywhere)
    except NotFound as failure:
        from . import near_match

        if len(text) > near_match.TEXT_MAX:
            raise
        lines = near_match.Lines(text)
        changes = [] if "\r" in old + new else near_match.replacements(lines, old, new, everywhere)
        if not changes:
            raise NotFound(f"{failure}{lines.describe_nearest(old)}") from None
    line = text.count(b"\n", 0, changes[0][0]) + 1
    notices.append(
        f"'old' matched at line {line} only with other white space or look-alike characters. "
        "The file's own were kept."
    )
    usual = line_end(text)
    splices = (
        (start, end, _with_line_ends(written.encode(), text[start:end], usual))
        for start, end, written in changes
    )
    return splices, len(changes)


def _replace_exactly(
    text: bytes, old: str, new: str, everywhere: bool
) -> tuple[Iterator[Splice], int]:
    """Agents write \\n, whatever the file has. An edit that spells out \\r is taken as it is."""
    usual = line_end(text)
    if "\r" in old + new:
        given = line_end(new.encode())
        if "\n" in new and given != usual:
            notices.append(f"'new' keeps its {other_ends(given, usual)}")
    elif usual == b"\r":
        old, new = old.replace("\n", "\r"), new.replace("\n", "\r")
    elif "\n" not in old:
        new = new.replace("\n", usual.decode())

    sought = old.encode()
    if "\n" in old and "\r" not in old and b"\r\n" in text:
        plain = text.replace(b"\r\n", b"\n")
        return _splices_across_lines(text, plain, old, new), _count(plain, sought, everywhere)
    head, tail, added = _difference(old, new)
    splices = ((at + head, at + tail, added) for at in _matches(text, sought))
    return splices, _count(text, sought, everywhere)


def other_ends(given: bytes, usual: bytes) -> str:
    """The end of a notice that line ends were written as they were given."""
    return f"{_LINE_END_NAMES[given]} line ends, though the file had {_LINE_END_NAMES[usual]}."


def adopt_line_ends(content: str, sample: bytes) -> str:
    """`content` for a file that starts with `sample`, in UTF-8. The result says what was done."""
    if "\n" not in content or (b"\n" not in sample and b"\r" not in sample):
        return content
    usual = line_end(sample)
    if "\r\n" in content:
        if (given := line_end(content.encode())) != usual:
            notices.append(f"The content keeps its {other_ends(given, usual)}")
        return content
    is_mixed = 0 < sample.count(b"\r\n") < sample.count(b"\n")
    if usual != b"\n" or is_mixed:
        notices.append(
            f"Line ends were written as {_LINE_END_NAMES[usual]}, like "
            f"{'most of ' if is_mixed else ''}the file's. For exact bytes, use 'encoding' base64."
        )
    return content.replace("\n", usual.decode())

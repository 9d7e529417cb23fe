"""Finds text that differs from the file's only in look-alike characters, in spaces at the ends of
lines, or in the style of its indentation. Failing that, it describes the nearest lines."""

from __future__ import annotations

import difflib
import os
import re
import unicodedata
from collections import Counter

from ..common.daemon_link import Failure
from .lookalikes import fold

TEXT_MAX = 4 << 20  # bytes of a file that is searched in this way
_COMPARED_MAX = 20_000  # words of `old` and `new` that are aligned; it takes quadratic time
_SHOWN_LINES = 4
_SHOWN_WIDTH = 200
_WORD = re.compile(r"[ \t]+|\w+|.", re.DOTALL)
_BLANKS = re.compile(r"[ \t]+")


def _indent(line: str) -> str:
    return line[: len(line) - len(line.lstrip(" \t"))]


def _key(line: str) -> str:
    """What is compared of a line. Spaces and tabs count only as a gap between words."""
    return _BLANKS.sub(" ", fold(line)).strip(" \r")


def _offsets(line: str) -> list[int]:
    """For each character of the line's key, the offset of the character that it came from."""
    offsets: list[int] = []
    after_gap = True
    for at, character in enumerate(line):
        for folded in fold(character):
            if not (after_gap and folded in " \t"):
                offsets.append(at)
            after_gap = folded in " \t"
    return offsets


class Lines:
    def __init__(self, text: bytes) -> None:
        self.lines = text.decode("utf-8", "surrogateescape").split("\n")
        self.keys = [_key(line) for line in self.lines]
        self._joined = "\n".join(self.keys)

    def find(self, old: str) -> list[tuple[int, int, int]]:
        """The first line of each place where `old` fits, its start there, and its end in the last
        line."""
        wanted = old.split("\n")
        sought = "\n".join(map(_key, wanted))
        places = []
        row = counted = 0
        at = self._joined.find(sought) if sought.strip() else -1
        while at >= 0:
            row += self._joined.count("\n", counted, at)
            counted, end = at, at + len(sought)
            start = self._start(row, at - self._joined.rfind("\n", 0, at) - 1, wanted[0])
            column = end - self._joined.rfind("\n", 0, end) - 1
            stop = self._end(row + len(wanted) - 1, column, wanted[-1])
            if start is not None and stop is not None:
                places.append((row, start, stop))
            at = self._joined.find(sought, at + 1)
        return places

    def _start(self, row: int, column: int, wanted: str) -> int | None:
        line = self.lines[row].removesuffix("\r")
        if not _key(wanted):
            return len(line.rstrip(" \t") if wanted else line)
        at = _offsets(line)[column]
        if not fold(wanted).startswith((" ", "\t")):
            return at if _key(line[:at]) == self.keys[row][:column].rstrip() else None
        if column and self.keys[row][column - 1] != " ":
            return None
        return _offsets(line)[column - 1] if column else 0

    def _end(self, row: int, column: int, wanted: str) -> int | None:
        line, rest = self.lines[row].removesuffix("\r"), self.keys[row][column:]
        if not _key(wanted):
            return len(_indent(line)) if wanted else 0
        offsets = [*_offsets(line), len(line), len(line)]
        if rest and (offsets[column] == offsets[column - 1] or unicodedata.combining(rest[0])):
            return None  # inside a character
        if not fold(wanted).endswith((" ", "\t")):
            return offsets[column]
        return None if rest[:1] not in " " else offsets[column + 1]

    def describe_nearest(self, old: str) -> str:
        """A few sentences on the lines that are most like `old`. Empty if none is."""
        wanted = old.strip("\n").split("\n")
        row = self._nearest([_key(line) for line in wanted])
        if row is None:
            return ""
        pairs = [
            (number, found.removesuffix("\r"), given)
            for number, (found, given) in enumerate(zip(self.lines[row:], wanted), row + 1)
            if found.removesuffix("\r") != given
        ]
        pairs.sort(key=lambda pair: _key(pair[1]) == _key(pair[2]))
        shown = "".join(_contrast(*pair) for pair in sorted(pairs[:_SHOWN_LINES]))
        return f" The nearest text starts at line {row + 1}:{shown}" if shown else ""

    def _nearest(self, keys: list[str]) -> int | None:
        index = {key: at for at, key in enumerate(keys) if any(map(str.isalnum, key))}
        votes = Counter(row - index[key] for row, key in enumerate(self.keys) if key in index)
        if votes:
            return max(votes.most_common(1)[0][0], 0)
        longest = max(keys, key=len)
        words = set(_WORD.findall(longest))
        likely = sorted(self.keys, key=lambda key: -len(words.intersection(_WORD.findall(key))))
        heads = {key[:_SHOWN_WIDTH]: key for key in likely[:200] if key}
        close = difflib.get_close_matches(longest[:_SHOWN_WIDTH], heads, 1, 0.5)
        return max(self.keys.index(heads[close[0]]) - keys.index(longest), 0) if close else None


def _contrast(number: int, found: str, given: str) -> str:
    start = max(len(os.path.commonprefix([found, given])) - _SHOWN_WIDTH // 2, 0)
    found, given = (line[start : start + _SHOWN_WIDTH] for line in (found, given))
    return f"\nline {number} has {found!r}\n  and you gave {given!r}"


def _indent_pairs(old: list[str], found: list[str]) -> dict[str, str] | None:
    """The file's indentation for each that `old` has. None if they do not nest in the same way."""
    pairs = {(_indent(a), _indent(b)) for a, b in zip(old, found) if a.strip()}
    ordered = sorted((len(a.expandtabs()), len(b.expandtabs())) for a, b in pairs)
    agree = all(a < c and b < d for (a, b), (c, d) in zip(ordered, ordered[1:]))
    return dict(pairs) if agree else None


def _reindent(indent: str, known: dict[str, str]) -> str | None:
    """The file's form of an indentation in `new`. None if `old` does not show what that is."""
    if indent in known:
        return known[indent]
    if all(given == actual for given, actual in known.items()):
        return indent
    for width in 4, 2, 8, 3:
        if all(given == actual.expandtabs(width) for given, actual in known.items()):
            tabs, spaces = divmod(len(indent.expandtabs(width)), width)
            return "\t" * tabs + " " * spaces
        if all(given.expandtabs(width) == actual for given, actual in known.items()):
            return indent.expandtabs(width)
    steps = {actual.removesuffix(given) for given, actual in known.items()}
    if len(steps) == 1 and all(actual.endswith(given) for given, actual in known.items()):
        return steps.pop() + indent
    return None


def _keep_characters(old: str, new: str, found: str) -> str:
    """`new`, with the file's own spelling of each word that it takes over from `old`."""
    before, after = _WORD.findall(old), _WORD.findall(new)
    if old == found or len(before) + len(after) > _COMPARED_MAX:
        return new
    offsets = [*_offsets(found), len(found)]
    starts, length = [], 0
    for word in before:
        starts.append(offsets[min(length, len(offsets) - 1)])
        length += len(_BLANKS.sub(" ", fold(word)))
    starts.append(len(found))
    pieces = []
    for tag, i, j, k, m in difflib.SequenceMatcher(None, before, after, False).get_opcodes():
        pieces.append(found[starts[i] : starts[j]] if tag == "equal" else "".join(after[k:m]))
    merged = "".join(pieces)
    return merged if _key(merged) == _key(new) else new


def _origins(old: list[str], new: list[str]) -> dict[int, int]:
    """For lines of `new`, the line of `old` that each is a copy or a changed form of."""
    origins: dict[int, int] = {}
    matcher = difflib.SequenceMatcher(None, [a.strip() for a in old], [b.strip() for b in new])
    for _, i, j, k, m in matcher.get_opcodes():
        origins.update(zip(range(k, m), range(i, j)))
    return origins


def _count_inside(lines: list[str], blank: str) -> int:
    return sum(line.strip(" \t").count(blank) for line in lines)


def rewrite(old: list[str], new: list[str], found: list[str], inside: bool) -> list[str] | None:
    """`new` in the style of the lines `found`, which `old` stands for. With `inside`, the first
    line starts after the indentation. None if the white space that is meant cannot be told."""
    known = _indent_pairs(old[inside:], found[inside:])
    if known is None:
        return None
    origins = _origins(old, new)
    lines = []
    for at, line in enumerate(new):
        origin = origins.get(at)
        if origin is not None and line == old[origin] and (not inside or (at > 0) == (origin > 0)):
            lines.append(found[origin])
            continue
        indent, body = _indent(line), line.lstrip(" \t")
        actual = indent if (inside and not at) or not line else _reindent(indent, known)
        if actual is None:
            return None
        if origin is not None:
            body = _keep_characters(old[origin].strip(" \t"), body, found[origin].strip(" \t"))
        lines.append(actual + body)
    # Where `old` has spaces for the tabs between columns, a new space could be either.
    hides_tabs = _count_inside(found, "\t") > _count_inside(old, "\t")
    return None if hides_tabs and _count_inside(lines, " ") > _count_inside(found, " ") else lines


def _rewrite_after(
    margin: str, old: list[str], new: list[str], found: list[str]
) -> list[str] | None:
    """`margin` is what the first line has before the match. If that is its indentation, `old` has
    left it out of that line alone, or of every line."""
    if margin and not margin.strip() and len(old) > 1:
        whole = [margin + found[0], *found[1:]]
        if all(_indent(b) == margin + _indent(a) for a, b in zip(old, whole) if a.strip()):
            written = rewrite(old, new, whole, inside=False)
            return written and [written[0].removeprefix(margin), *written[1:]]
    return rewrite(old, new, found, inside=bool(margin))


def replacements(lines: Lines, old: str, new: str, everywhere: bool) -> list[tuple[int, int, str]]:
    """The start and end in bytes of each place where `old` nearly matches, and its new text."""
    places = lines.find(old)
    if len(places) > 1 and not everywhere:
        raise Failure(
            f"'old' was not found exactly, and is ambiguous: it nearly matches {len(places)} "
            f"places, first at lines {places[0][0] + 1} and {places[1][0] + 1}. Include more of "
            f"the text around it, or set 'all'.{lines.describe_nearest(old)}"
        )
    wanted, starts = old.split("\n"), [0]
    for line in lines.lines:
        starts.append(starts[-1] + _size(line) + 1)
    changes: list[tuple[int, int, str]] = []
    for row, start, stop in places:
        last = row + len(wanted) - 1
        found = [line.removesuffix("\r") for line in lines.lines[row : last + 1]]
        span = starts[row] + _size(found[0][:start]), starts[last] + _size(found[-1][:stop])
        found[-1] = found[-1][:stop]
        margin, found[0] = found[0][:start], found[0][start:]
        written = _rewrite_after(margin, wanted, new.split("\n"), found)
        if written is None:
            return []
        if not changes or changes[-1][1] <= span[0]:
            changes.append((*span, "\n".join(written)))
    return changes


def _size(text: str) -> int:
    return len(text.encode("utf-8", "surrogateescape"))

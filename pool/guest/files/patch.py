"""Finds what a unified diff changes in a UTF-8 text. Line ends stay the text's own.

Wrong line numbers and counts are tolerated. A diff that is cut off, is for another file, or could
mean more than one thing is refused. Time and memory are linear in the text and the diff.
"""

from __future__ import annotations

import codecs
import io
import os

from ..common import daemon_link, folders
from . import edits

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator

    from .charsets import Splice

_NO_FILE = "/dev/null"
_USUAL_CONTEXT = 3
_NUL_IN_HEADER = "The diff has a NUL character in its header"
_SEVERAL_FILES = "The diff changes more than one file; send one call for each"


def _range(header: bytes, sign: bytes) -> tuple[int, int] | None:
    """The first line and the count that follow `sign` in a hunk's header."""
    word = header[2:].partition(b"@@")[0].partition(sign)[2].partition(b" ")[0]
    start, _, count = word.partition(b",")
    numbers = start, count or b"1"
    if not all(number.isdigit() and len(number) < 20 for number in numbers):
        return None
    return int(numbers[0]), int(numbers[1])


class _Hunk:
    def __init__(self, number: int, header: bytes) -> None:
        self.number = number
        old, new = _range(header, b"-"), _range(header, b"+")
        # With no old lines, the number is of the line before.
        self.stated = max(old[0] - (old[1] > 0), 0) if old else None
        self.counts = (old[1], new[1]) if old and new else None
        self.lines: list[bytes] = []  # each with its " ", "-" or "+", unless it is empty
        self.old: list[bytes] = []
        self.new_count = 0
        self.unended = b""  # the signs of the lines that have no line end
        self.at = 0  # the line where it applies, from 0

    def add(self, line: bytes) -> None:
        self.lines.append(line)
        if line[:1] != b"+":
            self.old.append(line[1:].removesuffix(b"\r"))
        self.new_count += line[:1] != b"-"

    def missing(self) -> tuple[int, int]:
        """How many more old and new lines its header counts than it has."""
        old, new = self.counts or (len(self.old), self.new_count)
        return old - len(self.old), new - self.new_count

    def trim(self) -> None:
        """Drops blank lines after the hunk, which were taken for context."""
        while self.lines[-1:] in ([b""], [b" "]) and (
            self.missing()[0] < 0 if self.counts else not self.lines[-1]
        ):
            del self.lines[-1], self.old[-1]
            self.new_count -= 1

    def context(self) -> tuple[int, int]:
        """How many unchanged lines it starts and ends with."""
        changes = [at for at, line in enumerate(self.lines) if line[:1] not in b" "]
        return changes[0], len(self.lines) - 1 - changes[-1]

    def ends_early(self, after: int) -> bool:
        """Whether its context shows that the missing lines were meant. `after` lines follow it.

        A diff has equal context on both sides of a hunk, as far as the file has the lines.
        """
        old, new = self.missing()
        leading, trailing = self.context()
        widths = [leading]
        if self.at == self.stated == 0:
            widths.append(max(leading, _USUAL_CONTEXT))

        def has_room(lines: int) -> bool:
            return min(old, new) >= lines or old == after

        if trailing > max(
            leading, _USUAL_CONTEXT
        ):  # context this long can only lead to another change
            return has_room(widths[-1])
        return old > 0 and any(trailing < width and has_room(width - trailing) for width in widths)

    def trouble(self, words: str) -> str:
        return f"Hunk {self.number} of the diff {words}. Nothing was changed."


def _file_name(field: bytes) -> str:
    name = field.partition(b"\t")[0].strip()
    if name.startswith(b'"') and name.endswith(b'"'):  # git quotes as C does
        name = name[1:-1].decode("unicode_escape", "replace").encode("latin-1", "replace")
    if b"\0" in name:
        raise daemon_link.Failure(_NUL_IN_HEADER)
    return name.decode("utf-8", "replace")


def _is_name_of(name: str, path: str) -> bool:
    """A diff may have been made in any folder above the file. The outermost that has it counts."""
    folder = folders.WORKSPACE
    target = os.path.join(folder, path)
    for part in os.path.relpath(target, folder).split("/"):
        named = os.path.join(folder, name)
        if os.path.realpath(named) == os.path.realpath(target):
            return True
        if os.path.lexists(named):
            break
        folder = os.path.join(folder, part)
    return False


class Diff:
    def __init__(self, source: str) -> None:
        data = source.encode("utf-8", "surrogateescape")
        if "\0" in source.partition("@@")[0]:
            raise daemon_link.Failure(_NUL_IN_HEADER)
        lines = data.removesuffix(b"\n").split(b"\n")
        first = next((at for at, line in enumerate(lines) if line.startswith(b"@@")), None)
        if first is None:
            raise daemon_link.Failure(
                "The diff has no hunk; each starts with a line like '@@ -1,3 +1,4 @@'"
            )
        if lines[first].endswith(b"\r"):  # the diff's own line ends, not the file's
            lines = [line.removesuffix(b"\r") for line in lines]
        self._ends_in_a_line = not data.endswith(b"\n")
        self._header = lines[:first]
        self._hunks: list[_Hunk] = []
        self._parse(lines, first)
        self._spells_line_ends = any(line.endswith(b"\r") for line in lines[first:])
        self._old_name, self._new_name = self._field(b"--- "), self._field(b"+++ ")
        self.creates = self._old_name == _NO_FILE

    def _parse(self, lines: list[bytes], first: int) -> None:
        hunks = self._hunks
        for at, line in enumerate(lines[first:], first):
            if line.startswith(b"@@"):
                hunks.append(_Hunk(len(hunks) + 1, line))
            elif line.startswith(b"```"):
                continue
            elif line.startswith((b"diff ", b"Index: ")) or self._is_file_header(lines, at):
                raise daemon_link.Failure(_SEVERAL_FILES)
            elif line.startswith(b"\\") and hunks[-1].lines:
                hunks[-1].unended += hunks[-1].lines[-1][:1] or b" "
            elif line[:1] in b" -+":
                hunks[-1].add(line)
            else:
                raise daemon_link.Failure(
                    f"Line {at + 1} of the diff does not start with a space, '-' or '+'"
                )
        for hunk in hunks:
            hunk.trim()
            if not any(line.startswith((b"-", b"+")) for line in hunk.lines):
                raise daemon_link.Failure(
                    hunk.trouble("is incomplete: it adds and removes no line")
                )

    def _is_file_header(self, lines: list[bytes], at: int) -> bool:
        """A hunk's last two lines may look like one, and then its counts say so."""
        return (
            lines[at].startswith(b"--- ")
            and [line[:2] for line in lines[at + 1 : at + 3]] == [b"++", b"@@"]
            and self._hunks[-1].missing() != (1, 1)
        )

    def _field(self, start: bytes) -> str:
        found = [line[len(start) :] for line in self._header if line.startswith(start)]
        if len(found) > 1:
            raise daemon_link.Failure(_SEVERAL_FILES)
        return _file_name(found[0]) if found else ""

    def require_only(self, path: str) -> None:
        """Refuses a diff whose header asks for anything but a change to this file's text."""
        if self._new_name == _NO_FILE:
            raise daemon_link.Failure("The diff deletes the file; use delete_file for that")
        if self._field(b"rename to "):
            raise daemon_link.Failure(
                "The diff renames a file; use move_file, then send only the hunks"
            )
        of_git = self._field(b"diff --git ").rpartition(" b/")[2]
        names = [name for name in (self._old_name, self._new_name) if name not in ("", _NO_FILE)]
        names = names or list(filter(None, [of_git, self._field(b"Index: ")]))
        names = names or list(filter(None, [self._field(b"*** Update File: ")]))
        # As in a/f and b/f, or old/f and new/f, the first folder may stand for a version.
        tops = {name.partition("/")[0] for name in names if "/" in name}
        is_git = bool(tops) and tops <= {"a", "b"}
        is_versioned = is_git or len(tops) == 2
        matching = [
            _is_name_of(name, path) or (is_versioned and _is_name_of(name.partition("/")[2], path))
            for name in names
        ]
        # `diff f.orig f` has one name that is not the file's.
        if names and not (all(matching) if is_git else any(matching)):
            raise daemon_link.Failure(
                f"The diff's header names another file, '{names[matching.index(False)]}', not "
                f"'{path}'. Correct the header or the path. Nothing was changed."
            )
        if mode := self._field(b"new mode "):
            edits.notices.append(f"The file keeps its mode; use chmod to make it {mode[-3:]}.")

    def drop_mark(self) -> None:
        """For a file with a byte order mark, which diff shows as part of the first line."""
        for hunk in self._hunks:
            hunk.old[:1] = [line.removeprefix(codecs.BOM_UTF8) for line in hunk.old[:1]]
            for at, line in enumerate(hunk.lines):
                if line.startswith(codecs.BOM_UTF8, 1) and not hunk.stated:
                    hunk.lines[at] = line[:1] + line[1:].removeprefix(codecs.BOM_UTF8)
                    if line.startswith(b"-"):
                        edits.notices.append("The file keeps its byte order mark.")

    def apply(self, text: bytes) -> tuple[list[Splice], int]:
        """Returns the changes, and how many hunks there were."""
        lines = _Lines(text)
        _locate(self._hunks, lines)
        for hunk in self._hunks:
            self._require_complete(hunk, lines.count)
        hunks = sorted(self._hunks, key=lambda hunk: (hunk.at, bool(hunk.old)))
        for before, hunk in zip(hunks, hunks[1:]):
            if hunk.at < before.at + len(before.old):
                raise daemon_link.Failure(
                    hunk.trouble(f"overlaps hunk {before.number}; join the two")
                )

        splices = _joined(change for hunk in hunks for change in self._changes(hunk, lines))
        if splices[-1][1] == len(text):
            splices[-1] = _at_the_end(splices[-1], hunks[-1], lines)
        if self._spells_line_ends and text:
            added = b"".join(new for _, _, new in splices)
            if b"\n" in added and (given := edits.line_end(added)) != lines.usual_end:
                ends = edits.other_ends(given, lines.usual_end)
                edits.notices.append(f"The added lines keep their {ends}")
        return splices, len(hunks)

    def _require_complete(self, hunk: _Hunk, line_count: int) -> None:
        """Tells a hunk that was cut off from one that is only miscounted."""
        old, new = hunk.missing()
        sign = hunk.lines[-1][:1]
        is_last = hunk is self._hunks[-1]
        after = line_count - hunk.at - len(hunk.old)
        # A cut leaves both counts short, and by no more old lines than the file has left.
        may_be_cut = 0 <= old <= after and new >= 0 and old + new > 0
        lacks_added_lines = new > max(old, 0)
        if may_be_cut and is_last and hunk.ends_early(after):
            is_cut = True
        elif sign == b"-":
            is_cut = may_be_cut or lacks_added_lines
        elif sign == b"+":
            is_cut = may_be_cut and (old != new or (is_last and self._ends_in_a_line))
            is_cut = is_cut or (is_last and lacks_added_lines)
        else:  # a later change would have been followed by as much context as the hunk opens with
            has_room = min(old, new) >= hunk.context()[0] or old == after
            is_cut = may_be_cut and is_last and old != new and has_room
        counts = f"{old + len(hunk.old)} old and {new + hunk.new_count} new lines"
        found = f"has {len(hunk.old)} and {hunk.new_count}"
        if is_cut:
            words = f"is incomplete: its header counts {counts}, and it {found}"
            raise daemon_link.Failure(
                hunk.trouble(f"{words}. Send all of it, or correct the counts")
            )
        if may_be_cut and is_last:
            edits.notices.append(
                f"The last hunk's header counts {counts}, but it {found}. It was applied "
                "as it is; check that the diff was not cut off."
            )

    def _changes(self, hunk: _Hunk, lines: _Lines) -> Iterator[Splice]:
        at = hunk.at
        for line in hunk.lines:
            start = lines.starts[at]
            if line[:1] != b"+":
                at += 1
                if line[:1] == b"-":
                    yield start, lines.starts[at], b""
            elif self._spells_line_ends:
                yield start, start, line[1:] + b"\n"
            else:  # it ends as the line before it does, within the hunk
                end = lines.end(max(at - 1, hunk.at)) if hunk.old else lines.usual_end
                yield start, start, line[1:] + end


class _Lines:
    """A text's lines, without an object for each."""

    def __init__(self, text: bytes) -> None:
        from array import array
        from itertools import accumulate

        self.text = text
        self.starts = array("I", accumulate(map(len, io.BytesIO(text)), initial=0))
        self.count = len(self.starts) - 1
        self.usual_end = b"\r\n" if edits.line_end(text) == b"\r\n" else b"\n"

    def end(self, at: int) -> bytes:
        for end in b"\r\n", b"\n":
            if self.text.endswith(end, self.starts[at], self.starts[at + 1]):
                return end
        return self.usual_end

    def fit(self, hunk: _Hunk, at: int) -> bool:
        if not 0 <= at <= self.count - len(hunk.old):
            return False
        start, end = self.starts[at], self.starts[at + len(hunk.old)]
        longest = sum(len(line) + 2 for line in hunk.old)  # so that a huge line is not copied
        return end - start <= longest and list(_bare_lines(self.text[start:end])) == hunk.old


def _bare_lines(text: bytes) -> Iterator[bytes]:
    return (line.removesuffix(b"\n").removesuffix(b"\r") for line in io.BytesIO(text))


def _search(hunks: list[_Hunk], lines: _Lines) -> list[tuple[int, int]]:
    """How many places each hunk fits, and one of them: Aho-Corasick, with lines for letters."""
    children: list[dict[bytes, int]] = [{}]
    leaves = []
    for hunk in hunks:
        node = 0
        for line in hunk.old:
            node = children[node].setdefault(line, len(children))
            if node == len(children):
                children.append({})
        leaves.append(node)
    suffix = [0] * len(children)

    def step(node: int, line: bytes) -> int:
        while node and line not in children[node]:
            node = suffix[node]
        return children[node].get(line, 0)

    by_depth = list(children[0].values())
    for node in by_depth:
        for line, child in children[node].items():
            suffix[child] = step(suffix[node], line)
            by_depth.append(child)

    hits, ends = [0] * len(children), [0] * len(children)
    hits[0] = 1  # a hunk with no old lines also fits before the first line
    node = 0
    for end, line in enumerate(_bare_lines(lines.text), 1):
        node = step(node, line)
        hits[node] += 1
        ends[node] = end
    for node in reversed(by_depth):
        hits[suffix[node]] += hits[node]
        ends[suffix[node]] = max(ends[suffix[node]], ends[node])
    return [(hits[leaf], ends[leaf] - len(hunk.old)) for hunk, leaf in zip(hunks, leaves)]


def _locate(hunks: list[_Hunk], lines: _Lines) -> None:
    """A hunk applies at its own line, or else at the one place where it fits."""
    lost = []
    for hunk in hunks:
        if hunk.unended and lines.fit(hunk, lines.count - len(hunk.old)):
            hunk.at = lines.count - len(hunk.old)
        elif hunk.stated is not None and lines.fit(hunk, hunk.stated):
            hunk.at = hunk.stated
        else:
            lost.append(hunk)
    for hunk, (places, at) in zip(lost, _search(lost, lines) if lost else ()):
        if not places:
            raise edits.NotFound(hunk.trouble("does not match the file; read the file again"))
        if places > 1:
            words = f"is ambiguous: it fits {places} places, none at its line. Add context lines"
            raise daemon_link.Failure(hunk.trouble(words))
        hunk.at = at
    _require_one_reading(hunks, lines)
    _require_one_reading(reversed(hunks), lines)


def _require_one_reading(hunks: Iterable[_Hunk], lines: _Lines) -> None:
    """Where one hunk's number is off, its neighbour's may be off by as much, and fit by chance."""
    drift = 0
    for hunk in hunks:
        if hunk.stated is None:
            continue
        if hunk.at != hunk.stated:
            drift = hunk.at - hunk.stated
        elif drift and not hunk.unended and lines.fit(hunk, hunk.at + drift):
            words = (
                f"is ambiguous: it fits at lines {hunk.at + 1} and {hunk.at + drift + 1}, and "
                "another hunk's line number is wrong. Correct the numbers, or add context lines"
            )
            raise daemon_link.Failure(hunk.trouble(words))


def _joined(changes: Iterable[Splice]) -> list[Splice]:
    """Makes one splice of those that touch."""
    runs: list[list[Splice]] = []
    for change in changes:
        if not runs or runs[-1][-1][1] != change[0]:
            runs.append([])
        runs[-1].append(change)
    return [(run[0][0], run[-1][1], b"".join(new for _, _, new in run)) for run in runs]


def _at_the_end(splice: Splice, hunk: _Hunk, lines: _Lines) -> Splice:
    """The last line has a line end if it had one, unless the hunk says otherwise."""
    start, end, new = splice
    text = lines.text
    was_ended = text.endswith(b"\n") or not text
    if start == end and not was_ended:
        new = lines.usual_end + new
    if hunk.unended == b"-" if hunk.unended else was_ended:
        return start, end, new
    if new:
        return start, end, new.removesuffix(b"\n").removesuffix(b"\r")
    return start - text.endswith(b"\n", 0, start) - text.endswith(b"\r\n", 0, start), end, new


class BlockDiff(Diff):
    """A "*** Begin Patch" block. Its hunks get their line numbers once the text is known."""

    def __init__(self, source: str) -> None:
        from .patch_block import Block

        self._block = Block(source)
        self.creates = self._block.creates

    def require_only(self, path: str) -> None:
        if "\0" in self._block.name or not _is_name_of(self._block.name, path):
            raise daemon_link.Failure(
                f"The patch is for another file, '{self._block.name}', and not for '{path}'. "
                "Nothing was changed."
            )

    def drop_mark(self) -> None:
        """A block is written from what read_file shows, which has no mark."""

    def apply(self, text: bytes) -> tuple[list[Splice], int]:
        diff = self._block.as_diff(text)
        return Diff(diff).apply(text) if diff else ([], 1)


def parse(source: str) -> Diff:
    head = ("\n" + source).partition("\n@@")[0].split("\n")
    is_block = any(line.strip() == "*** Begin Patch" for line in head)
    return BlockDiff(source) if is_block else Diff(source)

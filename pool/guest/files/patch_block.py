"""Turns a "*** Begin Patch" block into a unified diff for one file.

A block has no line numbers. Its hunks come in order, and one may follow "@@" lines that quote the
lines, such as a function's first, after which it applies.
"""

from __future__ import annotations

import re

from ..common.daemon_link import Failure
from . import edits, near_match

_UNCHANGED = " Nothing was changed."


class _Hunk:
    def __init__(self) -> None:
        self.anchors: list[str] = []
        self.lines: list[str] = []  # each with its " ", "-" or "+"
        self.at_end = False

    def side(self, sign: str) -> list[str]:
        return [line[1:] for line in self.lines if line[0] in (" ", sign)]


def _body(source: str) -> list[str]:
    lines = [line.removesuffix("\r") for line in source.split("\n")]
    marks = [line.rstrip() for line in lines]
    if "*** End Patch" not in marks:
        raise Failure(f"The patch is incomplete: it has no '*** End Patch' line.{_UNCHANGED}")
    start = next(at for at, line in enumerate(marks) if line.lstrip() == "*** Begin Patch")
    files = ("*** Update File:", "*** Add File:", "*** Delete File:")
    if sum(line.startswith(files) for line in lines) > 1:
        raise Failure(f"The patch changes more than one file; send one call for each.{_UNCHANGED}")
    return lines[start + 1 : marks.index("*** End Patch")]


class Block:
    def __init__(self, source: str) -> None:
        header, *lines = _body(source) or [""]
        action, _, name = header.partition(":")
        self.name, self.creates = name.strip(), action == "*** Add File"
        if action == "*** Delete File":
            raise Failure("The patch deletes the file; use delete_file for that")
        if not (self.creates or action == "*** Update File"):
            raise Failure(
                "The patch must start with '*** Update File: PATH' or '*** Add File: PATH'"
            )
        self._hunks = [_Hunk()]
        for line in lines:
            self._add(line)
        for hunk in self._hunks:
            if not (self.creates or any(line[0] != " " for line in hunk.lines)):
                hunk.anchors += hunk.side(" ")
                hunk.lines = []
        if not (self.creates or self._hunks[-1].lines):
            raise Failure(f"The patch is incomplete: its last hunk changes no line.{_UNCHANGED}")

    def _add(self, line: str) -> None:
        if line.startswith("*** Move to:"):
            raise Failure("The patch renames a file; use move_file, then send only the hunks")
        if line.startswith("@@"):
            if self._hunks[-1].lines:
                self._hunks.append(_Hunk())
            anchor = line[2:].rpartition("@@")[2] if line.startswith("@@ -") else line[2:]
            self._hunks[-1].anchors += filter(None, [anchor.removesuffix("@@").strip()])
        elif line.rstrip() == "*** End of File":
            self._hunks[-1].at_end = True
        elif self.creates and line[:1] not in "+":
            raise Failure(f"Each line of a new file must start with '+', unlike {line[:80]!r}")
        elif line[:1] in " -+":
            self._hunks[-1].lines.append(line or ("+" if self.creates else " "))
        else:
            raise Failure(f"The patch's line {line[:80]!r} does not start with a space, '-' or '+'")

    def as_diff(self, text: bytes) -> str:
        """Hunks with the right numbers and the file's own lines. Empty for an empty new file."""
        file = near_match.Lines(text)
        lines = [line.removesuffix("\r") for line in file.lines]
        if not lines[-1]:
            lines.pop()
        diff: list[str] = []
        row = 0
        for number, hunk in enumerate(self._hunks, 1):
            end = len(lines)
            for anchor in filter(str.strip, hunk.anchors):
                at = _find_anchor(number, anchor, lines, row)
                if at < row:  # an earlier hunk may have been in the same function
                    end = _block_end(lines, at)
                    if end < row or (hunk.lines and not hunk.side("-")):
                        raise _no_match(number, file, [anchor])
                row = max(at, row)
            if not hunk.lines:
                continue
            old, new = hunk.side("-"), hunk.side("+")
            row = _locate(number, hunk, file, lines, row)
            if row > end:
                raise _no_match(number, file, old)
            found = lines[row : row + len(old)]
            written = new if found == old else near_match.rewrite(old, new, found, inside=False)
            if written is None:
                raise _no_match(number, file, old)
            diff.append(f"@@ -{row + bool(old)},{len(old)} +{row + 1},{len(new)} @@")
            before, after = iter(found), iter(written)
            for line in hunk.lines:
                kept = next(before) if line[0] != "+" else ""
                added = next(after) if line[0] != "-" else ""
                diff.append(line[0] + (added if line[0] == "+" else kept))
            row += len(old)
        return "".join(line + "\n" for line in diff)


def _find_anchor(number: int, anchor: str, lines: list[str], start: int) -> int:
    """The next line that is the anchor or starts with its whole words, or else the last before."""
    pattern = re.compile(re.escape(anchor.strip()) + r"(?!(?<=\w)\w)")
    for rows in range(start, len(lines)), range(start - 1, -1, -1):
        for fits in pattern.fullmatch, pattern.match:
            for row in rows:
                if fits(lines[row].strip()):
                    return row
    raise edits.NotFound(f"Hunk {number} follows {anchor!r}, which the file lacks.{_UNCHANGED}")


def _block_end(lines: list[str], first: int) -> int:
    """The next line that has a word, and is indented no further than the line `first`."""
    depth = len(lines[first]) - len(lines[first].lstrip())
    outer = re.compile(rf"\s{{0,{depth}}}\w")
    return next(
        (row for row in range(first + 1, len(lines)) if outer.match(lines[row])), len(lines)
    )


def _no_match(number: int, file: near_match.Lines, old: list[str]) -> Failure:
    nearest = file.describe_nearest("\n".join(old))
    return edits.NotFound(
        f"Hunk {number} does not match the file, or is out of order.{_UNCHANGED}{nearest}"
    )


def _locate(number: int, hunk: _Hunk, file: near_match.Lines, lines: list[str], start: int) -> int:
    old = hunk.side("-")
    if not old:
        return min(start + 1, len(lines)) if hunk.anchors and not hunk.at_end else len(lines)
    last = len(lines) - len(old)
    rows = range(max(last, start) if hunk.at_end else start, last + 1)
    for have, wanted in (lines, old), (file.keys, near_match.Lines("\n".join(old).encode()).keys):
        fits = [at for at in rows if have[at] == wanted[0] and have[at : at + len(old)] == wanted]
        if len(fits) > 1 and not hunk.anchors:
            raise Failure(
                f"Hunk {number} of the patch is ambiguous: it fits at lines {fits[0] + 1} and "
                f"{fits[1] + 1}. Add context lines, or '@@ ' and a line above it.{_UNCHANGED}"
            )
        if fits:
            return fits[0]
    raise _no_match(number, file, old)

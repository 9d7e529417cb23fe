"""Applies a unified diff to a text. Line ends stay the text's own."""

from __future__ import annotations

from .edits import line_end
from .link import Failure


class _Hunk:
    def __init__(self, header: str) -> None:
        start, _, count = header.partition("-")[2].partition(" ")[0].partition(",")
        # With no old lines, the number is of the line before.
        self.start = max(int(start) - (count != "0"), 0) if start.isdecimal() else None
        self.count = int(count) if count.isdecimal() else None
        self.lines: list[str] = []  # each with its " ", "-" or "+"
        self.unended = ""  # the signs of the lines that have no line end

    def old(self) -> list[str]:
        return [line[1:] for line in self.lines if line[0] != "+"]

    def trim(self) -> None:
        """Drops blank lines after the hunk, which were taken for context."""
        while self.lines[-1:] == [" "] and len(self.old()) > (self.count or 0):
            self.lines.pop()


def _parse(diff: str) -> list[_Hunk]:
    lines = [line.removesuffix("\r") for line in diff.removesuffix("\n").split("\n")]
    hunks: list[_Hunk] = []
    for at, line in enumerate(lines):
        ahead = [other[:2] for other in lines[at + 1 : at + 3]]
        if line.startswith("@@"):
            hunks.append(_Hunk(line))
        elif not hunks or line.startswith("```"):
            continue
        elif line.startswith("diff ") or (line.startswith("--- ") and ahead == ["++", "@@"]):
            raise Failure("The diff changes more than one file; send one call for each")
        elif line.startswith("\\") and hunks[-1].lines:
            hunks[-1].unended += hunks[-1].lines[-1][0]
        elif line[:1] in " -+":
            hunks[-1].lines.append(line or " ")
        else:
            raise Failure(f"Line {at + 1} of the diff does not start with a space, '-' or '+'")
    if not hunks:
        raise Failure("The diff has no hunk; each starts with a line like '@@ -1,3 +1,4 @@'")
    return hunks


def _locate(bare: list[str], hunk: _Hunk, number: int, earliest: int, drift: int) -> int:
    old = hunk.old()
    for stated in () if hunk.start is None else (hunk.start + drift, hunk.start):
        if earliest <= stated <= len(bare) and bare[stated : stated + len(old)] == old:
            return stated
    found = [
        at
        for at in range(earliest, len(bare) - len(old) + 1)
        if not old or (bare[at] == old[0] and bare[at : at + len(old)] == old)
    ]
    if len(found) == 1:
        return found[0]
    trouble = f"fits {len(found)} places, none at its line" if found else "does not match the file"
    raise Failure(f"Hunk {number} of the diff {trouble}; read the file again. Nothing was changed.")


def apply(text: str, diff: str) -> tuple[str, int]:
    """Returns the new text, and how many hunks there were."""
    end = line_end(text)
    ended = text.endswith("\n") or not text
    lines = [line + "\n" for line in (text if ended else text + end).split("\n")[:-1]]
    bare = [line[:-1].removesuffix("\r") for line in lines]

    result: list[str] = []
    done = drift = 0
    hunks = _parse(diff)
    for number, hunk in enumerate(hunks, 1):
        hunk.trim()
        at = _locate(bare, hunk, number, done, drift)
        drift = 0 if hunk.start is None else at - hunk.start
        result += lines[done:at]
        for line in hunk.lines:
            if line[0] != "-":
                result.append(line[1:] + end if line[0] == "+" else lines[at])
            at += line[0] != "+"
        done = at
        if hunk.unended and done == len(lines):
            ended = hunk.unended == "-"

    patched = "".join(result + lines[done:])
    return patched if ended else patched.removesuffix("\n").removesuffix("\r"), len(hunks)

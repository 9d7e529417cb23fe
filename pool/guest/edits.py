"""Changes to a text: a literal replacement, or a unified diff. Line ends stay the text's own."""

from __future__ import annotations

from .link import Failure


def _line_end(text: str) -> str:
    return "\r\n" if 2 * text.count("\r\n") > text.count("\n") else "\n"


def replace(text: str, old: str, new: str, everywhere: bool) -> tuple[str, int]:
    """Returns the new text, and how many places changed."""
    import re

    # Agents write \n, whatever the file has.
    pieces = [old] if "\r" in old else old.split("\n")
    literal = re.compile(r"(?:\r\n|(?<!\r)\n)".join(map(re.escape, pieces)))
    first = literal.search(text)
    if first is None:
        near = " ".join(old.split()) in " ".join(text.split())
        hint = "it is there with other white space" if near else "read the file again"
        raise Failure(f"'old' was not found; it must match exactly, and {hint}")
    second = literal.search(text, first.start() + 1)
    if second and not everywhere:
        lines = [text.count("\n", 0, match.start()) + 1 for match in (first, second)]
        raise Failure(
            f"'old' is ambiguous: it matches {max(len(literal.findall(text)), 2)} places, first at "
            f"lines {lines[0]} and {lines[1]}. Include more of the text around it, or set 'all'."
        )
    usual = _line_end(text)

    def replacement(match: re.Match[str]) -> str:
        end = _line_end(match[0]) if "\n" in old else usual
        # An edit that spells out \r is about the line ends themselves.
        return new if "\r" in old + new else new.replace("\n", end)

    return literal.subn(replacement, text)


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


def patch(text: str, diff: str) -> tuple[str, int]:
    """Returns the new text, and how many hunks there were."""
    end = _line_end(text)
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

"""Replaces literal text. Line ends stay the text's own."""

from __future__ import annotations

from .link import Failure


def line_end(text: str) -> str:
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
    usual = line_end(text)

    def replacement(match: re.Match[str]) -> str:
        end = line_end(match[0]) if "\n" in old else usual
        # An edit that spells out \r is about the line ends themselves.
        return new if "\r" in old + new else new.replace("\n", end)

    return literal.subn(replacement, text)

"""Writes Markdown. Text that it is given stays text: only its own marks are markup."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager

_INDENTS_MAX = 12
_CONTROLS = re.compile("[\0-\x08\x0e-\x1f\x7f-\x84\x86-\x9f\xad]")
# An underscore inside a word is not emphasis, and a < before a space starts nothing.
_SPECIAL = re.compile(r"[\\`*\[\]]|<(?! )|&(?=#?\w+;)|^~|~(?=~)|(?<![^\W_])_|_(?![^\W_])")
_BLOCK_START = re.compile(r"^(?:\d{1,9}(?=[.)](?: |$))|(?=[>|]|(?:#+|\+|[-=][-=|:]*)(?: |$)))")


class Full(Exception):
    """The budget is spent."""


class Budget:
    """Characters left to write. Indents and link targets can make far more than the page had."""

    def __init__(self, room: int) -> None:
        self.room = room

    def spend(self, amount: int) -> None:
        self.room -= amount
        if self.room < 0:
            raise Full


def one_line(text: str) -> str:
    return " ".join(_CONTROLS.sub("", text).split())


def escape(text: str) -> str:
    return _SPECIAL.sub(r"\\\g<0>", text)


def _fence(code: str, least: int) -> str:
    return "`" * max(least, max((len(m[0]) for m in re.finditer("`+", code)), default=0) + 1)


class Writer:
    """Breaks, spaces and opening marks wait for text, so that an empty element leaves nothing."""

    def __init__(self, budget: Budget) -> None:
        self.budget = budget
        self.flat = False  # all goes on one line, as in a heading or a table's cell
        self._out: list[str] = []
        self._breaks = 1  # line ends to write before the next text
        self._space = False
        self._indents: list[str] = []  # what starts the next line
        self._hanging: list[str] = []  # and the lines after it
        self._shared = 0  # how many indents the last line has in common with the next
        self._marks: list[tuple[str, str]] = []
        self._opened = 0  # how many of the marks are open on this line

    def result(self) -> str:
        return "".join(self._out)

    def _put(self, text: str) -> None:
        self.budget.spend(len(text) + 2)  # millions of tiny pieces take time too
        if text:
            self._out.append(text)

    def _close_marks(self, kept: int) -> None:
        while self._opened > kept:
            self._opened -= 1
            self._put(self._marks[self._opened][1])

    def _start_line(self) -> None:
        if self._out:
            blank = "".join(self._hanging[: self._shared]).rstrip()
            self._put(f"\n{blank}\n" if self._breaks > 1 else "\n")
        self._put("".join(self._indents))
        self._indents = self._hanging.copy()
        self._shared = len(self._hanging)
        self._breaks = 0

    def end_line(self, breaks: int) -> None:
        if self.flat:
            self._space = True
        else:
            self._close_marks(0)
            self._breaks = max(self._breaks, breaks)

    def line_break(self) -> None:
        self.end_line(min(self._breaks + 1, 2))

    def line(self, markdown: str) -> None:
        self.end_line(1)
        self._start_line()
        self._put(markdown)
        self._breaks = 1

    def inline(self, markdown: str) -> None:
        markdown = "".join(mark[0] for mark in self._marks[self._opened :]) + markdown
        if self._breaks:
            self._start_line()
        elif self._space or self._out[-1][-1] + markdown[0] in ("``", "![", "~~"):
            self._put(" ")  # or the two would join up as other markup
        self._put(markdown)
        self._opened = len(self._marks)
        self._space = False

    def text(self, text: str) -> None:
        self._space |= text[:1].isspace()
        if words := escape(one_line(text)):
            starts_line = self._breaks and not self._marks and not self.flat
            self.inline(_BLOCK_START.sub(r"\g<0>\\", words) if starts_line else words)
            self._space = text[-1].isspace()

    def code(self, code: str) -> None:
        words = one_line(code)
        # Nothing can be escaped in code, and these would end a cell or the text of a link.
        if not words or (self.flat and "|" in words) or (self.has_mark("[") and "]" in words):
            self.text(code)
            return
        fence, pad = _fence(words, 1), " " * ("`" in words)
        self._space |= code[0].isspace()
        self.inline(fence + pad + words + pad + fence)
        self._space = code[-1].isspace()

    def code_block(self, code: str, language: str) -> None:
        code = _CONTROLS.sub("", code).rstrip()
        self.end_line(2)
        if self.flat:
            self.code(code)
        elif code:
            fence = _fence(code, 3)
            self.line(fence + language)
            for line in code.lstrip("\n").splitlines():
                self.line(line)
            self.line(fence)
        self.end_line(2)

    def has_mark(self, opening: str) -> bool:
        return any(mark[0] == opening for mark in self._marks)

    @contextmanager
    def marked(self, opening: str, closing: str) -> Iterator[None]:
        """Puts marks around the text of each line, unless it is inside such marks already."""
        kept = len(self._marks)
        if not self.has_mark(opening):
            self._marks.append((opening, closing))
        yield
        self._close_marks(kept)
        del self._marks[kept:]

    @contextmanager
    def flattened(self) -> Iterator[None]:
        was, self.flat = self.flat, True
        yield
        self.flat = was

    @contextmanager
    def indented(self, first: str, others: str, breaks: int) -> Iterator[None]:
        """A block whose lines start with these, set off by so many line ends."""
        self.end_line(breaks)
        kept = len(self._hanging)
        if kept < _INDENTS_MAX and not self.flat:
            self._indents.append(first)
            self._hanging.append(others)
        yield
        self.end_line(breaks)
        del self._indents[kept:], self._hanging[kept:]
        self._shared = min(self._shared, kept)

"""Matches paths against globs: `*`, `?`, `**`, classes, escapes and braces. It reads no files.

Globs are compiled to the steps of a nondeterministic automaton, and a State is the set of steps
that the text so far can have reached. Braces are never expanded and nothing backtracks, so the time
is at most the length of the globs times that of the path. A walk keeps each folder's State, feeds
it one name at a time, and can skip a folder below which nothing matches.
"""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator
    from typing import Any

    State = frozenset[int]

# A step is a kind and a value. Unless it jumps, the next step follows it.
_CHARACTER = 0
_CLASS = 1  # whether it is negated, and its ranges as pairs of characters
_STAR = 2
_GLOBSTAR = 3  # `**`, which goes on to the _FOLDERS or the _STAR that come next
_FOLDERS = 4  # a star that also matches slashes
_JUMP = 5  # the steps to go on from
_END = 6  # the glob's number
_SLASH = (_CHARACTER, "/")

# `**` spans folders only before a slash or the end, and braces may stand between the two.
_ANY_STEP, _SLASH_OR_END, _SKIP_SLASH = range(3)

_SEQUENCES_MAX = 50_000  # characters, in all the values of a glob's sequences
_CACHE_MAX = 200_000  # steps, in all the remembered states

_NAMED_CLASSES = {
    "alnum": "09AZaz",
    "alpha": "AZaz",
    "blank": "\t\t  ",
    "cntrl": "\0\x1f\x7f\x7f",
    "digit": "09",
    "graph": "!~",
    "lower": "az",
    "print": " ~",
    "punct": "!/:@[`{~",
    "space": "\t\r  ",
    "upper": "AZ",
    "xdigit": "09AFaf",
}


def _class_member(glob: str, at: int) -> tuple[str, int]:
    at += glob[at] == "\\"
    return glob[at : at + 1], at + 1


def _class(glob: str, start: int) -> tuple[tuple[bool, str], int] | None:
    """The class that opens at `start` and where it ends, if it is closed."""
    negated = glob.startswith(("!", "^"), start + 1)
    at = first = start + 1 + negated
    ranges = ""
    last = glob.rfind("]")
    while at <= last:
        if glob[at] == "]" and at > first:
            return (negated, ranges), at + 1
        name = glob[at + 2 : at + 10].partition(":]")[0]
        if name in _NAMED_CLASSES and glob.startswith(f"[:{name}:]", at):
            ranges += _NAMED_CLASSES[name]
            at += len(name) + 4
            continue
        low, at = _class_member(glob, at)
        high = low
        if glob.startswith("-", at) and glob[at + 1 : at + 2] not in ("", "]"):
            high, at = _class_member(glob, at + 1)
        ranges += low + high
    return None


def _in_class(character: str, negated: bool, ranges: str) -> bool:
    return negated != any(low <= character <= high for low, high in zip(ranges[::2], ranges[1::2]))


def _tokens(glob: str, git: bool) -> Iterator[tuple[str, list[tuple[int, Any]]]]:
    """Each part of a glob, as its text and its steps. Braces are characters still."""
    at = 0
    while at < len(glob):
        character, end = glob[at], at + 1
        steps: list[tuple[int, Any]] = [(_CHARACTER, character)]
        if character == "*":
            while glob.startswith("*", end):
                end += 1
            steps = [(_STAR, None)]
            if end - at == 2 or (git and end - at > 2):
                steps[:0] = (_GLOBSTAR, None), (_FOLDERS, None)
        elif character == "?":
            steps = [(_CLASS, (True, ""))]
        elif character == "\\" and end < len(glob):
            steps, end = [(_CHARACTER, glob[end])], end + 1
        elif character == "[" and (found := _class(glob, at)):
            if git or "/" not in glob[at : found[1]]:
                steps, end = [(_CLASS, found[0])], found[1]
        elif character in "[\\" and git:  # git lets a malformed glob match nothing
            steps, end = [(_JUMP, [])], len(glob)
        yield glob[at:end], steps
        at = end


def _sequence(text: str) -> Iterator[str]:
    """The values of `1..9`, `01..20..2` or `a..f`, and none for any other text."""
    parts = text.split("..")
    numbers = [part.isascii() and part.removeprefix("-").isdigit() for part in parts]
    if len(parts) not in (2, 3) or not all(numbers[2:]):
        return
    ends = parts[:2]
    letters = all(len(end) == 1 and end.isascii() and end.isalpha() for end in ends)
    if not letters and not all(numbers):
        return
    first, last = (ord(end) if letters else int(end) for end in ends)
    stride = max(abs(int(parts[2])), 1) if parts[2:] else 1
    padded = any(end.lstrip("-").startswith("0") and end != "0" for end in ends)
    width = max(map(len, ends)) if padded else 0
    for value in range(first, last + 1, stride) or range(first, last - 1, -stride):
        yield chr(value) if letters else str(value).zfill(width)


def _brace_pairs(texts: list[str]) -> dict[int, int]:
    """For each token that opens braces, the one that closes them."""
    pairs, opened = {}, []
    for index, text in enumerate(texts):
        if text == "{":
            opened.append(index)
        elif text == "}" and opened:
            pairs[opened.pop()] = index
    return pairs


class Globs:
    """Any number of globs, matched at once. Add them all before calling start()."""

    def __init__(self) -> None:
        self._steps: list[tuple[int, Any]] = []
        self._count = 0
        self._for_paths: list[int] = []  # the first step of each glob
        self._for_names: list[int] = []
        self._moves: dict[tuple[State, str], State] = {}
        self._states: dict[State, State] = {}  # equal states are one object, which is quick to find
        self._cached = 0

    def add(self, glob: str, anchored: bool, git: bool = False) -> None:
        """An anchored glob is for the whole path, and another for its last name.

        The syntax is that of bash with globstar and dotglob, and classes, braces and escapes also
        match their own text. With `git` it is that of .gitignore, without that or braces.
        Raises ValueError if its sequences are too long.
        """
        (self._for_paths if anchored else self._for_names).append(len(self._steps))
        tokens = list(_tokens(glob, git))
        if git:
            self._steps += [step for _, steps in tokens for step in steps]
        else:
            self._compile(tokens)
        self._steps.append((_END, self._count))
        self._count += 1

    def _compile(self, tokens: list[tuple[str, list[tuple[int, Any]]]]) -> None:
        texts = [text for text, _ in tokens]
        pairs = _brace_pairs(texts)
        groups: list[tuple[int, list[int], list[int]]] = []  # the open braces, innermost last
        expanded = 0
        for index, (text, steps) in enumerate(tokens):
            if index in pairs:
                starts, after = self._open_choice()
                whole = "".join(texts[index : pairs[index] + 1])
                if not groups:
                    self._add_text_choice(whole, starts, after)
                for value in _sequence(whole[1:-1]):
                    if (expanded := expanded + len(value)) > _SEQUENCES_MAX:
                        raise ValueError("its sequences have too many values")
                    self._add_text_choice(value, starts, after)
                groups.append((index, starts, after))
            elif groups and text == ",":
                self._steps.append((_JUMP, groups[-1][2]))
                groups[-1][1].append(len(self._steps))
            elif groups and text == "}":
                groups.pop()[2].append(len(self._steps))
            elif len(text) > 1 and text[0] != "*":
                starts, after = self._open_choice()
                self._add_text_choice(text, starts, after)
                self._steps += steps
                after.append(len(self._steps))
            else:
                self._steps += steps

    def _open_choice(self) -> tuple[list[int], list[int]]:
        """Two lists for the caller to fill: where the alternatives start, and where they rejoin."""
        starts = [len(self._steps) + 1]
        self._steps.append((_JUMP, starts))
        return starts, []

    def _add_text_choice(self, text: str, starts: list[int], after: list[int]) -> None:
        """Makes the current alternative match just this text, and starts another."""
        self._steps += [(_CHARACTER, character) for character in text]
        self._steps.append((_JUMP, after))
        starts.append(len(self._steps))

    def _reach(self, indexes: Iterable[int], starts_name: bool) -> State:
        """The steps that follow from these before another character is read."""
        reached, seen = set(), set()
        pending = [(index, _ANY_STEP) for index in indexes]
        while pending:
            index, wanted = item = pending.pop()
            if item in seen:
                continue
            seen.add(item)
            kind, value = step = self._steps[index]
            if kind == _JUMP:
                pending += [(target, wanted) for target in value]
            elif wanted == _SKIP_SLASH:
                if step == _SLASH:
                    pending.append((index + 1, _ANY_STEP))
            elif wanted == _SLASH_OR_END:
                if step == _SLASH or kind == _END:
                    reached.add(index)
            elif kind == _GLOBSTAR:
                pending.append((index + 2, _ANY_STEP))
                if starts_name:
                    pending += (index + 1, _ANY_STEP), (index + 3, _SKIP_SLASH)
            else:
                reached.add(index)
                if kind == _STAR:
                    pending.append((index + 1, _ANY_STEP))
                elif kind == _FOLDERS:
                    pending.append((index + 2, _SLASH_OR_END))
        return frozenset(reached)

    def _move(self, state: State, character: str) -> State:
        slash = character == "/"
        following = list(self._for_names) if slash else []
        for index in state:
            kind, value = self._steps[index]
            if kind == _CHARACTER:
                if value == character:
                    following.append(index + 1)
            elif kind == _FOLDERS or (kind == _STAR and not slash):
                following.append(index)
            elif kind == _CLASS and not slash and _in_class(character, *value):
                following.append(index + 1)
        return self._reach(following, slash)

    def _remember(self, state: State, character: str) -> State:
        if self._cached > _CACHE_MAX:
            self._moves, self._states, self._cached = {}, {}, 0
        moved = self._move(state, character)
        self._cached += 4 if moved in self._states else 4 + len(moved)
        moved = self._moves[state, character] = self._states.setdefault(moved, moved)
        return moved

    def start(self) -> State:
        """The state of the folder that the globs are relative to."""
        return self._reach(self._for_paths + self._for_names, True)

    def feed(self, state: State, text: str) -> State:
        """The state after more of a path. That of a folder's contents comes after its slash."""
        for character in text:
            known = self._moves.get((state, character))
            state = self._remember(state, character) if known is None else known
        return state

    def matching(self, state: State, is_folder: bool) -> list[int]:
        """The numbers, counted from 0, of the globs that match the path that was fed."""
        steps = [self._steps[index] for index in state]
        if is_folder and _SLASH in steps:  # a glob that ends in a slash is for folders
            slashes = [index + 1 for index in state if self._steps[index] == _SLASH]
            steps += self._past_jumps(slashes)
        return [value for kind, value in steps if kind == _END]

    def _past_jumps(self, pending: list[int]) -> Iterator[tuple[int, Any]]:
        seen = set(pending)
        while pending:
            kind, value = step = self._steps[pending.pop()]
            if kind == _JUMP:
                pending += set(value) - seen
                seen.update(value)
            else:
                yield step

    def can_continue(self, state: State) -> bool:
        """Whether a longer path could match."""
        return any(self._steps[index][0] != _END for index in state)

    def without_globstars(self, state: State) -> State:
        """The state of a folder, for a name in it that `**` may not match."""
        return frozenset(index for index in state if not self._is_globstar(index))

    def _is_globstar(self, index: int) -> bool:
        if self._steps[index - 1][0] == _FOLDERS:  # its star, which `**.py` still needs
            following = self._steps[index + 1]
            return following == _SLASH or following[0] in (_JUMP, _END)
        return self._steps[index][0] == _FOLDERS

    def spells(self, state: State, name: str) -> bool:
        """Whether a glob has this as its next name, with no character left to a wildcard."""
        for character in name:
            step = (_CHARACTER, character)
            state = self._reach((i + 1 for i in state if self._steps[i] == step), False)
        return any(self._steps[i] == _SLASH or self._steps[i][0] == _END for i in state)

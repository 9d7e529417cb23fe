"""Finds the elements that a CSS selector matches.

A selector is worked out as it is read, on whole sets of elements. Each of its steps is one pass
over the page, and none is ever tried again.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable
from typing import Callable

from ..common.daemon_link import Failure
from .html_tree import Element

_LENGTH_MAX = 1000
_ESCAPE = r"\\(?:([0-9a-fA-F]{1,6})\s?|(.))"
_NAME = r"(?:[-\w]|[^\0-\x7f]|\\[0-9a-fA-F]{1,6}\s?|\\.)+"
_STRING = r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'"""
_FORMULA = re.compile(r"(?:([-+]?)(\d*)n(?=[-+]|$))?([-+]?\d+)?")

_COMPARISONS: dict[str, Callable[[str, str], bool]] = {
    "=": lambda value, wanted: value == wanted,
    "~=": lambda value, wanted: wanted in value.split(),
    "|=": lambda value, wanted: (value + "-").startswith(wanted + "-"),
    "^=": lambda value, wanted: bool(wanted) and value.startswith(wanted),
    "$=": lambda value, wanted: bool(wanted) and value.endswith(wanted),
    "*=": lambda value, wanted: bool(wanted) and wanted in value,
}
_STATES: dict[str, Callable[[Element], bool]] = {
    "root": lambda element: element.parent is None,
    "empty": lambda element: not element.children,
    "link": lambda element: element.name == "a" and "href" in element.attributes,
    "checked": lambda element: "checked" in element.attributes or "selected" in element.attributes,
    "disabled": lambda element: "disabled" in element.attributes,
}
_POSITION = re.compile("(first|last|only|nth|nth-last)-(child|of-type)")
_SUPPORTED = (
    ":not(), :is(), :where(), :has(), :first-child, :last-child, :only-child, :nth-child(), "
    ":nth-last-child(), their -of-type forms, :" + ", :".join(_STATES)
)


def _unescape(text: str) -> str:
    return re.sub(_ESCAPE, lambda m: m[2] or chr(min(int(m[1], 16), 0x10FFFF)), text)


class _Search:
    def __init__(self, root: Element, selector: str) -> None:
        self.selector = selector
        self.at = 0
        self.all = list(root.walk())
        self.families = [[root], *filter(None, map(Element.elements, self.all))]
        # Both are in an order in which an element comes after the one that it leads to.
        self.parents = {each: each.parent for each in self.all if each.parent}
        self.elders = {b: a for family in self.families for a, b in zip(family, family[1:])}

    def take(self, pattern: str) -> str:
        match = re.compile(pattern).match(self.selector, self.at)
        self.at = match.end() if match else self.at
        return match[0].strip() or match[0][:1] if match else ""

    def need(self, pattern: str, what: str) -> str:
        if not (taken := self.take(pattern)):
            raise self.invalid(what)
        return taken

    def invalid(self, what: str) -> Failure:
        rest = self.selector[self.at :]
        where = f"at '{rest}'" if rest else "at its end"
        return Failure(f"The selector '{self.selector}' is not valid CSS: expected {what} {where}")

    def name(self) -> str:
        return _unescape(self.need(_NAME, "a name"))

    def combinator(self) -> str:
        if sign := self.take(r"\s*[>+~]\s*"):
            return sign
        return " " if self.take(r"\s+(?=[^\s,)])") else ""

    def after(self, found: set[Element], combinator: str) -> set[Element]:
        """The elements that can stand to the right of the combinator, with `found` to its left."""
        reached: set[Element] = set()
        onward = combinator in " ~"
        for element, other in (self.parents if combinator in " >" else self.elders).items():
            if other in found or (onward and other in reached):
                reached.add(element)
        return reached

    def before(self, found: set[Element], combinator: str) -> set[Element]:
        """The reverse of after()."""
        steps = self.parents if combinator in " >" else self.elders
        reached: set[Element] = set()
        for element in reversed(steps):
            if element in found or (combinator in " ~" and element in reached):
                reached.add(steps[element])
        return reached

    def any_of(self, one: Callable[[], set[Element]]) -> set[Element]:
        self.take(r"\s+")
        found = one()
        while self.take(r"\s*,\s*"):
            found |= one()
        return found

    def chain(self) -> set[Element]:
        found = self.compound(self.all)
        while combinator := self.combinator():
            found = self.compound(self.after(found, combinator))
        return found

    def relative(self) -> set[Element]:
        """The elements that have what an argument of :has() describes."""
        combinator = self.combinator() or " "
        found = self.compound(self.all)
        if not re.match(r"\s*([,)]|$)", self.selector[self.at :]):
            found &= self.relative()
        return self.before(found, combinator)

    def compound(self, candidates: Iterable[Element]) -> set[Element]:
        start = self.at
        name = _unescape(self.take(r"\*|" + _NAME)).lower()
        found = {each for each in candidates if name in ("", "*", each.name)}
        while sign := self.take(r"[#.\[]|::?"):
            if sign == "[":
                found = self.attribute(found)
            elif sign == "#":
                found = self.having(found, "id", "=", self.name())
            elif sign == ".":
                found = self.having(found, "class", "~=", self.name())
            else:
                found = self.pseudo_class(found, sign[1:] + self.name().lower())
        if self.at == start:
            raise self.invalid("a tag, #id, .class or [attribute]")
        return found

    def having(
        self, found: set[Element], name: str, sign: str, wanted: str, any_case: bool = False
    ) -> set[Element]:
        compare = _COMPARISONS[sign]
        fold: Callable[[str], str] = str.lower if any_case else str
        return {
            e for e in found if name in e.attributes and compare(fold(e.get(name)), fold(wanted))
        }

    def attribute(self, found: set[Element]) -> set[Element]:
        self.take(r"\s+")
        name = self.name().lower()
        if self.take(r"\s*]"):
            return {each for each in found if name in each.attributes}
        sign = self.need(r"\s*[~|^$*]?=\s*", "']' or a comparison")
        quoted = self.take(_STRING)
        wanted = _unescape(quoted[1:-1] if quoted else self.need(r"""[^\]\s"']+""", "a value"))
        any_case = self.take(r"\s*[iIsS]").lower() == "i"
        self.need(r"\s*]", "']'")
        return self.having(found, name, sign, wanted, any_case)

    def pseudo_class(self, found: set[Element], name: str) -> set[Element]:
        if name in _STATES:
            return set(filter(_STATES[name], found))
        if position := _POSITION.fullmatch(name):
            return found & self.placed(position[1], position[2] == "of-type")
        if name not in ("not", "is", "where", "has"):
            raise Failure(f"':{name}' is not supported in a selector. These are: {_SUPPORTED}")
        self.need(r"\(", "'('")
        inner = self.any_of(self.relative if name == "has" else self.chain)
        self.need(r"\s*\)", "')'")
        return found - inner if name == "not" else found & inner

    def formula(self) -> tuple[int, int]:
        """The step and the start of "(an+b)"."""
        self.need(r"\(", "'('")
        start = self.at
        text = "".join(self.take(r"[^)]*").lower().split())
        match = _FORMULA.fullmatch({"odd": "2n+1", "even": "2n"}.get(text, text))
        if not text or not match:
            self.at = start
            raise self.invalid("a number, odd, even or a formula such as 2n+1")
        self.need(r"\)", "')'")
        return 0 if match[1] is None else int(match[1] + (match[2] or "1")), int(match[3] or 0)

    def placed(self, place: str, by_type: bool) -> set[Element]:
        step, start = self.formula() if place.startswith("nth") else (0, 1)
        groups = defaultdict(list)
        for element in reversed(self.all) if place.endswith("last") else self.all:
            groups[element.parent, by_type and element.name].append(element)
        return {
            element
            for group in groups.values()
            if place != "only" or len(group) == 1
            for distance, element in enumerate(group, 1 - start)
            if distance == 0 or (distance * step > 0 and distance % step == 0)
        }


def select(root: Element, selector: str) -> set[Element]:
    if len(selector) > _LENGTH_MAX:
        raise Failure(f"The selector is too long; it may have {_LENGTH_MAX} characters")
    search = _Search(root, selector.strip())
    found = search.any_of(search.chain)
    if search.at < len(search.selector):
        raise search.invalid("a comma, a combinator or nothing more")
    return found

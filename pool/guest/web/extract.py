"""Chooses what a reader would see of a page, and how each element looks in Markdown."""

from __future__ import annotations

import re
from collections.abc import Iterator
from urllib.parse import quote, urljoin

from . import markdown
from .html_tree import BLOCKS, CELLS, HEADINGS, SECTIONS, Document, Element, names

_OUTPUT_MAX = 16 << 20
_URL_MAX = 2000
_SPAN_MAX = 50  # columns

_UNSEEN = names(
    "annotation annotation-xml canvas datalist head noembed rp script style template title"
)
_INVISIBLE = re.compile(r"(?:^|;)\s*(?:display\s*:\s*none|visibility\s*:\s*hidden)", re.I)
_CLUTTER = names("nav noscript search select")
_CLUTTER_ROLES = names("banner contentinfo menu menubar navigation search toolbar")
_MARGINS = names("footer header")  # clutter when they belong to the page, not to its content
_CONTENT = _MARGINS | names("article aside blockquote figure main section")
_EMPHASIS = {"b": "**", "strong": "**", "em": "*", "i": "*", "del": "~~", "s": "~~"}
_LISTS = names("dir menu ol ul")
_LINES = names("caption dd dt legend option tr")
_APART = CELLS | names("button label select textarea")
_LANGUAGE = re.compile(r"(?:^|\s)lang(?:uage)?-([\w+#-]{1,30})")
_LINE_NUMBERS = names("line-number lineno linenos")
_SELF_LINK = re.compile("[#¶§🔗\u200b\ue000-\uf8ff]")  # the range is that of icon fonts
# How the parts of these are written on one line: before, between and after them.
_NOTATION = {
    "mfrac": ("(", ")/(", ")"),
    "mroot": ("root(", ", ", ")"),
    "msqrt": ("sqrt(", "", ")"),
    "msub": ("", "_(", ")"),
    "msup": ("", "^(", ")"),
}


def _is_hidden(element: Element) -> bool:
    if element.name in ("html", "body"):  # pages hide these only until their scripts have run
        return False
    return (
        element.attributes.get("hidden", "until-found") != "until-found"
        or (element.get("aria-hidden") == "true" and element.name != "img")  # such as a formula
        or (element.name == "dialog" and "open" not in element.attributes)
        or bool(_INVISIBLE.search(element.get("style")))
    )


def _is_shown(element: Element) -> bool:
    return element.name not in _UNSEEN and not _is_hidden(element)


def _is_beside_code(element: Element) -> bool:
    """Whether it is a button, an icon or a line's number, which would read as part of the code."""
    target = element.get("href")
    return (
        element.name in ("button", "svg")
        or not _LINE_NUMBERS.isdisjoint(element.get("class").split())
        or (target[1:].isdecimal() and element.children == [target[1:]])
    )


def _pieces(element: Element, into: list[str]) -> list[str]:
    """Adds its text, as it was laid out."""
    for child in element.children:
        if isinstance(child, str):
            into.append(child)
        elif child.name == "br":
            into.append("\n")
        elif _is_shown(child) and not _is_beside_code(child):
            _pieces(child, into)
            if child.name in BLOCKS and into and not into[-1].endswith("\n"):
                into.append("\n")
    return into


def _text(element: Element) -> str:
    return "".join(_pieces(element, []))


def _formula(element: Element) -> str:
    """MathML on one line."""
    if not (parts := [_formula(child) for child in element.elements() if _is_shown(child)]):
        return _text(element).strip()
    if element.name == "msubsup" and len(parts) == 3:
        return "{}_({})^({})".format(*parts)
    before, between, after = _NOTATION.get(element.name, ("", " ", ""))
    return before + between.join(parts) + after


def _number(element: Element, attribute: str, default: int) -> int:
    value = element.get(attribute).strip()
    return int(value) if value.isdecimal() and len(value) < 9 else default


def _parts(element: Element, kinds: frozenset[str]) -> list[Element]:
    return [child for child in element.elements() if child.name in kinds and _is_shown(child)]


def _is_layout(table: Element, rows: list[list[Element]]) -> bool:
    """Whether it only arranges the page, or holds what a cell in Markdown cannot."""
    if table.get("role") in ("presentation", "none") or all(len(row) < 2 for row in rows):
        return True
    inner = (each.name for child in table.elements() for each in child.walk())
    return any(name in ("table", "pre", "h1", "h2") for name in inner)


def resolve(base: str, reference: str) -> str | None:
    """The absolute URL, safe between parentheses; None if it is of no use to a reader."""
    try:
        url = urljoin(base, re.sub("[\t\n\r]", "", reference.strip()))
    except ValueError:
        return None
    if len(url) > _URL_MAX or not re.match("(?i)(https?|ftp|mailto|tel):", url):
        return None
    return re.sub(r"[\s\0-\x1f\x7f-\x9f()<>\\`|\"]", lambda match: quote(match[0]), url)


class _Converter:
    def __init__(self, base: str, tidy: bool) -> None:
        self.base = base
        self.tidy = tidy  # leave out the clutter
        self.budget = markdown.Budget(_OUTPUT_MAX)
        self.page = self.out = markdown.Writer(self.budget)
        self.in_content = False
        self.in_list = False
        self.number: int | None = None  # of the next item, in an ordered list
        self.step = 1

    def url(self, element: Element, attribute: str) -> str | None:
        if attribute not in element.attributes:
            return None
        self.budget.spend(len(self.base))
        return resolve(self.base, element.get(attribute))

    def is_clutter(self, element: Element) -> bool:
        if element.name in _MARGINS and not self.in_content:
            return not any(each.name in ("h1", "hgroup") for each in element.walk())
        return element.name in _CLUTTER or element.get("role") in _CLUTTER_ROLES

    def children(self, element: Element) -> None:
        was = self.in_content
        self.in_content |= element.name in _CONTENT or element.get("role") == "main"
        for child in element.children:
            self.node(child)
        self.in_content = was

    def node(self, node: Element | str) -> None:
        if isinstance(node, str):
            self.out.text(node)
        elif _is_shown(node) and not (self.tidy and self.is_clutter(node)):
            _HANDLERS.get(node.name, _Converter.plain)(self, node)

    def plain(self, element: Element) -> None:
        self.set_off(element)
        self.children(element)
        self.set_off(element)

    def set_off(self, element: Element) -> None:
        if element.name in _LINES or (self.in_list and element.name == "div"):
            self.out.end_line(1)
        elif element.name in BLOCKS:
            self.out.end_line(2)
        elif element.name in _APART:
            self.out.text(" ")

    def heading(self, element: Element) -> None:
        with self.out.indented("#" * int(element.name[1]) + " ", "", 2), self.out.flattened():
            self.children(element)

    def emphasis(self, element: Element) -> None:
        with self.out.marked(_EMPHASIS[element.name], _EMPHASIS[element.name]):
            self.children(element)

    def superscript(self, element: Element) -> None:
        """Marks the text, or 2 to the 10th would read as 210. A footnote's link needs no mark."""
        if any(child.name in ("a", "sup") for child in element.elements()):
            self.children(element)
        else:
            is_sum = re.search(r"\w\s*[-+\u2212/]", _text(element))
            with self.out.marked(*(("^(", ")") if is_sum else ("^", ""))):
                self.children(element)

    def formula(self, element: Element) -> None:
        tex = (each for each in element.walk() if each.get("encoding") == "application/x-tex")
        self.out.code(element.get("alttext") or next(map(_text, tex), "") or _formula(element))

    def icon(self, element: Element) -> None:
        self.out.text(element.get("aria-label"))

    def checkbox(self, element: Element) -> None:
        if self.in_list and element.get("type") == "checkbox" and "disabled" in element.attributes:
            self.out.text("☑ " if "checked" in element.attributes else "☐ ")  # a list of tasks

    def quotation(self, element: Element) -> None:
        with self.out.indented("> ", "> ", 2):
            self.children(element)

    def listing(self, element: Element) -> None:
        outer = self.in_list, self.number, self.step
        breaks = 1 if self.in_list else 2
        self.in_list = True
        self.step = -1 if "reversed" in element.attributes else 1
        first = 1 if self.step > 0 else len(_parts(element, names("li")))
        self.number = _number(element, "start", first) if element.name == "ol" else None
        self.out.end_line(breaks)
        self.children(element)
        self.out.end_line(breaks)
        self.in_list, self.number, self.step = outer

    def item(self, element: Element) -> None:
        bullet = "- "
        if self.number is not None:
            number = _number(element, "value", self.number)
            bullet, self.number = f"{number}. ", number + self.step
        with self.out.indented(bullet, " " * len(bullet), 1):
            self.children(element)

    def link(self, element: Element) -> None:
        only = element.children[0] if len(element.children) == 1 else None
        if element.get("href")[:1] == "#" and isinstance(only, str) and _SELF_LINK.fullmatch(only):
            return  # a heading's link to itself
        if url := self.url(element, "href"):
            with self.out.marked("[", f"]({url})"):
                self.children(element)
        else:
            self.children(element)

    def image(self, element: Element) -> None:
        if alt := markdown.one_line(element.get("alt")):
            url = self.url(element, "src") if element.get("src") else None
            self.out.inline(f"![{markdown.escape(alt)}]({url})" if url else markdown.escape(alt))

    def frame(self, element: Element) -> None:
        if element.get("src") and (url := self.url(element, "src")):
            self.out.end_line(1)
            with self.out.marked("[", f"]({url})"):
                self.out.text(element.get("title") or "Frame")
            self.out.end_line(1)

    def rule(self, _element: Element) -> None:
        self.out.end_line(2)
        if not self.out.flat:
            self.out.line("---")
        self.out.end_line(2)

    def code(self, element: Element) -> None:
        inner = element.elements()
        if any(child.name in ("a", "pre") for child in inner):
            self.children(element)
        elif any(child.name == "br" for child in inner):
            self.code_block(element)
        else:
            self.out.code(_text(element))

    def code_block(self, element: Element) -> None:
        classes = " ".join(each.get("class") for each in (element, *element.elements()[:1]))
        language = _LANGUAGE.search(classes)
        self.out.code_block(_text(element), language[1] if language else "")

    def cell(self, element: Element) -> str:
        self.out = markdown.Writer(self.budget)
        with self.out.flattened():
            self.children(element)
        cell, self.out = self.out, self.page
        return cell.result().replace("|", r"\|")

    def grid(self, rows: list[list[Element]]) -> Iterator[list[str]]:
        """The text of each row, with empty cells where another one spans."""
        taken_until: dict[int, int] = {}
        for index, row in enumerate(rows):
            texts: list[str] = []
            for cell in row:
                while taken_until.get(len(texts), 0) > index:
                    texts.append("")
                width = max(1, min(_number(cell, "colspan", 1), _SPAN_MAX - len(texts)))
                for column in range(len(texts), min(len(texts) + width, _SPAN_MAX)):
                    taken_until[column] = index + _number(cell, "rowspan", 1)
                texts += [self.cell(cell)] + [""] * (width - 1)
            self.budget.spend(len(texts))
            if any(texts):
                yield texts

    def table(self, table: Element) -> None:
        sections = _parts(table, SECTIONS)
        sections.sort(key=lambda section: ("thead", "tbody", "tfoot").index(section.name))
        lines = [row for section in sections for row in _parts(section, names("tr"))]
        rows = [_parts(line, CELLS) for line in lines]
        if self.out.flat or _is_layout(table, rows):
            self.plain(table)
            return
        self.out.end_line(2)
        for parent in (table, *sections, *lines):  # its caption, and what strayed between cells
            for child in parent.children:
                if isinstance(child, str) or child.name not in _STRUCTURE:
                    self.node(child)
        self.out.end_line(2)
        if grid := list(self.grid(rows)):
            width = max(map(len, grid))
            header = grid[0] + [""] * (width - len(grid[0]))
            for texts in (header, ["---"] * width, *grid[1:]):
                self.out.line("| " + " | ".join(texts) + " |")
        self.out.end_line(2)

    def matches(self, element: Element, selected: set[Element]) -> None:
        if _is_hidden(element) and element.name != "script":
            return
        if element not in selected:
            for child in element.elements():
                self.matches(child, selected)
            return
        breaks = 1 if element.name in ("li", "tr") else 2
        self.out.end_line(breaks)
        if element.name == "script":  # asked for by name: pages keep their data in these
            self.code_block(element)
        elif element.name in ("meta", "title"):
            self.out.text(element.get("content") or _text(element))
        else:
            self.node(element)
        self.out.end_line(breaks)


_STRUCTURE = SECTIONS | CELLS | {"tr"}
_HANDLERS = {
    **dict.fromkeys(HEADINGS, _Converter.heading),
    **dict.fromkeys(_EMPHASIS, _Converter.emphasis),
    **dict.fromkeys(_LISTS, _Converter.listing),
    **dict.fromkeys(("code", "kbd", "samp", "tt"), _Converter.code),
    **dict.fromkeys(("pre", "xmp"), _Converter.code_block),
    **dict.fromkeys(("frame", "iframe"), _Converter.frame),
    "a": _Converter.link,
    "blockquote": _Converter.quotation,
    "br": lambda converter, _: converter.out.line_break(),
    "hr": _Converter.rule,
    "img": _Converter.image,
    "input": _Converter.checkbox,
    "li": _Converter.item,
    "math": _Converter.formula,
    "sup": _Converter.superscript,
    "svg": _Converter.icon,
    "table": _Converter.table,
}


def convert(
    document: Document, base: str, tidy: bool, selected: set[Element] | None = None
) -> tuple[str, bool]:
    """The Markdown of the page or of some of its elements, and whether that is all of it."""
    converter = _Converter(base, tidy)
    try:
        converter.matches(document.root, selected or {document.body})
    except markdown.Full:
        return converter.page.result(), False
    return converter.page.result(), document.complete

"""Parses HTML into a tree, forgiving what browsers forgive, in time linear in its length.

The library's html.parser knows no implied tags, and many of its releases are quadratic on a page
with unfinished ones.
"""

from __future__ import annotations

import html
import re
from collections import defaultdict
from collections.abc import Iterator
from html.entities import html5

DEPTH_MAX = 200  # what would lie deeper is put beside its parent, so callers may recurse
TAGS_MAX = 400_000
_PIECE = 1 << 16  # substituting in a text takes many times its size in memory


def names(text: str) -> frozenset[str]:
    return frozenset(text.split())


HEADINGS = names("h1 h2 h3 h4 h5 h6")
SECTIONS = names("thead tbody tfoot")
CELLS = names("td th")
BLOCKS = HEADINGS | names(
    "address article aside blockquote center dd details dialog dir div dl dt fieldset figcaption "
    "figure footer form header hgroup hr li main menu nav ol p pre search section summary table "
    "ul xmp"
)
_TABLE_PARTS = SECTIONS | CELLS | names("caption colgroup tr")
_VOID = names("area base br col embed frame hr img input link meta param source track wbr")
_RAW = names("iframe noembed noframes script style textarea title xmp")
_OF_HEAD = names("base head html link meta noscript script style template title")
_FORMATTING = names("a b big code em font i nobr s small strike strong tt u")

# Open elements are indexed by name and by these groups, so that no tag searches the stack.
_WALLS = CELLS | names("caption html object table template")
_GROUPS = {
    "#wall": _WALLS,  # tags inside one leave what is outside it alone
    "#table": names("table template"),
    "#block": _WALLS | BLOCKS | _TABLE_PARTS,
    "#list": _WALLS | names("dir dl menu ol ul"),
    "#heading": HEADINGS,
    "#section": SECTIONS,
    "#definition": names("dd dt"),
    "#foreign": names("math svg"),
}
_GROUPS_OF = {
    name: (name, *(group for group, members in _GROUPS.items() if name in members))
    for name in frozenset().union(*_GROUPS.values())
}
# What a start tag ends, and what shields that from it.
_ENDS = {
    "a": ("a", "#wall"),
    "button": ("button", "#wall"),
    "dd": ("#definition", "#list"),
    "dt": ("#definition", "#list"),
    "li": ("li", "#list"),
    "option": ("option", "#block"),
    **dict.fromkeys(HEADINGS, ("#heading", "#block")),
}

_MARKUP = re.compile(r"<(?:(/?)([a-zA-Z][^\s/>]*)|!--|[!?/])", re.ASCII)
_COMMENT_END = re.compile("--!?>")
_ATTRIBUTE = re.compile(
    r"""[\s/]*(?:>|\Z|([^\s/>][^\s/>=]*)(?:\s*=\s*(?:"([^"]*)"?|'([^']*)'?|([^\s>]*)))?)""",
    re.ASCII,
)
_LONG_NUMBER = re.compile("&#([0-9]{9,})")
# Without its semicolon a name is no reference in an attribute, or "?a&copy=1" would break.
_REFERENCE = re.compile(r"&(?:#\w+;?|(\w+(?:;|(?![\w=]))))", re.ASCII)


class Element:
    __slots__ = ("name", "attributes", "parent", "children")

    def __init__(self, name: str, attributes: dict[str, str], parent: Element | None) -> None:
        self.name = name
        self.attributes = attributes
        self.parent = parent
        self.children: list[Element | str] = []

    def get(self, attribute: str) -> str:
        return self.attributes.get(attribute, "")

    def elements(self) -> list[Element]:
        return [child for child in self.children if isinstance(child, Element)]

    def walk(self) -> Iterator[Element]:
        """This and all the elements inside it, in the order of the page."""
        pending = [self]
        while pending:
            element = pending.pop()
            yield element
            pending += reversed(element.elements())


def _unescape(text: str) -> str:
    if "&" not in text:
        return text
    # int() is slow on thousands of digits, or refuses them; eight are out of range as well.
    return html.unescape(_LONG_NUMBER.sub(lambda m: "&#0" + m[1].lstrip("0")[:8], text))


def _texts(source: str) -> Iterator[str]:
    """Text with its character references decoded, in pieces that split no reference."""
    at = 0
    while at < len(source):
        end = at + _PIECE
        if end < len(source) and (reference := source.rfind("&", end - 40, end)) > 0:
            end = reference
        yield _unescape(source[at:end])
        at = end


def _unescape_value(value: str) -> str:
    return _REFERENCE.sub(lambda m: html5.get(m[1], m[0]) if m[1] else _unescape(m[0]), value)


def _attributes(text: str, at: int) -> tuple[dict[str, str], int, bool]:
    """The attributes that start at `at`, where their tag ends, and whether it ends with "/>"."""
    found: dict[str, str] = {}
    for match in _ATTRIBUTE.finditer(text, at):
        if not match[1]:
            break
        value = (match[2] or match[3] or match[4] or "")[:_PIECE]
        found.setdefault(match[1].lower(), _unescape_value(value) if "&" in value else value)
    return found, match.end(), match[0].endswith("/>")


class Document:
    def __init__(self, text: str, is_xml: bool = False) -> None:
        self.root = Element("html", {}, None)
        self.head = Element("head", {}, self.root)
        self.body = Element("body", {}, self.root)
        self.root.children += self.head, self.body
        self.title: str | None = None
        self.base: str | None = None
        self.metas: list[Element] = []
        self.complete = True  # false if it has more than TAGS_MAX

        self._is_xml = is_xml
        self._stack = [self.root, self.head]
        self._open: defaultdict[str, list[int]] = defaultdict(list)
        self._read(text.replace("\r\n", "\n").replace("\r", "\n").replace("\0", ""))

    def _read(self, text: str) -> None:
        at = 0
        for _ in range(TAGS_MAX):
            match = _MARKUP.search(text, at)
            for piece in _texts(text[at : match.start() if match else None]):
                self._add_text(piece)
            if not match:
                return
            if match[2]:
                at = self._read_tag(text, match)
            elif match[0] == "<!--":
                end = _COMMENT_END.search(text, match.end() - 2)
                at = end.end() if end else len(text)
            elif self._is_xml and text.startswith("[CDATA[", match.end()):
                at = self._read_cdata(text, match.end() + len("[CDATA["))
            else:
                at = text.find(">", match.end()) + 1 or len(text)
        self.complete = False

    def _read_cdata(self, text: str, at: int) -> int:
        end = text.find("]]>", at)
        self._add_text(text[at:end] if end >= 0 else text[at:])
        return end + len("]]>") if end >= 0 else len(text)

    def _read_tag(self, text: str, tag: re.Match[str]) -> int:
        name = tag[2].lower()
        attributes, at, slashed = _attributes(text, tag.end())
        if tag[1]:
            self._end(name)
            return at
        element = self._start(name, attributes)
        foreign = self._last("#foreign")
        if element and (name in _VOID or (slashed and (foreign or self._is_xml))):
            self._pop_to(len(self._stack) - 1)
        elif element and name in _RAW and not foreign:
            end = re.compile(rf"</{name}[\s/>]|\Z", re.I | re.ASCII).search(text, at)
            content = text[at : end.start() if end else None]
            element.children += _texts(content) if name in ("title", "textarea") else [content]
            if name == "title" and self.title is None:
                self.title = next(_texts(content), "")
            at += len(content)
        return at

    def _last(self, key: str) -> int:
        """How deep the innermost open element of that name or group is; 0 if there is none."""
        depths = self._open.get(key)
        return depths[-1] if depths else 0

    def _push(self, name: str, attributes: dict[str, str]) -> Element:
        self._pop_to(DEPTH_MAX)
        element = Element(name, attributes, self._stack[-1])
        self._stack[-1].children.append(element)
        for key in _GROUPS_OF.get(name, (name,)):
            self._open[key].append(len(self._stack))
        self._stack.append(element)
        return element

    def _pop_to(self, depth: int) -> None:
        while len(self._stack) > depth:
            name = self._stack.pop().name
            for key in _GROUPS_OF.get(name, (name,)):
                self._open[key].pop()

    def _close(self, key: str, shield: str) -> None:
        depth = self._last(key)
        if depth and depth >= self._last(shield):
            self._pop_to(depth)

    def _enter_body(self) -> None:
        if self._stack[1] is self.head and not self._last("template"):
            self._pop_to(2)
            self._stack[1] = self.body

    def _add_text(self, text: str) -> None:
        if self._stack[-1] is self.head and text.strip():
            self._enter_body()
        self._stack[-1].children.append(text)

    def _enter_table(self, name: str) -> None:
        """Closes and opens elements so that a part of a table gets the parent that it needs."""
        parents = [("#section", "tbody"), ("tr", "tr")][: 2 if name in CELLS else name == "tr"]
        depth = self._last("#table")
        for key, implied in parents:
            if self._last(key) <= depth:
                self._pop_to(depth + 1)
                self._push(implied, {})
            depth = self._last(key)
        self._pop_to(depth + 1)

    def _start(self, name: str, attributes: dict[str, str]) -> Element | None:
        if name == "body" or not (name in _OF_HEAD or self._last("noscript")):
            self._enter_body()
        if name in ("html", "head", "body"):
            element: Element = getattr(self, "root" if name == "html" else name)
            for attribute, value in attributes.items():
                element.attributes.setdefault(attribute, value)
            return None
        if name in _TABLE_PARTS:
            if not self._last("#table"):
                return None
            self._enter_table(name)
        if name in _ENDS:
            self._close(*_ENDS[name])
        if name in BLOCKS:
            self._close("#foreign", "foreignobject")
            self._close("p", "#block")

        element = self._push(name, attributes)
        if name == "meta":
            self.metas.append(element)
        elif name == "base" and self.base is None:
            self.base = attributes.get("href")
        return element

    def _end(self, name: str) -> None:
        if name == "br":
            self._start(name, {})
        if name in _TABLE_PARTS or name == "table":
            self._close(name, "#table")
        elif name == "template":
            self._close(name, name)
        elif name in BLOCKS or name in _FORMATTING or name in ("button", "noscript", "svg"):
            self._close("#heading" if name in HEADINGS else name, "#wall")
        else:
            self._close(name, "#block")

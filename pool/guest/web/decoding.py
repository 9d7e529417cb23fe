"""Decodes a reply by the encoding that it declares, whose name means what it does to a browser."""

from __future__ import annotations

import codecs
import re
from collections.abc import Iterator
from itertools import chain

from ..common.daemon_link import Failure
from .download import Reply
from .html_tree import Document

_HEAD_SIZE = 1 << 16  # bytes in which a declaration is looked for
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32-le"),
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
    (codecs.BOM_UTF8, "utf-8"),
)
# Labels that Python's registry lacks.
_ALIASES = {
    "dos-874": "cp874",
    "iso-8859-8-i": "iso8859-8",
    "koi8": "koi8-r",
    "mac": "mac-roman",
    "unicode-1-1-utf-8": "utf-8",
    "windows-31j": "cp932",
    "windows-874": "cp874",
    "windows-949": "cp949",
    "x-euc-jp": "euc_jp",
    "x-gbk": "gbk",
    "x-mac-cyrillic": "mac-cyrillic",
    "x-mac-roman": "mac-roman",
    "x-sjis": "cp932",
    "x-user-defined": "cp1252",
}
# On the web these names stand for larger sets.
_MEANT = {
    "ascii": "cp1252",
    "big5": "big5hkscs",
    "euc_kr": "cp949",
    "gb2312": "gb18030",
    "gbk": "gb18030",
    "iso8859-1": "cp1252",
    "iso8859-9": "cp1254",
    "iso8859-11": "cp874",
    "shift_jis": "cp932",
    "tis-620": "cp874",
    "utf-16": "utf-16-le",
    "utf-32": "utf-32-le",
}
# The registry also has codecs that are no character sets, such as zlib and unicode_escape.
# No browser has iso2022_jp_2, which fails on some escapes whatever the error handler.
_CHARACTER_SETS = re.compile(
    r"(?!iso2022_jp_2$)(utf-(8|16|32)|cp\d|iso|koi8|mac-|euc_|gb|big5|shift_jis).*"
)
_PARAMETER = re.compile(r"""charset\s*=\s*["']?([-\w:.]{1,40})""", re.I | re.ASCII)
_XML_DECLARATION = re.compile(r"""<\?xml[^>]*encoding=["']([-\w:.]{1,40})""", re.ASCII)


def _codec(label: str) -> str | None:
    try:
        name = codecs.lookup(_ALIASES.get(label.lower(), label)).name
    except LookupError:
        return None
    name = _MEANT.get(name, name)
    return name if _CHARACTER_SETS.fullmatch(name) else None


def _labels_in_text(data: bytes, is_html: bool) -> Iterator[str]:
    head = data[:_HEAD_SIZE].decode("latin-1")
    for meta in Document(head).metas if is_html else ():
        is_type = meta.get("http-equiv").lower() == "content-type"
        parameter = meta.get("content") if is_type else "charset=" + meta.get("charset")
        yield from _PARAMETER.findall(parameter)
    if declaration := _XML_DECLARATION.match(head):
        yield declaration[1]


def _declared(data: bytes, content_type: str, is_html: bool) -> tuple[str, str]:
    """The codec, and a phrase that says why it applies."""
    in_header = _PARAMETER.findall(content_type)
    why = "it declares no encoding"
    for label in chain(in_header, _labels_in_text(data, is_html)):
        if codec := _codec(label):
            # A declaration that could be read as ASCII is not itself in UTF-16 or UTF-32.
            if label not in in_header and codec.startswith("utf-"):
                codec = "utf-8"
            return codec, f"it declares {label}"
        why = f"it declares the unknown encoding '{label}'"
    return "utf-8", why


def check(encoding: str) -> None:
    if encoding and not _codec(encoding):
        raise Failure(
            f"Unknown encoding '{encoding:.40}'; give one such as windows-1252 or shift_jis"
        )


def decode(reply: Reply, is_html: bool, encoding: str = "") -> tuple[str, str]:
    """The text, and a notice if some bytes could not be decoded.

    It goes by the byte order mark, else `encoding`, the header, or the text's own declaration.
    """
    data = reply.body
    mark, codec = next((row for row in _MARKS if data.startswith(row[0])), (b"", ""))
    if mark:
        data, why = data[len(mark) :], "it has that byte order mark"
    elif named := _codec(encoding):
        codec, why = named, "the encoding argument names it"
    else:
        codec, why = _declared(data, reply.head.getheader("Content-Type", ""), is_html)
    try:
        return codecs.getincrementaldecoder(codec)().decode(data, final=not reply.cut), ""
    except UnicodeError:
        advice = (
            "" if mark else " Give its real one as encoding, such as windows-1252 or shift_jis."
        )
        return data.decode(codec, "replace"), (
            f"The page was read as {codec}, since {why}. "
            f"Some bytes are not valid in that encoding, and are shown as U+FFFD.{advice}"
        )

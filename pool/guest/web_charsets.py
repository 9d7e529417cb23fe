"""Decodes text from the web, taking the names of character sets as browsers take them."""

from __future__ import annotations

import codecs
import re

from . import charsets, link
from .markup import Document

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
}
# The registry also has codecs that are no character sets, such as zlib and unicode_escape.
_CHARACTER_SETS = re.compile(r"utf-8|utf-16-.e|cp\d+|(iso|koi8|mac-|euc_|gb|big5).*")
_PARAMETER = re.compile(r"""charset\s*=\s*["']?([-\w:.]{1,40})""", re.I | re.ASCII)
_XML_DECLARATION = re.compile(r"""<\?xml[^>]*encoding=["']([-\w:.]{1,40})""", re.ASCII)


def _codec(label: re.Match[str] | None) -> str | None:
    try:
        name = label[1].lower() if label else ""
        name = codecs.lookup(_ALIASES.get(name, name)).name
    except LookupError:
        return None
    name = _MEANT.get(name, name)
    return name if _CHARACTER_SETS.fullmatch(name) else None


def _declared(start: str, is_html: bool) -> str | None:
    """The codec that the text itself names."""
    labels = []
    for meta in Document(start).metas if is_html else ():
        is_type = meta.get("http-equiv").lower() == "content-type"
        parameter = meta.get("content") if is_type else "charset=" + meta.get("charset")
        labels.append(_PARAMETER.search(parameter))
    labels.append(_XML_DECLARATION.match(start))
    codec = next(filter(None, map(_codec, labels)), None)
    return "utf-8" if codec and codec.startswith("utf-16") else codec  # it could be read as ASCII


def decode(data: bytes, content_type: str, is_html: bool) -> str:
    """Goes by the byte order mark, else the header, the text's own word, or its bytes."""
    sample = data[: charsets.SAMPLE_SIZE]
    mark, guess = charsets.detect(sample) or (b"", "utf-8")
    if mark:
        return data[len(mark) :].decode(guess, "replace")
    codec = _codec(_PARAMETER.search(content_type)) or _declared(sample.decode("latin-1"), is_html)
    if not codec and guess == "utf-8" and charsets.legacy(data):
        codec = "cp1252"
        link.report(notice="The page names no known character set; it was read as Windows-1252.")
    return data.decode(codec or guess, "replace")

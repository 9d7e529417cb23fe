"""A file's encoding: what the caller names or the file declares, and otherwise UTF-8.

Nothing here guesses. Edits work on UTF-8, and go back into the file's own bytes.
"""

from __future__ import annotations

import codecs

from ..common.daemon_link import Failure

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable

    Splice = tuple[int, int, bytes]  # the bytes from a start to an end, and what replaces them

SAMPLE_SIZE = 1 << 16
ADVICE = "give its 'encoding', such as cp1252, shift_jis or utf-16-le"
CODEC_ERRORS = (UnicodeError, RuntimeError)  # iso2022_jp_2 raises the latter on some escapes

_MARKS = {
    "utf-32-le": codecs.BOM_UTF32_LE,  # before UTF-16's, with which it starts
    "utf-32-be": codecs.BOM_UTF32_BE,
    "utf-16-le": codecs.BOM_UTF16_LE,
    "utf-16-be": codecs.BOM_UTF16_BE,
    "utf-8": codecs.BOM_UTF8,
}
# Codecs that write a mark, and those that they stand for after one.
_MARKING = {
    "utf-8-sig": ("utf-8",),
    "utf-16": ("utf-16-le", "utf-16-be"),
    "utf-32": ("utf-32-le", "utf-32-be"),
}
_DECLARATION_MAX = 1024
_XML_DECLARATION = rb"""<\?xml\s[^>]*?\sencoding\s*=\s*["']([-\w.]+)["']"""
_CODING_LINE = rb"(?:[ \t\f]*(?:#.*|\r)?\n)??[ \t\f]*#.*?coding[:=][ \t]*([-\w.]+)"
_CONTROLS = bytes(set(range(32)) - set(b"\a\b\t\n\v\f\r\x1b"))


def is_binary(start: bytes) -> bool:
    sample = start[:SAMPLE_SIZE]
    controls = len(sample) - len(sample.translate(None, _CONTROLS))
    return b"\0" in sample or controls > 2 + len(sample) // 20


def is_utf8(pieces: Iterable[bytes]) -> bool:
    cut = b""  # the start of a character that the last piece ended in
    try:
        for piece in pieces:
            if cut or not piece.isascii():
                data = cut + piece
                cut = data[codecs.utf_8_decode(data)[1] :]
    except UnicodeDecodeError:
        return False
    return not cut


def splice(data: bytes, splices: Iterable[Splice]) -> bytearray:
    result, view, done = bytearray(), memoryview(data), 0
    for start, end, new in splices:
        result += view[done:start]
        result += new
        done = end
    result += view[done:]
    return result


def _lookup(name: str) -> str:
    try:
        "".encode(name)  # refuses codecs that are not for text, such as zlib
    except (LookupError, UnicodeError):
        raise Failure(
            f"'encoding' is '{name}', which is not one of Python's text codecs, "
            "such as utf-8, utf-16, cp1252 or shift_jis"
        ) from None
    return codecs.lookup(name).name


def declared_in_text(start: bytes) -> str | None:
    """The codec of an XML declaration or a Python coding line, if it can be true of that line."""
    head = start[:_DECLARATION_MAX]
    if b"coding" not in head or not head.lstrip().startswith((b"#", b"<?xml")):
        return None
    import re

    if not (found := re.match(_XML_DECLARATION, head) or re.match(_CODING_LINE, head)):
        return None
    name = re.sub("-(unix|dos|mac|sig)$", "", found[1].decode().lower())
    try:
        return codecs.lookup(name).name if found[1].decode(name) == found[1].decode() else None
    except (LookupError, UnicodeError):
        return None


class Encoding:
    """`codec` is for what follows `mark`. Unless `is_known`, UTF-8 is only the default."""

    def __init__(self, start: bytes, named: str | None, new_text: bytes | None = None) -> None:
        """`start` is how the file starts, and `new_text` how a text that replaces it all does."""
        name = _lookup(named) if named else None
        marks = [codec for codec, mark in _MARKS.items() if start.startswith(mark)]
        self.in_text = None if marks else declared_in_text(start if new_text is None else new_text)
        meant = _MARKING.get(name, (name,)) if name else (*marks, self.in_text or "utf-8")
        self.codec = next((codec for codec in marks if codec in meant), meant[0])
        is_marked = self.codec in marks
        if new_text is not None:  # "utf-8" and "utf-8-sig" are how a caller removes and adds a mark
            is_marked = name in _MARKING or (is_marked and name != "utf-8")
        self.mark = _MARKS[self.codec] if is_marked else b""
        self.declared = marks[0] if marks else None
        self.is_known = bool(name or marks or self.in_text)
        self.name = self.codec.upper()
        # Either handler gives back, when it encodes, the invalid bytes that it decoded.
        self.is_wide = self.codec.startswith(("utf-16", "utf-32"))
        self._errors = "surrogatepass" if self.is_wide else "surrogateescape"

    def require_agreement(self, path: str) -> None:
        if self.declared and not self.mark:
            raise Failure(
                f"'{path}' declares {self.declared.upper()} by its byte order mark, not "
                f"{self.name}; leave 'encoding' out. Nothing was changed."
            )

    def encode(self, text: str) -> bytes:
        try:
            return text.encode(self.codec)
        except UnicodeEncodeError as error:
            way = "a declaration of" if self.codec == self.in_text else "the 'encoding'"
            raise Failure(
                f"{self.name} has no {error.object[error.start]!r}. Leave it out, or write the "
                f"whole file with {way} utf-8. Nothing was changed."
            ) from None

    def encode_all(self, text: str) -> bytes:
        """For a whole file. A codec may change a character, as shift_jis does the yen sign."""
        data = self.encode(text)
        if self.codec == "utf-8" or (back := data.decode(self.codec, "replace")) == text:
            return data
        changed = next((a for a, b in zip(text, back) if a != b), text[-1])
        raise Failure(
            f"In {self.name}, {changed!r} would be read back as other text. Leave it out, or write "
            "the file in utf-8. Nothing was changed."
        )

    def to_utf8(self, body: bytes) -> bytes:
        """`body` is the file after its mark."""
        if self.codec == "utf-8":
            return body
        return body.decode(self.codec, self._errors).encode("utf-8", "surrogatepass")

    def _from_utf8(self, text: bytes) -> bytes:
        return text.decode("utf-8", "surrogatepass").encode(self.codec, self._errors)

    def edit(self, body: bytes, text: bytes, splices: Iterable[Splice]) -> bytearray:
        """Carries splices of `text`, which is to_utf8(body), over to `body`."""
        if self.codec == "utf-8":
            return splice(body, splices)
        wanted, edited = bytearray(), bytearray()
        done = offset = 0
        # The bytes are copied, not encoded again: a codec may have two ways to write a character.
        for start, end, new in splices:
            kept = text[done:start]
            length = len(self._from_utf8(kept))
            wanted += kept + new
            edited += body[offset : offset + length] + self.encode(new.decode())
            done, offset = end, offset + length + len(self._from_utf8(text[start:end]))
        wanted += text[done:]
        edited += body[offset:]
        if offset + len(self._from_utf8(text[done:])) == len(body) and self._says(edited, wanted):
            return edited
        # An edit between escape sequences has to change those around it.
        if self.codec.startswith(("iso2022", "hz")) and self._from_utf8(text) == body:
            edited = bytearray(self._from_utf8(bytes(wanted)))
            if self._says(edited, wanted):
                return edited
        raise Failure(
            f"In {self.name} this edit would alter other bytes, or be read back as other text; "
            "change the file's bytes with run_python. Nothing was changed."
        )

    def _says(self, body: bytearray, text: bytearray) -> bool:
        try:
            return self.to_utf8(bytes(body)) == text
        except CODEC_ERRORS:
            return False

    def continues(self, pieces: Iterable[bytes], text: str) -> bool:
        """Whether `text` is read back as itself once it is added to a file of these pieces."""
        decoder = codecs.getincrementaldecoder(self.codec)("replace")
        for piece in pieces:
            decoder.decode(piece)
        return decoder.decode(self.encode(text), True) == text

"""Tells how a file's text is encoded, from its bytes."""

from __future__ import annotations

SAMPLE_SIZE = 1 << 16

_MARKS = (
    (b"\xff\xfe\0\0", "utf-32-le"),
    (b"\0\0\xfe\xff", "utf-32-be"),
    (b"\xef\xbb\xbf", "utf-8"),
    (b"\xff\xfe", "utf-16-le"),
    (b"\xfe\xff", "utf-16-be"),
)
_CONTROLS = bytes(set(range(32)) - set(b"\a\b\t\n\v\f\r\x1b"))


def detect(sample: bytes) -> tuple[bytes, str] | None:
    """The byte order mark and the codec; None for what is not text.

    "utf-8" stands for any encoding of single bytes, until legacy() has seen the whole text.
    """
    for mark, codec in _MARKS:
        if sample.startswith(mark):
            return mark, codec
    if b"\0" not in sample:
        controls = len(sample) - len(sample.translate(None, _CONTROLS))
        return None if controls > 2 + len(sample) // 20 else (b"", "utf-8")
    # UTF-16 without a mark: in text that is mostly ASCII, every other byte is zero.
    for codec, low, high in (("utf-16-le", 0, 1), ("utf-16-be", 1, 0)):
        letters = sample[low::2]
        if sample[high::2].count(0) > 0.7 * len(letters):
            if letters.translate(None, _CONTROLS) == letters:
                return b"", codec
    return None


def legacy(data: bytes) -> str | None:
    """For bytes that are not UTF-8, their codec; None for UTF-8, even with a few flaws."""
    try:
        data.decode("utf-8")
        return None
    except UnicodeDecodeError:
        valid = data.decode("utf-8", "ignore")
        if len(valid) - len(valid.encode("ascii", "ignore")) > len(data) - len(valid.encode()):
            return None
    try:
        return "latin-1" if data.decode("cp1252") == data.decode("latin-1") else "cp1252"
    except UnicodeDecodeError:
        return "latin-1"


def name(codec: str) -> str:
    return {"latin-1": "Latin-1", "cp1252": "Windows-1252"}.get(codec, codec.upper())

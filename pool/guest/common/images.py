"""Sends a picture to the agent, at a size that clients can take."""

from __future__ import annotations

import io

from . import daemon_link

SIDE_MAX = 2000  # pixels; a larger image can make a whole conversation unusable
BYTES_MAX = 3 << 20


def type_of(data: bytes) -> str | None:
    if data.startswith(b"\x89PNG\r\n\x1a\n"):
        return "image/png"
    if data.startswith(b"\xff\xd8\xff"):
        return "image/jpeg"
    if data.startswith((b"GIF87a", b"GIF89a")):
        return "image/gif"
    return "image/webp" if data[:4] == b"RIFF" and data[8:12] == b"WEBP" else None


def _big(data: bytes, at: int, size: int) -> int:
    return int.from_bytes(data[at : at + size], "big")


def _little(data: bytes, at: int, size: int) -> int:
    return int.from_bytes(data[at : at + size], "little")


def _jpeg_size(data: bytes) -> tuple[int, int]:
    at = 2
    while data[at : at + 1] == b"\xff" and at + 9 <= len(data):
        marker = data[at + 1]
        if 0xC0 <= marker <= 0xCF and marker not in (0xC4, 0xC8, 0xCC):  # the start of a frame
            return _big(data, at + 7, 2), _big(data, at + 5, 2)
        at += 1 if marker == 0xFF else 2 + _big(data, at + 2, 2)
    return 0, 0


def _webp_size(data: bytes) -> tuple[int, int]:
    if data[12:16] == b"VP8X":
        return _little(data, 24, 3) + 1, _little(data, 27, 3) + 1
    if data[12:16] == b"VP8L":
        bits = _little(data, 21, 4)
        return (bits & 0x3FFF) + 1, (bits >> 14 & 0x3FFF) + 1
    return _little(data, 26, 2) & 0x3FFF, _little(data, 28, 2) & 0x3FFF


def size_of(data: bytes) -> tuple[int, int]:
    """Width and height from the header; a zero if it is broken."""
    kind = type_of(data)
    if kind == "image/png":
        return (_big(data, 16, 4), _big(data, 20, 4)) if data[12:16] == b"IHDR" else (0, 0)
    if kind == "image/gif":
        return _little(data, 6, 2), _little(data, 8, 2)
    return _jpeg_size(data) if kind == "image/jpeg" else _webp_size(data)


def fits(data: bytes) -> bool:
    return len(data) <= BYTES_MAX and max(size_of(data)) <= SIDE_MAX


def shrink(data: bytes) -> bytes | None:
    """A copy within the size limits. None if Pillow is missing or fails."""
    try:
        picture = __import__("PIL.Image").Image.open(io.BytesIO(data))
        picture.thumbnail((SIDE_MAX, SIDE_MAX))
        for form, mode in (("PNG", "RGBA"), ("JPEG", "RGB")):
            out = io.BytesIO()
            picture.convert(mode).save(out, form)
            if fits(out.getvalue()):
                return out.getvalue()
    except Exception:
        pass
    return None


def send(data: bytes) -> None:
    import binascii

    daemon_link.report(image=binascii.b2a_base64(data, newline=False).decode(), type=type_of(data))

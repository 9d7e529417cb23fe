"""Whether an image file is complete. One that a model's provider cannot decode makes every later
request of the conversation fail."""

from __future__ import annotations

import re
import struct
import zlib

from ..common import images

_PIECE = 1 << 14  # of compressed data, which may grow a thousandfold
# In a JPEG's scan, 0xFF is followed by a zero or a restart marker.
_JPEG_MARKER = re.compile(rb"\xff[^\x00\xd0-\xd7\xff]")


def _png(data: bytes) -> bool:
    pixels = zlib.decompressobj()
    at, kind = 8, b""
    while kind != b"IEND":
        length, kind = struct.unpack_from(">I4s", data, at)
        end = at + 8 + length
        if struct.unpack_from(">I", data, end)[0] != zlib.crc32(data[at + 4 : end]):
            return False
        if kind == b"IDAT":
            for start in range(at + 8, end, _PIECE):
                pixels.decompress(data[start : min(start + _PIECE, end)])
        at = end + 4
    return pixels.eof


def _jpeg(data: bytes) -> bool:
    at, has_scan = 2, False
    while marker := _JPEG_MARKER.search(data, at):
        if marker[0] == b"\xff\xd9":
            return has_scan
        has_scan |= marker[0] == b"\xff\xda"
        at = marker.end() + struct.unpack_from(">H", data, marker.end())[0]
    return False


def _gif_palette_size(flags: int) -> int:
    return 6 << (flags & 7) if flags & 0x80 else 0


def _gif(data: bytes) -> bool:
    at, has_frame = 13 + _gif_palette_size(data[10]), False
    while data[at] in b",!":  # a frame or an extension
        is_frame = data[at] == ord(",")
        has_frame |= is_frame
        at += 11 + _gif_palette_size(data[at + 9]) if is_frame else 2
        while data[at]:
            at += data[at] + 1
        at += 1
    return has_frame and data[at] == ord(";")


def _webp(data: bytes) -> bool:
    at, end = 12, 8 + struct.unpack_from("<I", data, 4)[0]
    has_frame = False
    while at < end:
        kind, length = struct.unpack_from("<4sI", data, at)
        has_frame |= kind in (b"VP8 ", b"VP8L", b"ANMF")
        at += 8 + length + length % 2
    return has_frame and at == end <= len(data)


_CHECKS = {"image/png": _png, "image/jpeg": _jpeg, "image/gif": _gif, "image/webp": _webp}


def is_whole(data: bytes) -> bool:
    kind = images.type_of(data)
    try:
        return kind is not None and _CHECKS[kind](data)
    except (IndexError, struct.error, zlib.error):
        return False

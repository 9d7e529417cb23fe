"""The HTTP heads that code sends to the proxy in init. http_head.py is loaded by itself."""

from __future__ import annotations

import runpy
from pathlib import Path
from types import SimpleNamespace

import guest

http_head = SimpleNamespace(**runpy.run_path(f"{Path(guest.__file__).parent}/init/http_head.py"))
UNIMPORTED = [value for value in vars(http_head).values() if hasattr(value, "__code__")]


def take_head(data: bytes, piece: int) -> tuple[list[bytes] | None, bytes]:
    pending = bytearray()
    for at in range(0, len(data), piece):
        pending += data[at : at + piece]
        if lines := http_head.take(pending):
            return lines, bytes(pending) + data[at + piece :]
    return None, bytes(pending)


def check_passed_on(head: bytes, dropped: bytes) -> list[bytes]:
    """It is one whole head, without the field that must not pass."""
    lines = head.split(b"\r\n")
    assert lines[-2:] == [b"", b""]
    assert not any(b"\r" in line or b"\n" in line for line in lines)
    assert all(lines[1:-2])
    assert not any(line.lower().startswith(dropped) for line in lines[1:])
    return lines


def check(data: bytes) -> None:
    """The proxy in init catches only ValueError, and anything else would end the sandbox."""
    lines, rest = take_head(data, len(data) + 1)
    assert take_head(data, 1 + len(data) % 7) == (lines, rest)
    if not lines:
        return
    head, interim = http_head.response(lines)
    if not interim and b" 1" not in lines[0]:
        check_passed_on(head, b"x-sandboxd-proxy:")
    try:
        host, port, head = http_head.request(lines)
    except ValueError:
        return
    assert 0 < len(host) <= 300 and port >= 0
    if head is not None:
        fields = check_passed_on(head, b"proxy-authorization:")[1:]
        assert sum(field.lower().startswith(b"host:") for field in fields) == 1

"""The heads of the HTTP messages that pass through the proxy: reading and rewriting them."""

from __future__ import annotations

SIZE_MAX = 1 << 16
ESTABLISHED = b"HTTP/1.1 200 Connection established\r\n\r\n"

_MARK = b"X-Sandboxd-Proxy"  # on the proxy's own answers, and taken off a server's
_HOP_BY_HOP = (b"connection", b"keep-alive", b"proxy-connection", b"proxy-authorization")


def take(pending: bytearray) -> list[bytes] | None:
    """Removes a whole head from the front of `pending`, and returns its lines."""
    ends = [at + len(end) for end in (b"\n\r\n", b"\n\n") if (at := pending.find(end)) >= 0]
    if not ends:
        if len(pending) > SIZE_MAX:
            raise ValueError(f"an HTTP head is longer than {SIZE_MAX} bytes")
        return None
    head = bytes(pending[: min(ends)])
    del pending[: min(ends)]
    # A lone CR ends no line. As an empty one, it would cut off the fields that are added.
    return head.rstrip(b"\r\n").replace(b"\r\n", b"\n").replace(b"\r", b" ").split(b"\n")


def _passed_on(
    first: bytes, fields: list[bytes], dropped: bytes, connection: bytes = b"close"
) -> bytes:
    """Sets Connection, since a client would reuse a kept-alive one for any other host."""
    names = (*_HOP_BY_HOP, dropped.lower())
    kept = [field for field in fields if field.partition(b":")[0].strip().lower() not in names]
    return b"\r\n".join([first, *kept, b"Connection: " + connection, b"", b""])


def _host_and_port(authority: bytes, usual_port: int) -> tuple[str, int]:
    host, colon, port = authority.rpartition(b":")
    if not colon or b"]" in port:
        host, port = authority, b""
    if not host or len(authority) > 300 or (port and not port.isdigit()):
        raise ValueError("the request names no valid host and port")
    return host.decode("ascii", "replace"), int(port or usual_port)


def request(lines: list[bytes]) -> tuple[str, int, bytes | None]:
    """The host and port that are asked for, and the head to send there: None for a CONNECT."""
    words = lines[0].split()
    if len(words) == 3 and words[0] == b"CONNECT":
        return (*_host_and_port(words[1], 443), None)
    if len(words) != 3 or not words[1].lower().startswith(b"http://"):
        raise ValueError("this is a proxy: ask for a whole http:// URL, or use CONNECT")
    method, url, version = words
    rest = url[len(b"http://") :].partition(b"#")[0]
    authority = rest.partition(b"/")[0].partition(b"?")[0]
    path = rest[len(authority) :]
    authority = authority.rpartition(b"@")[2]
    first = b"%s /%s %s\r\nHost: %s" % (method, path.removeprefix(b"/"), version, authority)
    upgrades = any(field.lower().startswith(b"upgrade:") for field in lines[1:])
    head = _passed_on(first, lines[1:], b"Host", b"Upgrade" if upgrades else b"close")
    return (*_host_and_port(authority, 80), head)


def response(lines: list[bytes]) -> tuple[bytes, bool]:
    """The head to pass on, and whether another is to follow, as after 100 Continue."""
    status = lines[0].partition(b" ")[2][:3]
    if status.startswith(b"1"):
        return b"\r\n".join([*lines, b"", b""]), status != b"101"
    return _passed_on(lines[0], lines[1:], _MARK), False


def failure(status: int, reason: str) -> bytes:
    """Most clients show only the status line of a refused CONNECT, so the reason goes there too."""
    words = reason.encode("ascii", "replace")
    fields = [b"Content-Type: text/plain", b"Content-Length: %d" % (len(words) + 1), _MARK + b": 1"]
    return _passed_on(b"HTTP/1.1 %d %s" % (status, words), fields, b"") + words + b"\n"

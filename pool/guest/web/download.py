"""Gets a URL by way of the sandbox's proxy. The proxy checks each redirect as a new request."""

from __future__ import annotations

import base64
import os
import re
import socket
import zlib
from contextlib import ExitStack
from http.client import HTTPException, HTTPResponse
from typing import NamedTuple
from urllib.parse import quote, unquote_to_bytes, urljoin, urlsplit

from ..common.daemon_link import Failure

BYTES_MAX = 10 << 20  # as sent, and again as expanded
REDIRECTS_MAX = 10
TOO_LONG = f"it is larger than {BYTES_MAX >> 20} MiB"

_KEPT_IN_URLS = "!$%&'()*+,/:;=?@[]~"
# Servers put other words in Content-Encoding too, such as "UTF-8", and browsers pass over them.
_CODINGS = ("br", "compress", "dcb", "dcz", "deflate", "gzip", "x-compress", "x-gzip", "zstd")
_HEADERS = (
    "User-Agent: Mozilla/5.0 (compatible; sandboxd)\r\n"
    "Accept: text/html,application/xhtml+xml,*/*;q=0.8\r\n"
    "Accept-Encoding: gzip, deflate\r\n"
    "Connection: close\r\n"
)


class Address:
    """An http or https URL, in the pieces that a request needs, all of them plain ASCII."""

    def __init__(self, url: str) -> None:
        parts = urlsplit(url.strip())
        if parts.scheme not in ("http", "https"):
            raise ValueError("it must start with http:// or https://")
        try:
            self.host = (parts.hostname or "").encode("idna").decode()
        except UnicodeError:
            self.host = ""
        if not re.fullmatch(r"[-\w.:]+", self.host):
            raise ValueError("it names no valid host")
        self.secure = parts.scheme == "https"
        host = f"[{self.host}]" if ":" in self.host else self.host
        self.authority = host if parts.port is None else f"{host}:{parts.port}"
        self.endpoint = f"{host}:443" if parts.port is None else self.authority
        target = (parts.path or "/") + (parts.query and "?" + parts.query)
        self.target = quote(target, _KEPT_IN_URLS, errors="surrogateescape")
        self.url = f"{parts.scheme}://{self.authority}{self.target}"
        self.fragment = parts.fragment and "#" + parts.fragment  # a page's scripts may go by it
        self.login = ""  # the header
        if parts.username:
            secret = unquote_to_bytes(f"{parts.username}:{parts.password or ''}")
            self.login = f"Authorization: Basic {base64.b64encode(secret).decode()}\r\n"


class Reply(NamedTuple):
    url: str
    head: HTTPResponse
    body: bytes
    cut: str  # why the body is not whole, if it is not


def proxy() -> str:
    if not (url := os.environ.get("http_proxy")):
        raise Failure(
            "This sandbox has no network. List the hosts that it may reach in the profile's "
            '"network.allow" setting.'
        )
    return url


def _ask(line: socket.socket, method: str, target: str, headers: str) -> HTTPResponse:
    line.sendall(f"{method} {target} HTTP/1.1\r\n{headers}\r\n".encode())
    response = HTTPResponse(line, method=method)
    response.begin()
    while response.status < 200:  # such as Early Hints; the real answer follows
        response.headers = None  # type: ignore[assignment]
        response.begin()
    return response


def _check_proxy(address: Address, response: HTTPResponse) -> None:
    if response.getheader("X-Sandboxd-Proxy") and response.status >= 400:
        words = response.read(2000).decode("utf-8", "replace").strip()
        raise Failure(f"Cannot fetch {address.url}: {words or response.reason}")


def _secure(line: socket.socket, address: Address) -> socket.socket:
    import ssl

    with _ask(line, "CONNECT", address.endpoint, f"Host: {address.endpoint}\r\n") as response:
        _check_proxy(address, response)
        if response.status != 200:
            raise OSError(f"the proxy answered {response.status} {response.reason}")
    try:
        return ssl.create_default_context().wrap_socket(line, server_hostname=address.host)
    except ssl.SSLCertVerificationError as error:
        raise OSError(f"its TLS certificate is not trusted ({error.verify_message})") from error
    except ssl.SSLError as error:
        raise OSError(f"the TLS handshake failed ({error.reason or error})") from error


def _open(address: Address, stack: ExitStack) -> HTTPResponse:
    via = urlsplit(proxy())
    line = stack.enter_context(socket.create_connection((via.hostname, via.port or 80)))
    headers = f"Host: {address.authority}\r\n{_HEADERS}{address.login}"
    if address.secure:
        line = stack.enter_context(_secure(line, address))
        return stack.enter_context(_ask(line, "GET", address.target, headers))
    response = stack.enter_context(_ask(line, "GET", address.url, headers))
    _check_proxy(address, response)
    return response


def _read(response: HTTPResponse) -> tuple[bytes, str]:
    body = bytearray()
    try:
        while len(body) <= BYTES_MAX and (piece := response.read1(1 << 16)):
            body += piece
        broken = bool(response.length)
    except (OSError, HTTPException):
        broken = True
    if len(body) > BYTES_MAX:
        return bytes(body[:BYTES_MAX]), TOO_LONG
    return bytes(body), "the connection broke before its end" if broken else ""


def _expand(data: bytes, coding: str) -> tuple[bytes, str]:
    if coding not in ("gzip", "x-gzip", "deflate"):
        raise OSError(f"it came encoded as '{coding}'; only gzip and deflate can be read")
    # "deflate" ought to have zlib's header, and often has none.
    bare = coding == "deflate" and (data[0] & 15 != 8 or int.from_bytes(data[:2], "big") % 31)
    body = bytearray()
    at = 0
    while at == 0 or data.startswith(b"\x1f\x8b", at):  # gzip may have several members
        stream = zlib.decompressobj(-zlib.MAX_WBITS if bare else 32 + zlib.MAX_WBITS)
        while not stream.eof:
            if not (piece := data[at : at + 1024]):  # which expands to 1 MiB at most
                return bytes(body), "its compressed data ends early"
            body += stream.decompress(piece)
            at += len(piece) - len(stream.unused_data)
            if len(body) > BYTES_MAX:
                return bytes(body[:BYTES_MAX]), TOO_LONG
    return bytes(body), ""


def _receive(address: Address, response: HTTPResponse) -> Reply:
    body, cut = _read(response)
    for coding in reversed(response.getheader("Content-Encoding", "").lower().split(",", 2)):
        if body and coding.strip() in _CODINGS:
            body, short = _expand(body, coding.strip())
            cut = cut or short
    return Reply(address.url, response, body, cut)


def _redirected(address: Address, location: str) -> Address:
    location = location.encode("latin-1").decode("utf-8", "surrogateescape")
    try:
        following = Address(urljoin(address.url, location))
    except ValueError as error:
        raise Failure(
            f"{address.url} redirects to {location!a:.200}, which cannot be fetched: {error}"
        ) from error
    if (following.secure, following.authority) == (address.secure, address.authority):
        following.login = following.login or address.login
    return following


def _explain(error: Exception) -> str:
    if isinstance(error, zlib.error):
        return "its compressed data is damaged"
    if isinstance(error, ConnectionResetError):
        return "the server closed the connection without an answer"
    if isinstance(error, HTTPException):
        return f"the answer is not valid HTTP ({error!r:.200})"
    return getattr(error, "strerror", None) or str(error)


def get(address: Address) -> Reply:
    """The last reply, whatever its status. The daemon holds the deadline."""
    first = address.url
    for _ in range(REDIRECTS_MAX + 1):
        try:
            with ExitStack() as stack:
                response = _open(address, stack)
                location = response.headers.get("Location")
                if response.status not in (301, 302, 303, 307, 308) or not location:
                    return _receive(address, response)
        except (OSError, HTTPException, ImportError, ValueError, zlib.error) as error:
            raise Failure(f"Cannot fetch {address.url}: {_explain(error)}") from error
        address = _redirected(address, location)
    raise Failure(f"{first} redirects more than {REDIRECTS_MAX} times, last to {address.url}")

"""web_fetch: shows what is at a URL, at most the request's "cap" bytes at a time."""

from __future__ import annotations

import io
import re
import sys
from collections.abc import Iterator

from ..common import daemon_link, images, syscalls
from ..files import read
from . import decoding, download, extract, html_tree, markdown

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ..common.frames import Message

_HTML = ("text/html", "application/xhtml+xml")
_UNTYPED = ("", "application/octet-stream")
_LOOKS_LIKE_HTML = re.compile(rb"(\xef\xbb\xbf)?\s*<(!doctype html|html|head|body)[\s>]", re.I)
_REFRESH = re.compile(r"""url\s*=\s*["']?([^"']+)""", re.I)
_BY_OTHER_MEANS = "Download it with run_python or run_command."
_IF_UTF16 = "If it is UTF-16 text, give encoding utf-16le or utf-16be."
_BINARY_SAMPLE = 1 << 16  # characters among which a NUL marks a binary file
_SCANT = 200  # characters; a page with fewer may be only the shell of an application
_ERROR_PAGE_MAX = 1 << 20
_ADVICE = {
    **dict.fromkeys((301, 302, 303, 307, 308), "It redirects, but does not say where."),
    401: "The page needs a login.",
    403: "The server refuses this request.",
    404: "There is no such page; check the URL.",
    429: "The server wants fewer requests; try again later.",
}


def _media_type(reply: download.Reply) -> str:
    kind = reply.head.headers.get("Content-Type", "").partition(";")[0].strip().lower()[:100]
    return "text/html" if kind in _UNTYPED and _LOOKS_LIKE_HTML.match(reply.body) else kind


def _is_binary(text: str) -> bool:
    return "\0" in text[:_BINARY_SAMPLE] or text.startswith("%PDF-")


def _text(reply: download.Reply, encoding: str) -> str:
    kind = _media_type(reply)
    text, notice = decoding.decode(reply, kind in _HTML, encoding)
    if kind not in _HTML and _is_binary(text):
        size = f"{'at least ' if reply.cut else ''}{len(reply.body)} bytes"
        what = kind or "of no stated type"
        advice = _BY_OTHER_MEANS + f" {_IF_UTF16}" * kind.startswith("text/")
        raise daemon_link.Failure(f"{reply.url} is a binary file ({what}, {size}). {advice}")
    if "\0" in text[:_BINARY_SAMPLE]:
        notice = f"The page has NUL bytes. {_IF_UTF16}"
    if notice:
        daemon_link.report(notice=notice)
    return text


def _refusal(reply: download.Reply, encoding: str) -> daemon_link.Failure:
    status = reply.head.status
    heading = f"HTTP {status} {markdown.one_line(reply.head.reason):.100}".rstrip()
    words = [f"{reply.url} answered {heading}."]
    if advice := _ADVICE.get(status, "The fault is the server's." if status >= 500 else ""):
        words.append(advice)
    if wait := reply.head.getheader("Retry-After"):
        words.append(f"Retry-After: {markdown.one_line(wait):.40}.")
    is_html = _media_type(reply) in _HTML
    text = decoding.decode(reply, is_html, encoding)[0][:_ERROR_PAGE_MAX]
    if is_html:
        text = extract.convert(html_tree.Document(text), reply.url, tidy=True)[0]
    if not _is_binary(text) and (text := markdown.one_line(text)):
        words.append(f"It says: {text:.500}")
    return daemon_link.Failure(" ".join(words))


def _selected(document: html_tree.Document, base: str, selector: str) -> tuple[str, bool]:
    from . import css

    if not (found := css.select(document.root, selector)):
        raise daemon_link.Failure(
            f"Nothing on the page matches the selector '{selector}'. Fetch it without one to see "
            "what is there; what its scripts add needs render."
        )
    text, whole = extract.convert(document, base, False, found)
    if not text:
        raise daemon_link.Failure(
            f"What matches the selector '{selector}' is hidden, or has no text"
        )
    return text, whole


def _from_html(request: Message, url: str, document: html_tree.Document) -> str:
    base = extract.resolve(url, document.base or "") or url
    if selector := request.get("selector", "").strip():
        text, whole = _selected(document, base, selector)
    else:
        text, whole = extract.convert(document, base, tidy=True)
        scant = len(text) < _SCANT
        if not text:
            text, whole = extract.convert(document, base, tidy=False)
        if scant and not request.get("render"):
            if any(each.name == "script" for each in document.root.walk()):
                daemon_link.report(notice="The page may be made by its scripts; render runs them.")
    if not whole:
        daemon_link.report(notice="Only the start of the page was read: it has too many elements.")
    for meta in document.metas:
        target = meta.get("http-equiv").lower() == "refresh" and _REFRESH.search(
            meta.get("content")
        )
        if target and (onward := extract.resolve(base, target[1])):
            daemon_link.report(notice=f"The page sends browsers on to {onward}")
            break
    title = markdown.escape(markdown.one_line(document.title or "")[:500])
    return "".join(part + "\n" for part in (title and f"Title: {title}\n", text) if part)


def _note_source(address: download.Address, url: str, cut: str) -> None:
    if url.partition("#")[0] != address.url:
        daemon_link.report(notice=f"Redirected to {url}")
    if cut:
        daemon_link.report(notice=f"Only the start of the page was read: {cut}.")


def _downloaded(request: Message, address: download.Address, unrendered: str = "") -> str | None:
    """The text; None for an image, which has been shown."""
    encoding = request.get("encoding", "").strip()
    decoding.check(encoding)
    reply = download.get(address)
    if reply.head.status >= 300:
        raise _refusal(reply, encoding)
    kind = _media_type(reply)
    if unrendered and kind in _HTML:
        raise daemon_link.Failure(
            f"Chromium cannot show {reply.url}: {unrendered}. Try without render."
        )
    if request.get("selector", "").strip() and kind not in _HTML:
        raise daemon_link.Failure(
            f"A selector needs HTML, and {reply.url} is {kind or 'of no stated type'}; leave it out"
        )

    is_image = images.type_of(reply.body)
    text = None if is_image else _text(reply, encoding)
    if is_image and reply.cut:
        raise daemon_link.Failure(f"Cannot show the image at {reply.url}: {reply.cut}")
    _note_source(address, reply.url, reply.cut)
    if text is None:
        read.show_image(reply.url, reply.body, len(reply.body))
    elif kind in _HTML:
        return _from_html(request, reply.url, html_tree.Document(text, is_xml=kind != "text/html"))
    return text


def _rendered(request: Message, address: download.Address) -> str | None:
    from . import browser

    try:
        page = browser.render(address.url + address.fragment)
    except browser.NotRendered as reason:
        return _downloaded(request, address, str(reason))
    _note_source(address, page.url, download.TOO_LONG * (len(page.html) > download.BYTES_MAX))
    if not page.settled:
        daemon_link.report(notice=f"The page was still loading after {browser.SETTLE_MAX}s.")
    return _from_html(request, page.url, html_tree.Document(page.html))


def _lines(data: bytes, cap: int) -> Iterator[int]:
    """Where each line ends. One that is longer than a page counts as several."""
    text = io.BytesIO(data)
    while text.readline(cap):
        end = text.tell()
        while end < len(data) and data[end] & 0xC0 == 0x80:  # inside a character
            end = text.seek(end - 1)
        yield end


def _print_page(data: bytes, first: int, cap: int) -> None:
    start = stop = last = count = 0
    for count, end in enumerate(_lines(data, cap), 1):
        if count < first:
            start = end
        elif end - start <= cap:
            stop, last = end, count
    if first > max(count, 1):
        raise daemon_link.Failure(f"offset {first} is past the end: the page has {count} lines")
    if not data:
        daemon_link.report(notice="The page has no text.")
    elif last < count:
        daemon_link.report(
            notice=f"Lines {first}-{last} of {count}. For more, use offset={last + 1}."
        )
    syscalls.write_all(1, data[start:stop])


def run(request: Message, _body: bytes) -> int:
    try:
        address = download.Address(request["url"])
    except ValueError as error:
        raise daemon_link.Failure(f"Cannot fetch '{request['url']:.200}': {error}") from error
    download.proxy()
    sys.setrecursionlimit(20 * html_tree.DEPTH_MAX)
    text = (_rendered if request.get("render") else _downloaded)(request, address)
    if text is not None:
        _print_page(text.encode(), request.get("offset", 1), request["cap"])
    return 0

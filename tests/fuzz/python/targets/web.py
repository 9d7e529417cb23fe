"""web_fetch. The input is a selector, an encoding, and the replies of servers, one per request."""

from __future__ import annotations

import contextlib
import io
import re
import sys
from http.client import HTTPResponse

from guest.common.daemon_link import Failure
from guest.web import css, decoding, download, extract, fetch, html_tree

from . import stand_in

_TAGS = sorted({*html_tree.BLOCKS, *html_tree._GROUPS_OF, *html_tree._RAW, *extract._HANDLERS})
_TAGS += "base body head meta mfrac msubsup noscript option span".split()
WORDS = [
    word.encode()
    for word in (
        *(form.format(name) for name in _TAGS for form in ("<{}>", "</{}>")),
        *(
            f" {name}="
            for name in "alt class colspan hidden href id role rowspan src start".split()
        ),
        *decoding._ALIASES,
        *decoding._MEANT,
        *"""&#0; &#xd800; &#x85; &#27; &lt; &amp <!-- --> <![CDATA[ ]]> /> ` ``` | ! [ ]( \\ \\0
        \\d800 :not( :is( :has( ) :nth-child( :only-of-type :empty 2n+1 -n [a~=b] > + ~ , * ² ٣
        \u2028 \ufeff İ javascript: //[ http:// https:// %ff @ :99999 xn-- gzip deflate""".split(),
        *("\r\n", "\r\nLocation: ", "\r\nContent-Length: ", "\r\nTransfer-Encoding: chunked"),
    )
]
_WHOLE = 1 << 26  # a cap that no page reaches


class Server:
    """In the place of the socket to the proxy."""

    def __init__(self, replies: bytes) -> None:
        self.replies = replies.split(stand_in.SEPARATOR)

    def sendall(self, request: bytes) -> None:
        """No redirect adds a line or a word to the request."""
        assert re.fullmatch(
            rb"GET https?://[!-~]+ HTTP/1.1\r\nHost: [!-~]+\r\n(Authorization: [ -~]+\r\n)?\r\n",
            request,
        )

    def makefile(self, _mode: str) -> io.BufferedReader:
        return io.BufferedReader(io.BytesIO(self.replies.pop(0) if self.replies else b""))

    def open(self, address: download.Address, stack: contextlib.ExitStack) -> HTTPResponse:
        headers = f"Host: {address.authority}\r\n{address.login}"
        return stack.enter_context(download._ask(self, "GET", address.url, headers))


def check_tree(element: html_tree.Element, depth: int = 0) -> None:
    assert depth <= html_tree.DEPTH_MAX
    for child in element.elements():
        assert child.parent is element
        check_tree(child, depth + 1)


def check_selector(root: html_tree.Element, selector: str) -> None:
    """What it matches and what it does not make up the page, and :has() agrees with it."""
    try:
        found = css.select(root, selector)
        others = css.select(root, f":not({selector.strip()})")
        parents = css.select(root, f":has(> :is({selector.strip()}))")
    except (Failure, RecursionError):
        return
    assert others == set(root.walk()) - found
    assert parents == {element.parent for element in found} - {None}


def check_markdown(text: str) -> None:
    """A page's text does not become a control character, a tag, or a link of another scheme."""
    assert not re.search("[\0-\x08\x0e-\x1f\x7f-\x9f]", text)
    plain = re.sub(r"\\.", "x", text)
    if "`" not in plain:  # nothing is escaped in code
        assert not re.search(r"<[a-zA-Z/!?]", plain)
        assert not re.search(r"\]\((?!(?i:https?|ftp|mailto|tel):)", re.sub(r"\(\S*?\)", "", plain))


def show(replies: bytes, **request: object) -> stand_in.Outcome:
    from_html = fetch._from_html

    def checked(request: dict, url: str, document: html_tree.Document) -> str:
        check_tree(document.root)
        check_selector(document.root, request["selector"])
        check_markdown(text := from_html(request, url, document))
        return text

    limit = sys.getrecursionlimit()
    try:
        with stand_in.replaced(download, _open=Server(replies).open, proxy=str):
            with stand_in.replaced(fetch, _from_html=checked):
                return stand_in.perform(fetch.run, url="http://site.test/a/b", **request)
    finally:
        sys.setrecursionlimit(limit)


def check(data: bytes) -> None:
    selector, encoding, replies = stand_in.fields(data, 3)
    request = {"selector": stand_in.text(selector), "encoding": stand_in.text(encoding)}
    whole = show(replies, cap=_WHOLE, **request)
    assert not (whole.error and whole.output)
    # Pages keep to the cap, and make up the text.
    text, shown, offset = whole.output.encode(), "", 1
    cap = 16 + len(text) // 3
    while offset:
        page = stand_in.perform(
            lambda at, _: fetch._print_page(text, **at) or 0, first=offset, cap=cap
        )
        assert not page.error and len(page.output.encode()) <= cap
        shown += page.output
        offset = stand_in.next_offset(page)
    assert shown == whole.output

"""web_search, against stand-ins on loopback that answer as SearXNG and Brave document."""

import gzip
import json
from urllib.parse import parse_qs, urlsplit

import pytest
import sites
from harness import MIB, default_profile

KEY = "key-0123456789"
HIT = {"title": "A &amp; <strong>B</strong>", "url": "https://example.test/?a=1&amp=2"}
SEARXNG = {"results": [{**HIT, "content": "one\n2. forged"}] * 30, "answers": [{"answer": "42"}]}
BRAVE = {"type": "search", "web": {"results": [{**HIT, "description": "it&#x27;s", "age": "May"}]}}


@pytest.fixture
def service():
    """Gives its `replies` in turn: each a body, a status and headers."""

    def serve(request):
        body, status, headers = server.replies.pop(0)
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        request.answer(data, status, **headers)

    with sites.serving(serve) as server:
        yield server


@pytest.fixture
def search(unstarted, service):
    def call(provider, *replies, query="q", **settings):
        service.replies = list(replies)
        settings = {"provider": provider, "url": service.url, "key": KEY, **settings}
        unstarted.configure(default_profile(tools=["web_search"], warm=0, web_search=settings))
        return unstarted.start().client().call("web_search", query=query)

    return call


def test_web_tools_are_off_until_listed(client):
    assert client.call("web_search", query="q").status == "denied"
    assert client.call("web_fetch", url="http://example.invalid").status == "denied"


def test_searxng(search, service):
    query = "a&format=html #é\r\nX: y"
    result = search("searxng", (SEARXNG, 200, {}), query=query)
    assert result.stdout[:4] == ["Answer: 42", "1. A & B", f"   {HIT['url']}", "   one 2. forged"]
    assert len(result.stdout) == 1 + 3 * 10
    asked = urlsplit(service.seen[0].path)
    assert (asked.path, parse_qs(asked.query)) == ("/search", {"q": [query], "format": ["json"]})


def test_searxng_gets_the_headers_that_its_limiter_requires(search, service):
    reply = gzip.compress(json.dumps(SEARXNG).encode())
    assert search("searxng", (reply, 200, {"Content_Encoding": "gzip"})).status == "success"
    headers = service.seen[0].headers
    assert "text/html" in headers["Accept"] and headers["Accept-Language"]
    assert headers["Accept-Encoding"] == "gzip"


def test_searxng_answers_and_infoboxes_are_shown(search):
    weather = {
        "location": {"name": "Oslo"},
        "condition": "fog",
        "temperature": {"val": -1.5, "unit": "°C"},
    }
    answers = [
        {"answer": "42", "url": "https://example.test/42"},
        {"translations": [{"text": "Haus"}, {"text": "Heim"}]},
        {"current": weather},
    ]
    infobox = {
        "infobox": "Oslo",
        "id": "https://example.test/Oslo",
        "content": "A city.\n1. forged",
        "attributes": [{"label": "Country", "value": "Norway"}, {"label": "Map", "image": {}}],
    }
    reply = {"results": [], "answers": answers, "infoboxes": [infobox]}
    assert search("searxng", (reply, 200, {})).stdout == [
        "Answer: 42",
        "   https://example.test/42",
        "Answer: Haus; Heim",
        "Answer: Oslo, fog, -1.5 °C",
        "Infobox: Oslo",
        "   https://example.test/Oslo",
        "   A city. 1. forged",
        "   Country: Norway",
    ]


def test_brave_is_sent_no_query_that_it_would_refuse(search, service, unstarted):
    assert search("brave", *[(BRAVE, 200, {})] * 2, query="é" * 400).status == "success"
    client = unstarted.client()
    assert client.call("web_search", query="a  " * 50).status == "success"
    for query, counts in ("é" * 401, "401 and 1"), ("a " * 51, "102 and 51"):
        error = client.call("web_search", query=query).error
        assert f"400 characters and 50 words, and this one has {counts}" in error
    assert len(service.seen) == 2


def test_a_reply_that_is_not_utf8_is_refused_with_that_cause(search):
    reply = '{"results": [], "answers": ["名前"]}'.encode("shift_jis")
    assert "not UTF-8" in search("searxng", (reply, 200, {})).error


def test_brave_gets_the_key_and_nobody_else_does(search, service, unstarted):
    echo = {"type": "ErrorResponse", "error": {"detail": f"bad token {KEY}"}}
    result = search("brave", (BRAVE, 200, {}), (echo, 422, {}))
    assert result.stdout == ["1. A & B", f"   {HIT['url']}", "   it's", "   Dated May"]
    assert service.seen[0].path.startswith("/res/v1/web/search?")
    assert service.seen[0].headers["X-Subscription-Token"] == KEY
    refused = unstarted.client().call("web_search", query="q")
    assert "(HTTP 422): bad token ***" in refused.error
    shown = refused, unstarted.sql("SELECT * FROM runs"), unstarted.ctl("config"), unstarted.log()
    assert KEY not in repr(shown)


def limited(limit, remaining):
    headers = {"Limit": limit, "Remaining": remaining, "Reset": "1, 1419704"}
    return {}, 429, {f"X_RateLimit_{name}": value for name, value in headers.items()}


def test_short_rate_limit_is_waited_out(search):
    assert search("brave", limited("1, 0", "0, 0"), (BRAVE, 200, {})).status == "success"


@pytest.mark.parametrize(
    ("provider", "reply", "words"),
    [
        ("brave", limited("1, 2000", "1, 0"), "quota is used up for the next 16 days"),
        ("searxng", (b"", 429, {"Retry_After": 600}), "try again in"),
        ("searxng", (b"Too Many Requests", 429, {}), "pass_ip"),
        ("searxng", (b"", 302, {"Location": "/"}), "pass_ip"),
        ("searxng", (gzip.compress(bytes(5 * MIB)), 200, {"Content_Encoding": "gzip"}), "4 MiB"),
        ("searxng", (b"<html>", 403, {}), "search.formats"),
        ("searxng", (b"<html>", 200, {}), "check web_search.url"),
        ("searxng", (b"", 302, {"Location": "http://example.invalid"}), "Check web_search.url"),
        ("searxng", (bytes(5 * MIB), 200, {}), "more than 4 MiB"),
        ("searxng", ({"results": [], "unresponsive_engines": [["a", "b"]]}, 200, {}), "a: b"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_failure_names_its_cause(search, provider, reply, words):
    result = search(provider, reply)
    assert result.status == "error"
    assert words in result.error


def test_a_query_that_searxng_sends_elsewhere_is_named_as_the_cause(search):
    result = search("searxng", (b"", 302, {"Location": "http://example.invalid"}), query="!!g q")
    assert 'Leave "!!" out of the query' in result.error


def test_empty_search_is_no_failure(search):
    assert search("brave", ({"type": "search"}, 200, {})).stdout == ["No results."]


def test_missing_setting_is_named(search):
    assert "web_search.url" in search("searxng", url="").error

"""web_fetch, from real sandboxes through the proxy, against servers on loopback."""

import base64
import contextlib
import gzip
import itertools
import re
import shutil
import threading
import zlib

import pytest
import sites
from harness import MIB, PATIENCE, Daemon, default_profile, scaled

PIXEL = base64.b64decode("R0lGODlhAQABAAAAACH5BAEKAAEALAAAAAABAAEAAAICTAEAOw==")
HAS_CHROMIUM = bool(shutil.which("chromium", path="/usr/bin:/bin:/usr/local/bin"))


class Site:
    """A server that sends the answers that it is given, byte for byte."""

    def __init__(self, stack, certificate=None):
        self.answers, self.numbers = {}, itertools.count()
        server = stack.enter_context(sites.serving(self.serve, certificate))
        self.host, self.url, self.requests = server.place, server.url, server.seen

    def serve(self, request):
        answer = self.answers.get(request.path, b"HTTP/1.0 404 Not Found\r\n\r\n")
        answer() if callable(answer) else request.wfile.write(answer)
        request.close_connection = True

    def raw(self, answer, path=None):
        path = path or f"/pages/{next(self.numbers)}"
        self.answers[path] = answer
        return self.url + path

    def page(self, body="", kind="text/html", status="200 OK", path=None, **headers):
        body = body.encode() if isinstance(body, str) else body
        headers = {"Content_Type": kind, "Content_Length": len(body), **headers}
        lines = [f"{k.replace('_', '-')}: {v}\r\n" for k, v in headers.items() if v is not None]
        return self.raw(f"HTTP/1.0 {status}\r\n{''.join(lines)}\r\n".encode() + body, path)

    def redirect(self, location, **options):
        return self.page(status="302 Found", Location=location, **options)


class Web:
    """Three sites, and one daemon whose profiles may reach them."""

    def __init__(self, stack, folders):
        ours = sites.make_certificate(folders.mktemp("trusted"))
        self.site = Site(stack)
        self.secure = Site(stack, ours)
        self.untrusted = Site(stack, sites.make_certificate(folders.mktemp("untrusted")))
        allow = [site.host for site in (self.site, self.secure, self.untrusted)]
        config = default_profile(
            tools=["web_fetch"], network={"allow": allow}, warm=0, limits={"timeout": scaled(30)}
        )
        config["profiles"].update(
            small={"limits": {"output": 100}},
            hasty={"limits": {"timeout": scaled(1)}},
            closed={"network": {"allow": []}},
            bare={"env": {"PATH": "/nowhere"}},
        )
        self.daemon = Daemon(config, env={"SSL_CERT_FILE": str(ours)})
        stack.callback(self.daemon.close)
        self.clients = {}
        self.daemon.start()

    def fetch(self, url, profile="default", **arguments):
        if profile not in self.clients:
            self.clients[profile] = self.daemon.client("--profile", profile)
        return self.clients[profile].call("web_fetch", url=url, **arguments)

    def text(self, url, **arguments):
        result = self.fetch(url, **arguments)
        assert result.status == "success" and not result.breaches, result
        return "\n".join(result.stdout)

    def error(self, url, **arguments):
        result = self.fetch(url, **arguments)
        assert result.status == "error" and not result.stderr, result
        return result.error

    def markdown(self, html, **arguments):
        return self.text(self.site.page(html), **arguments).replace(self.site.url, "SITE")


@pytest.fixture(scope="module")
def web(tmp_path_factory):
    with contextlib.ExitStack() as stack:
        yield Web(stack, tmp_path_factory)


@pytest.fixture
def site(web):
    return web.site


ARTICLE = """<!DOCTYPE html><html><head><title> Tea &amp;
 cake </title><style>p { color: red }</style><script>if (a<b) write("<p>no")</script></head>
<body><header><a href=/>Logo</a></header><nav>Menu</nav><div role=navigation>More</div>
<main><header><h1>Tea<a href="#tea">¶</a></h1></header>
<p>Some <b>bold </b>and <em>slanted</em> text,<br>a <a href="../b c(1)?x=1&copy=2">link</a>,
<code>a`b</code>, 2<sup>10</sup> and <img src=i.png alt="a cup"><img src=spacer.gif>.
<p hidden>no<p style="display: none">no<p aria-hidden=true>no</p><!-- <p>no -->
<template><p>no</template><svg><title>no</title><path/></svg><noscript>no</noscript>
<ol start=3><li>three<ul><li>inner<li>other</ul><li><p>four<p>more</ol>
<blockquote><p>Said<blockquote>twice</blockquote></blockquote>
<pre><code class=language-c>
if (a &lt; b)
    <span>```</span>;
</code></pre><hr>
<table><caption>Prices</caption><tr><th>Kind<th>Cup<th>Pot
<tr><td rowspan=2>Green<td colspan=2>a|b<tr><td><p>1<p>2<td><a href=#n>3</a></table>
</main><footer>Legal</footer>"""

ARTICLE_READ = r"""Title: Tea & cake

# Tea

Some **bold** and *slanted* text,
a [link](SITE/b%20c%281%29?x=1&copy=2), `` a`b ``, 2^10 and ![a cup](SITE/pages/i.png).

3. three
   - inner
   - other

4. four

   more

> Said
>
> > twice

````c
if (a < b)
    ```;
````

---

Prices

| Kind | Cup | Pot |
| --- | --- | --- |
| Green | a\|b |  |
|  | 1 2 | [3](SITE/pages/tea#n) |"""


def test_a_page_becomes_its_title_and_markdown(web, site):
    assert web.text(site.page(ARTICLE, path="/pages/tea")) == ARTICLE_READ.replace("SITE", site.url)


CONVERSIONS = {
    "base": ("<base href=/docs/><a href=a>x</a>", "[x](SITE/docs/a)"),
    "useless links": ("<a href=javascript:go()>x</a> <a href=//[>y</a><a href=/></a>", "x y"),
    "link around blocks": ("<a href=/a><h2>x</h2><p>y</a>z", "## [x](SITE/a)\n\n[y](SITE/a)\n\nz"),
    "unclosed links": ("<a href=/a>x<a href=/b>y", "[x](SITE/a)[y](SITE/b)"),
    "unclosed head": ("<head><title>t</title><p>1 < 2</div></span> x", "Title: t\n\n1 < 2 x"),
    "unclosed svg": ("<svg><g><p>x", "x"),
    "wrong heading end": ("<h1>a</h2>b<dl><dt>c<dd>d<dt>e</dl>", "# a\n\nb\n\nc\nd\ne"),
    "layout": (
        "<table><td>a<td><table><td>b<td>c</table></table>",
        "a\n\n| b | c |\n| --- | --- |",
    ),
    "stray in a table": ("<table>x<form><tr><td>a<td>b</table>", "x\n\n| a | b |\n| --- | --- |"),
    "only clutter": ("<nav>x</nav>", "x"),
    "a post's header": ("<header><div><h1>a</h1></div></header><p>b", "# a\n\nb"),
    "aside": ("<p>a<aside>b<nav>c</nav></aside>", "a\n\nb"),
    "beside code": (
        "<pre><a href=#1>1</a>a\n<span class=linenos>2</span>3<button>copy</button></pre>",
        "```\na\n3\n```",
    ),
    "lines of code": ("<code>a<br>b</code>", "```\na\nb\n```"),
    "link to itself": ("<h1>a<a href=#a>\uf0c1</a></h1>", "# a"),
    "powers": ("10<sup>-<span>3</span></sup> x<sup>n+1</sup>y<sup> </sup>", "10^-3 x^(n+1)y"),
    "after a power": ("2<sup>3</sup>, 4<sup>5</sup><code>x</code>", "2^3, 4^5`x`"),
    "mathml": (
        "<math><mfrac><mn>1</mn><msup><mi>x</mi><mn>2</mn></msup></mfrac></math>",
        "`(1)/(x^(2))`",
    ),
    "tex": ("<math><mi>x</mi><annotation encoding=application/x-tex>x^2</math>", "`x^2`"),
    "formula as a picture": ("a <img aria-hidden=true alt=x^2>", "a x^2"),
    "icon": ("<a href=/a><svg aria-label=Yes><text>no</text></svg></a>", "[Yes](SITE/a)"),
    "tasks": (
        "<ul><li><input type=checkbox disabled checked>a<li><input type=checkbox disabled>b",
        "- ☑ a\n- ☐ b",
    ),
    "countdown": ("<ol reversed><li>a<li>b</ol>", "2. a\n1. b"),
    "forged reference": ("&amp;lt; a&amp;b", r"\&lt; a&b"),
    "forged link": (r"[a](b) \[c](d) &lt;e:f>", r"\[a\](b) \\\[c\](d) \<e:f>"),
    "forged in a link": (
        "!<a href='/a)[b](c'>d](e)<code>](f)</code></a>",
        r"! [d\](e)\](f)](SITE/a%29[b]%28c)",
    ),
    "forged in alt": ("<img src=/a alt='](b)'>", r"![\](b)](SITE/a)"),
    "forged in title": ("<title>[a](b)</title>c", "Title: \\[a\\](b)\n\nc"),
    "forged by code": ("<code>a</code><code>`[b](c)</code>", "`a` `` `[b](c) ``"),
    "forged in a cell": (
        "<table><td><code>|[a](b)</code><td>c",
        "| \\|\\[a\\](b) | c |\n| --- | --- |",
    ),
    "forged fence": ("<s>~a</s>", r"~~\~a~~"),
    "long text": (" " * 65533 + "&amp;", "&"),
    "forged blocks": ("# a<br>1. b<br>> c<br>d_e *f*", "\\# a\n1\\. b\n\\> c\nd_e \\*f\\*"),
}


@pytest.mark.parametrize("html, expected", CONVERSIONS.values(), ids=CONVERSIONS)
def test_conversion(web, html, expected):
    assert web.markdown(html) == expected


# Each would take minutes, or all the memory, if the work were quadratic.
HOSTILE = {
    "deep": "<div><b><ul><li><blockquote><table><td>" * 4000 + "x",
    "unmatched ends": "<span>" * 20000 + "</i></p></td>" * 10000,
    "unfinished tags": "<a b " * 100000,
    "unfinished comments": "<!--" * 200000,
    "long reference": "&#" + "9" * 500000,
    "spans": "<table>" + "<tr><td colspan=99999999 rowspan=99999999>x<td>y" * 2000,
    "repeated target": f"<a href=/{'x' * 1900}>" + "<p>x" * 20000,
    "long base": f"<base href=/{'x/' * 200000}>" + "<a href=y>z</a>" * 3000,
}


@pytest.mark.parametrize("html", HOSTILE.values(), ids=HOSTILE)
def test_a_hostile_page_is_read_within_the_limits(web, html):
    assert web.markdown("<p>start</p>" + html).startswith("start")


@pytest.mark.parametrize(
    "text, codec, label, declaration",
    [
        ("“é”", "cp1252", "latin1", "<meta charset=utf-8>"),
        ("“é”", "utf-32", None, ""),
        ("“é”", "utf-16-be", "utf-16be", ""),
        ("чай", "cp1251", None, "<?xml version='1.0' encoding='windows-1251'?>"),
        ("“é”", "utf-8", "unicode_escape", "<meta charset=utf-16>"),
        ("“é”", "utf-8-sig", "koi8-r", ""),
        ("“é”", "utf-16", None, ""),
        ("чай", "koi8-r", None, "<!-- <meta charset=gbk> --><meta charset='KOI8-R'>"),
        ("茶①", "cp932", "bogus", "<meta http-equiv=content-type content='a; charset=shift_jis'>"),
    ],
)
def test_character_sets(web, site, text, codec, label, declaration):
    kind = f'text/html; charset="{label}"' if label else "text/html"
    assert web.text(site.page((declaration + text).encode(codec), kind)) == text


@pytest.mark.parametrize(
    "kind, cause",
    [
        ("text/html", "declares no encoding"),
        ("text/plain", "declares no encoding"),
        ("text/html; charset=UTF-8", "declares UTF-8"),
        ("text/html; charset=bogus", "unknown encoding 'bogus'"),
    ],
)
def test_an_encoding_is_named_and_never_guessed(web, site, kind, cause):
    url = site.page("名前=1".encode("shift_jis"), kind)
    unnamed = web.fetch(url)
    assert unnamed.stdout == ["\ufffd\ufffd\ufffdO=1"]
    assert cause in unnamed.notices[0] and "as encoding" in unnamed.notices[0]
    named = web.fetch(url, encoding="Shift-JIS")
    assert named.stdout == ["名前=1"] and not named.notices


def test_utf16_without_a_mark_needs_its_name(web, site):
    plain, html = (site.page("tea".encode("utf-16-le"), f"text/{x}") for x in ("plain", "html"))
    assert "encoding utf-16le" in web.error(plain)
    assert "encoding utf-16le" in web.fetch(html).notices[0]
    assert web.fetch(plain, encoding="utf-16le").stdout == ["tea"]


def test_a_wrong_encoding_argument_is_explained(web, site):
    url = site.page("чай")
    assert not web.fetch(url).notices
    for name in "bogus", "zlib", "unicode_escape":
        assert f"Unknown encoding '{name}'" in web.error(url, encoding=name)
    assert "argument names it" in web.fetch(site.page(b"\xff"), encoding="utf-8").notices[0]
    assert "not both" in web.fetch(url, encoding="koi8-r", render=True).error


def test_a_body_cut_inside_a_character_is_not_blamed_on_its_encoding(web, site):
    result = web.fetch(site.page("чай".encode()[:-1], Content_Length=100))
    assert result.stdout == ["ча"] and len(result.notices) == 1


def test_xhtml_keeps_its_cdata(web, site):
    assert web.text(site.page("<p><![CDATA[a > b]]> c</p>", "application/xhtml+xml")) == "a > b c"


def test_compressed_and_chunked_bodies(web, site):
    for coding, body in (
        ("gzip", gzip.compress(b"te") + gzip.compress(b"a")),
        ("deflate", zlib.compress(b"tea")),
        ("deflate", zlib.compress(b"tea")[2:-4]),
        ("UTF-8", b"tea"),
    ):
        assert web.text(site.page(body, Content_Encoding=coding)) == "tea"
    hints = b"HTTP/1.1 103 Early Hints\r\n\r\n"
    chunked = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nte\r\n1\r\na\r\n0\r\n\r\n"
    assert web.text(site.raw(hints + chunked)) == "tea"
    assert "damaged" in web.error(site.page("not gzip", Content_Encoding="gzip"))
    assert "encoded as 'br'" in web.error(site.page("x", Content_Encoding="br"))


def test_a_body_that_is_cut_says_so(web, site):
    large = (b"x" * 1023 + b"\n") * 11 * 1024
    for url in (
        site.page(large, "text/plain"),
        site.page(gzip.compress(large, 1) * 60, "text/plain", Content_Encoding="gzip"),
    ):
        notices = " ".join(web.fetch(url).notices)
        assert "larger than 10 MiB" in notices and f"of {10 * MIB // 1024}." in notices
    result = web.fetch(site.page("tea", Content_Length=100))
    assert result.stdout == ["tea"] and "connection broke" in result.notices[0]


def test_a_server_that_stalls_meets_the_deadline(web, site):
    over = threading.Event()
    result = web.fetch(site.raw(lambda: over.wait(PATIENCE)), "hasty")
    over.set()
    assert result.status == "timeout" and result.breaches == ["wall_time"]


def test_other_types(web, site):
    text = '{"a": "<b>[é]</b>",\n\n  "c": 1}'
    for kind in "text/plain", "application/json", "application/atom+xml", None:
        assert web.text(site.page(text, kind)) == text
    assert web.text(site.page("<!doctype html><h1>a", None)) == "# a"
    blocks = web.fetch(site.page(PIXEL, "image/gif")).raw["content"]
    assert [base64.b64decode(b["data"]) for b in blocks if b["type"] == "image"] == [PIXEL]
    assert "binary file (application/pdf, 8 bytes)" in web.error(
        site.page("%PDF-1.7", "application/pdf")
    )
    assert "needs HTML" in web.error(site.page(text, "application/json"), selector="a")
    assert web.fetch(site.page("")).notices == ["The page has no text."]
    assert "render" in web.fetch(site.page("<script src=app.js></script>")).notices[0]
    assert "render" in web.fetch(site.page("Loading<script src=app.js></script>")).notices[0]
    assert web.text(site.page("x", "text/plain"), selector=" ") == "x"
    moved = site.page("<meta http-equiv=refresh content='0; url=/new'>Moved")
    assert web.fetch(moved).notices == [f"The page sends browsers on to {site.url}/new"]


SELECTABLE = """<nav><p>a</nav><div id=main class="x md:y"><h2>b</h2><p lang=en-GB>c<p hidden>h
<p class=x data-k="One two">d</p><section><p>e</section></div><table><tr><td>f<td>g</table>
<script type=application/json>[1]</script>"""
SELECTIONS = {
    "P": "a c d e",
    "#main, #main p": "## b c d e",
    r".x.md\:y > p": "c d",
    "h2 + p, nav *": "a c",
    "h2 ~ [data-k~='one' i]": "d",
    '[lang|=en], [data-k^=O][data-k$=wo][data-k*="e t"]': "c d",
    "div p:not(.x, :first-child)": "c",
    "body > table > tbody td:nth-child(2n), p:only-child": "a e g",
    "div > :nth-last-of-type(-n + 1):is(p, h2)": "## b d",
    ":has(> h2 + p) > :last-child": "e",
    "script[type]": "``` [1] ```",
}


@pytest.mark.parametrize("selector", SELECTIONS)
def test_selectors(web, selector):
    assert web.markdown(SELECTABLE, selector=selector).split() == SELECTIONS[selector].split()


@pytest.mark.parametrize(
    "selector, words",
    [
        ("article", "Nothing on the page matches"),
        ("[hidden]", "is hidden"),
        ("p:hover", "':hover' is not supported"),
        ("p::before", "'::before' is not supported"),
        ("p >", "at its end"),
        ("//p", "at '//p'"),
        ("p:nth-child(x)", "odd, even"),
    ],
)
def test_a_selector_that_gives_nothing_says_why(web, site, selector, words):
    assert words in web.error(site.page(SELECTABLE), selector=selector)


def test_paging_reaches_everything_even_in_a_long_line(web, site):
    text = "".join(f"line {n}\n" for n in range(20)) + "a" + "é" * 120 + "\nend\n"
    url, offset, pages = site.page(text, "text/plain"), 1, []
    while offset:
        result = web.fetch(url, "small", offset=offset)
        assert result.status == "success" and not result.breaches
        pages.append(web.daemon.row(result.run)["stdout"])
        offset = result.notices and int(re.search(r"offset=(\d+)", result.notices[0])[1])
    assert len(pages) > 3 and "".join(pages) == text
    assert "past the end: the page has 22 lines" in web.error(url, offset=23)


def test_errors_of_the_server(web, site):
    error = web.error(site.page("<h1>Slow down</h1>", status="429 Too Many", Retry_After=7))
    assert all(words in error for words in ("HTTP 429 Too Many", "Retry-After: 7", "Slow down"))
    styled = f"<style>{'a{}' * 30000}</style>Because"
    assert "It says: Because" in web.error(site.page(styled, status="403 Forbidden"))
    assert "does not say where" in web.error(site.page(status="302 Found"))
    assert "no such page" in web.error(site.url + "/absent")
    assert "not valid HTTP" in web.error(web.secure.raw(b"SSH-2.0\r\n"))
    assert "without an answer" in web.error(web.secure.raw(b""))


def test_only_http_and_https(web, site):
    for url in "file:///etc/passwd", "data:text/plain,x", site.host:
        assert "must start with http" in web.error(url)
    assert "must start with http" in web.error(site.redirect("file:///etc/passwd"))
    for host in "a b.invalid", "a..invalid":
        assert "no valid host" in web.error(f"http://{host}/")


def test_a_url_is_escaped_and_its_login_stays_with_its_host(web, site):
    site.redirect(web.secure.page("there"), path="/%C3%A9%20x?a=%20b")
    assert web.text(f"http://me:p%40ss@{site.host}/é x?a= b#c") == "there"
    assert (
        site.requests[-1].headers["Authorization"]
        == "Basic " + base64.b64encode(b"me:p@ss").decode()
    )
    assert "Authorization" not in web.secure.requests[-1].headers


def test_redirects_are_followed_bounded_and_checked_again(web, site):
    target = web.secure.page("<a href=/a>x</a>")
    result = web.fetch(site.redirect(target))
    assert result.stdout == [f"[x]({web.secure.url}/a)"]
    assert result.notices == [f"Redirected to {target}"]

    assert "more than 10 times" in web.error(site.redirect("loop", path="/loop"))
    assert [request.path for request in site.requests].count("/loop") == 11

    for scheme in "http", "https":
        result = web.fetch(site.redirect(f"{scheme}://elsewhere.invalid/"))
        assert result.status == "error" and result.breaches == ["network"]
        assert "elsewhere.invalid" in result.error and "network.allow" in result.error


def test_an_untrusted_certificate_is_refused(web):
    assert "certificate is not trusted" in web.error(web.untrusted.page("x"))
    assert not web.untrusted.requests


def test_what_is_missing_is_named(web, site):
    assert "network.allow" in web.error(site.page("x"), profile="closed")
    assert "render needs Chromium" in web.error(site.page("x"), profile="bare", render=True)


@pytest.mark.skipif(not HAS_CHROMIUM, reason="rig: needs Chromium")
def test_render_runs_the_scripts_of_a_page(web, site):
    site.page("from afar", "text/plain", path="/data")
    page = site.page("""<title>App</title><style>.off { display: none }</style><p class=off>no
        <div id=app></div><script>alert(1); fetch("/data").then((reply) => reply.text())
        .then((text) => app.innerHTML = `<a href=/next>${text}</a> ${location.hash}`)</script>""")
    read = web.text(site.redirect(page) + "#route", render=True)
    assert read == f"Title: App\n\n[from afar]({site.url}/next) #route"

    result = web.fetch(site.redirect("http://elsewhere.invalid/"), render=True)
    assert result.breaches == ["network"] and "network.allow" in result.error

    result = web.fetch(web.untrusted.page("x"), render=True)
    assert "certificate is not trusted" in result.error and not result.breaches

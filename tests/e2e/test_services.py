"""network.services. Only servers that these tests start on loopback are ever connected to."""

import base64
import gzip
import hashlib
import json
import threading
import urllib.parse

import engines
import footprint
import pytest
import sites
from harness import MIB, PATIENCE, default_profile, needs_root, proc_status, wait_for
from test_warm_imports import warm_output

SECRET = 'k3y/Zq+81"xw&Lm=0pRt7'
HEADER = f"Bearer {SECRET}"
BLOCK = hashlib.shake_128().digest(MIB)
ECHOES = {
    "plain": HEADER,
    "json": json.dumps(HEADER).replace("/", "\\/"),
    "twice": json.dumps(json.dumps(HEADER)),
    "unicode": "".join(f"\\u{ord(c):04x}" for c in SECRET),
    "url": urllib.parse.quote_plus(HEADER),
    "url twice": urllib.parse.quote(urllib.parse.quote(HEADER, "")),
    "html": HEADER.replace("&", "&amp;").replace('"', "&#34;"),
    "long line": "." * 4090 + SECRET + "." * 4090,
    "hex": SECRET.encode().hex().upper(),
    "utf-16": SECRET.encode("utf-16-le").decode(),
    **{
        f"base64 {n}": base64.encodebytes(b"x" * n + SECRET.encode()).decode()
        for n in (0, 1, 2, 48)
    },
}
PRELUDE = """
import http.client, os, socket, urllib.request as u
URL = os.environ["TRACKER_URL"]
PLACE = "127.0.0.1", int(URL.rpartition(":")[2])
def ask(path, method="GET", body=None, **headers):
    connection = http.client.HTTPConnection(*PLACE)
    connection.request(method, path, body, {k.replace("_", "-"): v for k, v in headers.items()})
    return connection.getresponse()
def raw(data):
    with socket.create_connection(PLACE) as s:
        s.sendall(data)
        return s.makefile("rb").read()
"""
CURL = 'curl -sS "$TRACKER_URL/x"'


def upload_digest(request):
    digest = hashlib.sha256()
    if length := int(request.headers.get("Content-Length", 0)):
        for at in range(0, length, MIB):
            digest.update(request.rfile.read(min(MIB, length - at)))
    elif request.headers["Transfer-Encoding"]:
        while size := int(request.rfile.readline(), 16):
            digest.update(request.rfile.read(size))
            request.rfile.readline()
        request.rfile.readline()
    return digest.hexdigest().encode()


def chunks(request, pieces):
    request.wfile.write(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n")
    for piece in pieces:
        request.wfile.write(b"%x\r\n%s\r\n" % (len(piece), piece))
    request.wfile.write(b"0\r\n\r\n")


def events(server, first):
    yield first.encode()
    if server.proceed.wait(PATIENCE):
        yield b"data: last\n\n"


def serve(request):
    path, _, query = request.path.removeprefix("/v1").partition("?")
    query = urllib.parse.unquote(query)
    if request.command == "POST":
        request.answer(upload_digest(request))
    elif path == "/echo":
        chunks(request, (bytes([byte]) for byte in ECHOES[query].encode()))
    elif path == "/gzip":
        request.answer(gzip.compress(HEADER.encode()), Content_Encoding="gzip", X_Echo=HEADER)
    elif path == "/unknown":
        request.answer(HEADER[::-1].encode(), Content_Encoding="reversed")
    elif path == "/cookie":
        request.answer(b"", Set_Cookie="login=1", X_Kept="1")
    elif path == "/redirect":
        request.answer(b"", 302, Location=query)
    elif path == "/events":
        chunks(request, events(request.server, query))
    elif path == "/proceed":
        request.server.proceed.set()
        request.answer(b"")
    elif path == "/endless":
        request.answer(b"", Content_Length=200 * MIB)
        for request.server.blocks_sent in range(200):
            request.wfile.write(BLOCK)
    elif path.startswith("/big/"):
        chunks(request, [BLOCK] * int(path.removeprefix("/big/")))
    else:
        request.answer(request.path.encode())


@pytest.fixture(scope="module")
def certificate(tmp_path_factory):
    return sites.make_certificate(tmp_path_factory.mktemp("tls"))


@pytest.fixture
def api(certificate):
    with sites.serving(serve, certificate) as server:
        server.proceed = threading.Event()
        yield server
        server.proceed.set()


def profile_for(api, allow=(), **keys):
    headers = {"Authorization": "Bearer ${TRACKER_TOKEN}"}
    tracker = {"url": f"{api.url}/v1/", "env": "TRACKER_URL", "headers": headers}
    return default_profile(network={"services": {"tracker": tracker}, "allow": allow}, **keys)


@pytest.fixture
def connect(unstarted, api, certificate):
    def start(trusted=True, token=SECRET, **keys):
        unstarted.configure(profile_for(api, **keys))
        unstarted.start(env={"SSL_CERT_FILE": str(certificate)} if trusted else {})
        return unstarted.client(env={"TRACKER_TOKEN": token} if token else {})

    return start


def requests(daemon):
    query = "SELECT input, status FROM runs WHERE tool = 'service/tracker' ORDER BY id"
    return [tuple(row.values()) for row in daemon.sql(query)]


class TestEveryRuntime(engines.OnEngines):
    engines = "bwrap", "podman", "docker"

    def test_a_request_gets_the_header_and_is_on_record(self, connect, api, unstarted):
        code = 'print(u.urlopen(URL + "/a?b=c").read(), ask("/d", Authorization="mine").read())'
        assert connect().output(PRELUDE + code) == "b'/v1/a?b=c' b'/v1/d'"
        assert [seen.headers.get_all("Authorization") for seen in api.seen] == [[HEADER]] * 2
        assert len({id(seen) for seen in api.seen}) == 1, "the TLS connection is kept"
        assert requests(unstarted) == [("GET /a?b=c", "success"), ("GET /d", "success")]
        rows = unstarted.sql("SELECT DISTINCT run_id, address, port, outcome FROM connections")
        assert [tuple(row.values()) for row in rows] == [
            (1, "127.0.0.1", api.server_port, "connected")
        ]


def test_an_echoed_secret_is_masked_everywhere(connect, unstarted):
    code = f"""
import json, urllib.parse
names = {list(ECHOES)}
print(json.dumps({{n: ask("/echo?" + urllib.parse.quote(n)).read().decode() for n in names}}))
answer = ask("/gzip")
unknown = raw(b"GET /unknown HTTP/1.1\\r\\n\\r\\n")
print(answer.read().decode(), answer.headers["X-Echo"], b"tRp0" in unknown)
"""
    client = connect()
    echoes, headers = client.output(PRELUDE + code).splitlines()
    for name, text in json.loads(echoes).items():
        assert len(text) == len(ECHOES[name]), name
        assert text.count("*") >= len(SECRET), (name, text)
    masked = "Bearer " + "*" * len(SECRET)
    assert headers == f"{masked} {masked} False"
    told = json.dumps(client.request("tools/list"))
    assert "$TRACKER_URL is https://127.0.0.1" in told
    shown = unstarted.ctl("config", env={"TRACKER_TOKEN": SECRET}).stdout
    stored = b"".join(path.read_bytes() for path in unstarted.database.parent.glob("audit.db*"))
    assert "tracker" in shown
    assert "Lm=0pRt7" not in told + shown + unstarted.log() + stored.decode("latin-1")


def test_headers_that_could_steer_a_request_or_carry_a_login_are_dropped(connect, api):
    names = "Host X-Forwarded-Host X-HTTP-Method-Override Range Accept-Charset Upgrade X-Kept"
    headers = dict.fromkeys(names.split(), "mine")
    code = f"print([name for name, _ in ask('/cookie', **{headers}).getheaders()])"
    answered = connect().output(PRELUDE + code)
    assert "X-Kept" in answered and "cookie" not in answered.lower()
    assert [name for name, value in api.seen[0].headers.items() if "mine" in value] == ["X-Kept"]


def test_requests_that_could_leave_the_url_are_refused(connect, api, unstarted):
    targets = "/.. /a/../b /%2e%2E/ /.%252e/ /..%2fb /..;/b /a\\..\\b /%c0%ae%c0%ae/ /%u002e./"
    targets += " /%ef%bc%8e./ /..%00/ /..%20/ * @b/ http://b.invalid/ /a?_method=PUT"
    heads = [f"GET {target} HTTP/1.1" for target in targets.split()] + [
        "TRACE / HTTP/1.1",
        "get / HTTP/1.1",
        "GET / HTTP/1.1\r\nA: b\rHost: c",
        "GET / HTTP/1.1\r\nA: b\r\n c",
        "POST / HTTP/1.1\r\nContent-Length: 1\r\nTransfer-Encoding: chunked",
        "POST / HTTP/1.1\r\nContent-Length : 1",
        "POST / HTTP/1.1\r\nContent-Length: +1",
    ]
    client = connect()
    code = f"print({{raw(head.encode() + b'\\r\\n\\r\\n')[9:12] for head in {heads}}})"
    assert (client.output(PRELUDE + code), api.seen) == ("{b'400'}", [])
    assert [status for _, status in requests(unstarted)] == ["validation_error"] * len(heads)

    code = r"""
ask("/a", Host="b", Range="bytes=1-2", X_HTTP_Method="PUT", X_Forwarded_Host="b", Own="1").read()
raw(b"GET /b HTTP/1.1\r\n\r\nGET /second HTTP/1.1\r\n\r\n")
"""
    client.output(PRELUDE + code)
    assert [seen.path for seen in api.seen] == ["/v1/b"] * 2  # one handler serves a connection
    client.output(PRELUDE + code.splitlines()[1])
    headers = api.seen[-1].headers
    assert {*headers} == {"Host", "User-Agent", "Accept", "Accept-Encoding", "Own", "Authorization"}
    assert headers["Host"] == api.place


def test_a_redirect_carries_the_header_only_within_the_service(connect, api):
    with sites.serving(lambda request: request.answer(b"other")) as other:
        code = f"""
for place in "/v1/in", "{api.url}/v1/whole?a=b", "{other.url}/":
    print(u.urlopen(URL + "/redirect?" + place).read().decode())
print(ask("/redirect?/v1x").headers["Location"])
"""
        output = connect(allow=[other.place]).output(PRELUDE + code)
    assert output.split() == ["/v1/in", "/v1/whole?a=b", "other", f"{api.url}/v1x"]
    assert "Authorization" not in other.seen[0].headers


def test_messages_without_a_body(connect):
    code = 'print(ask("/a", "HEAD").headers["Content-Length"], len(ask("/", "POST", b"").read()))'
    assert connect().output(PRELUDE + code) == "5 64"


def test_a_slow_reader_holds_the_service_back(connect, api):
    code = """
stalled = ask("/endless")
print([ask("/").status for _ in range(50)] == [200] * 50)
"""
    assert connect().output(PRELUDE + code) == "True"
    assert api.blocks_sent < 40


def test_events_are_not_held_back(connect):
    code = """
events = u.urlopen(URL + "/events?data:%20k%0A%0A")
print(events.readline(), events.readline(), ask("/proceed").status, events.read())
"""
    assert connect().output(PRELUDE + code) == r"b'data: k\n' b'\n' 200 b'data: last\n\n'"


def test_what_is_held_back_does_not_depend_on_the_secret(connect):
    starts = SECRET[:6], base64.b64encode(SECRET.encode()).decode()[:20] + "\n"
    texts = ["." * 5000 + text for start in starts for text in (start, "z" + start[1:])]
    code = f"""
import urllib.parse
answers = [ask("/events?" + urllib.parse.quote(text)) for text in {texts}]
print([len(text) - len(answer.read1()) for text, answer in zip({texts}, answers)])
"""
    assert connect().output(PRELUDE + code) == str([4096] * 4)


@pytest.mark.plain_build
def test_large_transfers_keep_memory_flat(connect, unstarted):
    client = connect()
    is_measured = not footprint.is_sanitized(unstarted.pid)  # which keeps freed memory
    size = 48 if is_measured else 6
    client.output(PRELUDE + 'ask("/").read()')
    before = proc_status(unstarted.pid)
    code = f"""
import hashlib
data = ask("/big/{size}").read()
print(hashlib.sha256(data).hexdigest())
print(ask("/", "POST", data, Expect="100-continue").read().decode())
print(ask("/", "POST", iter([data[:5], data[5:]])).read().decode())
"""
    assert client.output(PRELUDE + code).split() == [hashlib.sha256(BLOCK * size).hexdigest()] * 3
    after = proc_status(unstarted.pid)
    if is_measured:
        assert int(after["VmHWM"][0]) - int(before["VmHWM"][0]) < 12 << 10


def test_the_limits_hold(connect):
    client = connect(limits={"connections": 2, "traffic": "1m"})
    result = client.run(PRELUDE + 'print([ask("/").status for _ in range(3)])')
    assert (result.stdout, result.breaches) == (["[200, 200, 403]"], ["network"])
    result = client.run(PRELUDE + 'ask("/big/48").read()')
    assert (result.status, result.breaches) == ("error", ["network"])


def test_policy_matches_the_method_and_path(connect, api, unstarted):
    policy = [
        {"tool": "service/tracker", "match": "^GET /admin", "action": "deny"},
        {"tool": "service/*", "match": "^POST ", "action": "ask"},
    ]
    client = connect(policy=policy)
    code = 'print(ask("//%61dmin").status, len(ask("/", "POST", b"x").read()))'
    id = client.start(PRELUDE + code)
    wait_for(lambda: unstarted.ctl_json("approvals"), "the question")
    assert api.seen == []
    unstarted.ctl("approvals", "approve", str(unstarted.ctl_json("approvals")[0]["id"]))
    assert client.result(id).stdout == ["403 64"]
    assert requests(unstarted) == [("GET /admin", "denied"), ("POST /", "success")]


@pytest.mark.parametrize(
    ("fault", "words"),
    [({"token": None}, "${TRACKER_TOKEN} is not set"), ({"trusted": False}, "certificate")],
)
def test_nothing_is_sent_without_the_variable_or_a_trusted_certificate(connect, api, fault, words):
    output = connect(**fault).output(PRELUDE + 'r = ask("/"); print(r.status, r.read())')
    assert output.startswith("502") and words in output
    assert api.seen == []


@needs_root
def test_another_user_neither_sets_nor_reads_the_secret(unstarted, api, certificate):
    nobody = 65534
    unstarted.configure(profile_for(api, users=[nobody]))
    unstarted.start(env={"SSL_CERT_FILE": str(certificate), "TRACKER_TOKEN": SECRET})
    client = unstarted.client(user=nobody, env={"TRACKER_TOKEN": "their-own"})
    seen = client.output(PRELUDE + 'print(ask("/echo?plain").read(), os.environ)')
    assert api.seen[0].headers["Authorization"] == HEADER
    for verb in "config", "status", "audit":
        seen += unstarted.ctl(verb, "--json", user=nobody, env={"TRACKER_TOKEN": ""}).stdout
    assert "Lm=0pRt7" not in seen


def test_every_kind_of_worker_has_the_service(connect):
    client = connect(limits={"background": 1}, tools=["run_*", "process"])
    code = 'import os, urllib.request as u; print(u.urlopen(os.getenv("TRACKER_URL")).status)'
    assert warm_output(client, code, "urllib.request") == "200"
    for _ in range(2):
        assert client.output(PRELUDE + 'print(ask("/x").status)', context="c") == "200"
    client.call("run_command", command='own="$TRACKER_URL/x"', context="s")
    client.call("run_command", command="kill -9 $$", context="s")
    restored = client.call("run_command", command=f'{CURL}; curl -sS "$own"', context="s")
    assert restored.stdout == ["/v1/x/v1/x"]
    assert client.call("run_command", command=CURL, background=True, wait=20).stdout == ["/v1/x"]


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"url": "http://api.example.com"}, "must start with https://"),
        ({"url": "https://me:hunter22@api.example.com"}, "must have no login"),
        ({"env": "A B"}, "must be the name of a variable"),
        ({"headers": {"Host": "hunter22"}}, "Host is set by the daemon"),
        ({"headers": {"Key": "hunter22\nA: b"}}, "must be a string of one line"),
    ],
)
def test_a_bad_entry_is_explained(unstarted, change, words):
    entry = {"url": "https://api.example.com", "env": "A", **change}
    unstarted.configure(default_profile(network={"services": {"a": entry}}))
    errors = unstarted.ctl("config").stderr
    assert words in errors and "hunter22" not in errors

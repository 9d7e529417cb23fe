"""The way out. Only servers that these tests start on loopback are ever connected to."""

import contextlib
import hashlib
import io
import os
import re
import resource
import socket
import struct
import subprocess
import threading
import zipfile

import engines
import own_names
import pytest
import sites
from harness import MIB, PATIENCE, default_profile, proc_status, wait_for

BIG = os.urandom(MIB) * 24
PROXY = '("127.0.0.1", int(os.environ["http_proxy"].rpartition(":")[2]))'
GET = "import urllib.request as u; get = lambda url, **k: u.urlopen(url, **k).read()\n"
REFUSED = """
import urllib.error
def refusal(url):
    try:
        get(url)
    except urllib.error.URLError as error:
        return str(error)
"""


def serve(request):
    if request.command == "POST":
        body = request.rfile.read(int(request.headers["Content-Length"]))
        request.answer(hashlib.sha256(body).hexdigest().encode())
    elif request.path == "/big":
        request.answer(BIG)
    elif request.path == "/endless":
        request.answer(b"", Content_Length=1 << 30)
        with contextlib.suppress(OSError):
            for _ in range(1024):
                request.wfile.write(BIG[:MIB])
        request.server.cut.set()
    elif request.path == "/broken":
        request.wfile.write(b"HTTP/1.0 200 OK\r\n\r\npart")
        request.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        os.close(request.connection.detach())
    elif request.path == "/stalled":
        request.server.cut.wait(PATIENCE)
    elif request.path == "/upgrade":
        assert request.headers["Connection"] == "Upgrade"
        request.wfile.write(b"HTTP/1.1 101 Switching\r\nUpgrade: x\r\n\r\nraw")
        request.connection.shutdown(socket.SHUT_WR)
        request.server.heard = request.rfile.read()
        request.server.cut.set()
    elif request.path.startswith("/files/"):
        file = request.server.files / request.path.partition("?")[0].removeprefix("/files/")
        request.answer(*([file.read_bytes()] if file.is_file() else [b"", 404]))
    else:
        request.answer(f"hello {request.path} at {request.headers['Host']}".encode())


@pytest.fixture(scope="module")
def certificate(tmp_path_factory):
    return sites.make_certificate(tmp_path_factory.mktemp("tls"))


@pytest.fixture
def site():
    with sites.serving(serve) as server:
        server.cut = threading.Event()
        yield server
        server.cut.set()


@pytest.fixture
def secure(certificate, tmp_path):
    with sites.serving(serve, certificate) as server:
        server.files = tmp_path
        yield server


@pytest.fixture
def allowing(unstarted, certificate):
    """Starts the daemon with these entries, trusting the tests' certificate."""

    def start(*hosts, start=(), **keys):
        unstarted.configure(default_profile(network={"allow": hosts}, warm=1, **keys))
        return unstarted.start(env={"SSL_CERT_FILE": str(certificate)}, **dict(start)).client()

    return start


def connections(daemon):
    return daemon.sql("SELECT run_id, detail FROM events WHERE kind = 'network' ORDER BY rowid")


class TestEveryRuntime(engines.OnEngines):
    engines = "bwrap", "podman", "docker"

    def test_listed_hosts_are_reached_and_others_are_not(self, allowing, site, secure):
        code = f"""
print(get("{site.url}/plain").decode())
print(get("{secure.url}/tls").decode())
print(len(get("{site.url}/big")))
print(refusal("https://elsewhere.invalid/"))
import socket
print([name for _, name in socket.if_nameindex() if name.startswith(("eth", "en", "tap"))])
"""
        result = allowing(site.place, secure.place).run(GET + REFUSED + code)
        plain, tls, size, refusal, devices = result.stdout
        assert (plain, tls) == (f"hello /plain at {site.place}", f"hello /tls at {secure.place}")
        assert (int(size), result.breaches) == (len(BIG), ["network"])
        assert "403 elsewhere.invalid:443 was refused" in refusal
        assert devices == "[]"


def test_without_an_allowlist_there_is_no_proxy(client):
    assert client.output("import os; [n for n in os.environ if 'proxy' in n.lower()]") == "[]"
    assert "No network." in client.request("tools/list")["result"]["tools"][0]["description"]


def test_agent_is_told_which_hosts_it_has(allowing):
    tool = allowing("*.example.test").request("tools/list")["result"]["tools"][0]
    assert '["*.example.test"]' in tool["description"]
    assert tool["annotations"]["openWorldHint"]


def test_requests_curl_git_and_pip_work(allowing, secure, tmp_path):
    wheel = io.BytesIO()
    with zipfile.ZipFile(wheel, "w") as archive:
        archive.writestr("tiny.py", "ANSWER = 42")
        info = "tiny-1.0.dist-info/"
        archive.writestr(info + "METADATA", "Metadata-Version: 2.1\nName: tiny\nVersion: 1.0\n")
        archive.writestr(info + "WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        archive.writestr(info + "RECORD", "")
    (tmp_path / "tiny-1.0-py3-none-any.whl").write_bytes(wheel.getvalue())
    git = ["git", "-C", tmp_path, "-c", "user.name=test", "-c", "user.email=test@example.test"]
    for step in ["init", "-q"], ["add", "."], ["commit", "-qm", "first"], ["update-server-info"]:
        subprocess.run([*git, *step], check=True)

    client = allowing(secure.place)
    lines = [
        f"curl -sS {secure.url}/curl",
        f"wget -qO- {secure.url}/wget >&2",
        f"git clone -q {secure.url}/files/.git clone && git -C clone log --format=%s",
        "python3 -m pip install -q --no-index --disable-pip-version-check --target /workspace "
        f"{secure.url}/files/tiny-1.0-py3-none-any.whl",
    ]
    results = [client.call("run_command", command=line) for line in lines]
    assert [result.status for result in results] == ["success"] * 4, results
    assert [result.stdout for result in results[::2]] == [
        [f"hello /curl at {secure.place}"],
        ["first"],
    ]
    code = f"import requests, tiny; print(tiny.ANSWER, requests.get('{secure.url}').status_code)"
    assert client.output(code) == "42 200"


def test_each_connection_is_on_record_with_its_bytes(allowing, unstarted, site):
    code = f"""
        import os, socket
        with socket.create_connection({PROXY}) as line:
            request = b"GET / HTTP/1.0\\r\\n\\r\\n"
            line.sendall(b"CONNECT {site.place} HTTP/1.1\\r\\n\\r\\n" + request)
            line.shutdown(socket.SHUT_WR)
            print(len(request), len(line.makefile("rb").read().partition(b"\\r\\n\\r\\n")[2]))
    """
    result = allowing(site.place).run(code)
    sent, received = result.text.split()
    detail = f"{site.place} at 127.0.0.1: sent {sent} bytes, received {received} bytes"
    assert connections(unstarted) == [{"run_id": result.run, "detail": detail}]


def test_refusal_is_a_breach_of_the_call_that_asked(allowing, unstarted, site):
    client = allowing(site.place)
    held = client.hold()
    result = client.run(GET + REFUSED + "print(refusal('http://Elsewhere.invalid:81/'))")
    assert (result.status, result.breaches) == ("success", ["network"])
    assert re.search(r"elsewhere\.invalid:81 .* network\.allow", result.notices[0])
    [row] = unstarted.sql("SELECT * FROM breaches")
    assert (row["run_id"], row["kind"], row["source"]) == (result.run, "network", "daemon")
    assert client.release(held).breaches == []


def test_unlisted_loopback_port_is_the_sandboxs_own(allowing, unstarted, site):
    code = f"""
import http.server, threading, concurrent.futures
print(refusal("{site.url}"))
open("own", "w").write("inside")
handler = http.server.SimpleHTTPRequestHandler
own = http.server.HTTPServer(("127.0.0.1", {site.server_port}), handler)
threading.Thread(target=own.serve_forever, daemon=True).start()
with concurrent.futures.ThreadPoolExecutor(4) as pool:
    print(set(pool.map(get, ["http://localhost:{site.server_port}/own"] * 20)))
"""
    result = allowing("example.test", limits={"connections": 1}).run(GET + REFUSED + code)
    assert "Nothing in this sandbox listens" in result.stdout[0]
    assert (result.stdout[1:], result.breaches) == (["{b'inside'}"], [])
    assert (site.seen, connections(unstarted)) == ([], [])


def test_kept_alive_client_never_sends_one_hosts_request_to_another(allowing, site):
    with sites.serving(serve) as other:
        code = f"""
            import requests
            with requests.Session() as session:
                for url in "{site.url}/1", "{other.url}/2", "{site.url}/3":
                    session.get(url, headers={{"Host": "forged"}})
        """
        allowing(site.place, other.place).output(code)
    assert [[request.path for request in each.seen] for each in (site, other)] == [
        ["/1", "/3"],
        ["/2"],
    ]
    assert other.seen[0].headers.get_all("Host") == [other.place]


def test_name_is_checked_by_the_address_that_it_leads_to(allowing, unstarted, site, secure):
    with_own_resolver = own_names.resolver(unstarted.root, "a.example.test")
    names = [f"*.example.test:{server.server_port}" for server in (site, secure)]
    client = allowing(*names, secure.place, start={"preexec_fn": with_own_resolver})
    code = f"""
print(get("https://a.example.test:{secure.server_port}/").decode())
print(refusal("https://b.example.test:{secure.server_port}/"))
print(refusal("http://a.example.test:{site.server_port}/"))
"""
    result = client.run(GET + REFUSED + code)
    assert result.stdout[0] == f"hello / at a.example.test:{secure.server_port}"
    assert re.search(r"502 b\.example\.test:\d+ cannot be reached", result.stdout[1])
    assert f"it leads to {site.place}, which is not a public address" in result.stdout[2]
    assert (result.breaches, site.seen) == (["network"], [])


def test_large_transfers_arrive_whole_both_ways(allowing, site, secure):
    code = f"""
import hashlib
data = get("{secure.url}/big")
print(hashlib.sha256(data).hexdigest())
print(get("{site.url}", data=data).decode())
"""
    assert (
        allowing(site.place, secure.place).run(GET + code).stdout
        == [hashlib.sha256(BIG).hexdigest()] * 2
    )


def test_slow_reader_holds_up_only_its_own_connection(allowing, unstarted, site):
    client = allowing(site.place)
    code = f"stalled = u.urlopen('{site.url}/endless'); print(len(get('{site.url}/big')))"
    assert client.output(GET + code, context="kept") == str(len(BIG))
    assert site.cut.wait(PATIENCE), "it is closed when the call ends"
    received = sorted(int(row["detail"].split()[7]) for row in connections(unstarted))
    assert received[0] < 16 * MIB < received[1], "no more than the sockets' buffers hold"
    assert all(int(proc_status(pid)["VmHWM"][0]) < 32 << 10 for pid in unstarted.inits())
    assert client.output(f"get('{site.url}')[:5]", context="kept") == "b'hello'"


@pytest.mark.parametrize(
    ("limits", "code", "reached"),
    [
        ({"connections": 3}, "[refusal(URL) for _ in range(20)]", 3),
        ({"open_connections": 2}, "[u.urlopen(URL + '/endless') for _ in range(3)]", 2),
        ({"traffic": "1m"}, "get(URL + '/big')", 1),
        ({"traffic": "1m"}, "get(URL, data=bytes(8 << 20))", 1),
    ],
)
def test_connections_and_bytes_are_bounded(allowing, unstarted, site, limits, code, reached):
    client = allowing(site.place, limits=limits)
    result = client.run(f"{GET}{REFUSED}URL = '{site.url}'\n{code}")
    assert result.breaches == ["network"]
    assert f"limits.{next(iter(limits))}" in result.text
    wait_for(lambda: len(site.seen) == reached, "the requests")
    assert len(connections(unstarted)) <= reached + 1
    assert client.output(f"{GET}get('{site.url}')[:5]") == "b'hello'"


def test_every_cause_is_told_and_recorded(allowing, unstarted, site):
    client = allowing(site.place, limits={"traffic": "1m"})
    result = client.run(f"{GET}{REFUSED}refusal('http://a.invalid'); get('{site.url}/big')")
    assert "ConnectionResetError" in result.text
    assert "a.invalid" in result.notices[0] and "limits.traffic" in result.notices[1]
    assert connections(unstarted)[-1]["detail"].endswith("cut off at limits.traffic")


def test_broken_transfer_does_not_look_complete(allowing, site):
    assert (
        allowing(site.place).call("run_command", argv=["curl", site.url + "/broken"]).exit_code
        == 56
    )


def test_upgraded_connection_outlives_the_servers_half(allowing, site):
    code = f"""
        import os, socket, time
        with socket.create_connection({PROXY}) as line:
            line.sendall(b"GET {site.url}/upgrade HTTP/1.1\\r\\nUpgrade: x\\r\\n\\r\\n")
            line.sendall(line.makefile("rb").read()[-3:] * 300000)
        time.sleep({PATIENCE})
    """
    allowing(site.place).start(code)
    assert site.cut.wait(PATIENCE)
    assert site.heard == b"raw" * 300000


def test_bytes_that_the_end_of_a_call_cuts_off_are_not_lost_in_silence(allowing, site):
    code = f"""
        import os, socket
        line = socket.create_connection({PROXY})
        line.sendall(b"GET {site.url}/stalled HTTP/1.1\\r\\n\\r\\n")
        line.settimeout(0.2)
        line.sendall(bytes(64 << 20))
    """
    assert "the rest was dropped" in allowing(site.place).run(code).text


def test_connections_that_the_code_gave_up_do_not_count_as_open(allowing, site):
    code = f"""
import contextlib, socket
for _ in range(4):
    with contextlib.suppress(socket.timeout):
        get("{site.url}/stalled", timeout=0.1)
"""
    result = allowing(site.place, limits={"open_connections": 2}).run(GET + code)
    assert (result.status, result.breaches) == ("success", [])


def test_proxy_leaves_init_descriptors_to_work_with(allowing):
    def few_files():
        resource.setrlimit(resource.RLIMIT_NOFILE, (256, 1024))

    code = f"""
        import os, resource, socket
        resource.setrlimit(resource.RLIMIT_NOFILE, (1024, 1024))
        lines = [socket.create_connection({PROXY}) for _ in range(300)]
        lines[64].sendall(b"GET http://localhost/ HTTP/1.1\\r\\n\\r\\n")
        print(lines[64].makefile().readline(), lines[-1].recv(1))
    """
    result = allowing("example.test", start={"preexec_fn": few_files}).run(code)
    assert result.stdout == ["HTTP/1.1 503 The proxy serves 64 connections at once.", " b''"]


def test_session_older_than_its_hosts_is_told_so(daemon, client, site):
    client.output("1")
    daemon.configure(default_profile(network={"allow": [site.place]}))
    assert daemon.ctl("reload").returncode == 0
    assert "A new session has one" in client.run(f"{GET}get('{site.url}')").text


def test_nonsense_sent_to_the_proxy_harms_nothing(allowing, site):
    code = r"""
        import os, socket
        proxy = "127.0.0.1", int(os.environ["http_proxy"][17:])
        def status(request):
            with socket.create_connection(proxy) as line:
                line.sendall(request)
                line.shutdown(socket.SHUT_WR)
                return line.makefile("rb").read()[9:12].decode()
        places = b":", b"a:" + b"9" * 5000, b"a.invalid:" + b"9" * 30, b"\xff\0.invalid:80"
        heads = [b"", b"GET / HTTP/1.1", b"\xff\0", *(b"CONNECT %s x" % p for p in places)]
        answers = [status(head + b"\r\n\r\n") for head in heads]
        print(answers, status(b"x" * 99999), repr(status(b"")))
    """
    expected = f"{['400'] * 5 + ['403'] * 2} 400 ''"
    assert allowing(site.place).output(code) == expected


def test_reload_takes_a_host_away_from_a_running_session(allowing, unstarted, site):
    client = allowing(site.place)
    client.output(f"{GET}get('{site.url}')")
    unstarted.configure(default_profile(network={"allow": []}))
    assert unstarted.ctl("reload").returncode == 0
    assert client.run(f"{GET}get('{site.url}')").status == "error"
    assert len(site.seen) == 1


def test_bad_entry_is_named_with_its_fix(unstarted):
    unstarted.configure(default_profile(network={"allow": ["https://example.com/"]}))
    assert re.search("network.allow.*a host alone", unstarted.ctl("config", "check").stderr)

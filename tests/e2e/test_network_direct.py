"""Programs that know no proxy. Only servers that these tests start on loopback are connected to."""

import contextlib
import ctypes
import errno
import glob
import os
import shutil
import socket
import subprocess
import tempfile

import engines
import own_names
import pytest
import sites
from harness import PATIENCE, default_profile, needs_root, wait_for

GET = """
import http.client
def get(host, port):
    connection = http.client.HTTPConnection(host, port)
    connection.request("GET", "/")
    return connection.getresponse().read().decode()
"""
GO = """package main
import ("fmt"; "net/http"; "os")
func main() { r, err := http.Get(os.Args[1]); if err != nil { panic(err) }; fmt.Println(r.Status) }
"""
NOBODY = 65534


@pytest.fixture
def site():
    with sites.serving(lambda request: request.answer(b"hello")) as server:
        yield server


@pytest.fixture
def privileged():
    """A listening socket on a port below 1024."""
    for port in range(900, 1024):
        with contextlib.suppress(OSError):
            server = socket.create_server(("127.0.0.1", port))
            break
    else:
        pytest.skip("no privileged port can be had")
    with server:
        server.settimeout(PATIENCE)
        yield server


@pytest.fixture
def allowing(unstarted):
    def start(*hosts, start=(), **keys):
        unstarted.configure(default_profile(network={"allow": hosts}, **keys))
        return unstarted.start(**dict(start)).client()

    return start


@pytest.fixture
def postgres():
    """The port of a server of our own."""
    programs = max(glob.glob("/usr/lib/postgresql/*/bin/initdb"), default=None)
    if not programs:
        pytest.skip("PostgreSQL is not installed")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with tempfile.TemporaryDirectory() as folder:
        options = {"cwd": folder, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        if os.geteuid() == 0:
            os.chown(folder, NOBODY, NOBODY)
            options["user"] = NOBODY
        init = programs, "-D", "data", "-U", "me", "-A", "trust", "--no-sync", "--no-locale"
        subprocess.run(init, check=True, **options)
        programs = os.path.dirname(programs)
        place = "-h", "127.0.0.1", "-p", str(port)
        argv = f"{programs}/postgres", "-D", "data", "-F", "-k", "", *place
        with subprocess.Popen(argv, **options) as server:
            try:
                ready = f"{programs}/pg_isready", "-q", "-U", "me", *place
                wait_for(lambda: subprocess.call(ready) == 0, "PostgreSQL")
                yield port
            finally:
                server.terminate()


def connections(daemon):
    query = "SELECT run_id, host, outcome FROM connections ORDER BY rowid"
    return [tuple(row.values()) for row in daemon.sql(query)]


class TestEveryRuntime(engines.OnEngines):
    engines = "bwrap", "podman", "docker"

    def test_a_listed_port_is_reached_by_name_and_address(self, allowing, site, unstarted):
        port = site.server_port
        client = allowing(site.place, f"db.localhost:{port}")
        code = f"print(get('127.0.0.1', {port}), get('db.localhost', {port}))"
        assert client.output(GET + code) == "hello hello"
        assert [(run, outcome) for run, _, outcome in connections(unstarted)] == [
            (1, "connected")
        ] * 2

    def test_a_privileged_port_is_reached_and_the_sandboxs_own_still_are(
        self, allowing, privileged
    ):
        port = privileged.getsockname()[1]
        client = allowing(f"127.0.0.1:{port}")
        id = client.start(f"""
            import asyncio, os, socket
            async def listed():
                reader, writer = await asyncio.open_connection("127.0.0.1", {port})
                fd = writer.get_extra_info("socket").fileno()
                print(await reader.read(), os.get_inheritable(fd))
            asyncio.run(listed())
            own = socket.create_server(("127.0.0.1", 0))
            socket.create_connection(own.getsockname())
            proxy = "127.0.0.1", int(os.environ["http_proxy"].rpartition(":")[2])
            tunnel = socket.create_connection(proxy)
            tunnel.sendall(b"CONNECT 127.0.0.1:%d HTTP/1.1\\r\\n\\r\\n" % own.getsockname()[1])
            print(tunnel.recv(12), socket.socket().connect_ex(("127.0.0.1", {port - 1})))
        """)
        with privileged.accept()[0] as peer:
            peer.sendall(b"hello")
        assert client.result(id).stdout == [
            "b'hello' False",
            f"b'HTTP/1.1 200' {errno.ECONNREFUSED}",
        ]


@needs_root
def test_an_address_off_loopback_is_put_to_the_daemon(allowing, unstarted):
    def leave_the_network():
        new_network = 0x40000000
        assert ctypes.CDLL(None).unshare(new_network) == 0

    client = allowing(
        "192.0.2.5:5432", "[2001:db8::5]:5432", start={"preexec_fn": leave_the_network}
    )
    code = """
        import socket
        for host in "192.0.2.5", "2001:db8::5", "192.0.2.6":
            try:
                socket.create_connection((host, 5432)).recv(1)
            except OSError as error:
                print(error.errno)
    """
    reset, unreachable = str(errno.ECONNRESET), str(errno.ENETUNREACH)
    assert client.run(code).stdout == [reset, reset, unreachable]
    assert connections(unstarted) == [(1, "192.0.2.5", "failed"), (1, "2001:db8::5", "failed")]


def test_code_can_serve_on_the_port_of_a_listed_name(allowing, site, unstarted):
    port = site.server_port
    resolver = own_names.resolver(unstarted.root, "api.example.test")
    client = allowing(f"api.example.test:{port}", start={"preexec_fn": resolver})
    code = f"""
        import socket
        own = socket.create_server(("0.0.0.0", {port}))
        socket.create_connection(("localhost", {port})).sendall(b"own")
        print(own.accept()[0].recv(3))
        try:
            socket.create_connection(("api.example.test", {port})).recv(1)
        except ConnectionResetError:
            print("refused")
    """
    assert client.run(code).stdout == ["b'own'", "refused"]  # its address is not listed
    assert connections(unstarted) == [(1, "api.example.test", "refused")]


def test_psql(allowing, postgres, unstarted):
    resolver = own_names.resolver(unstarted.root, "db.example.test")
    hosts = "127.0.0.1", "db.example.test"
    client = allowing(*(f"{host}:{postgres}" for host in hosts), start={"preexec_fn": resolver})
    psql = max(glob.glob("/usr/lib/postgresql/*/bin/psql"))
    for host in hosts:
        command = f"{psql} -h {host} -p {postgres} -U me -Atc 'select 6 * 7' postgres"
        assert client.call("run_command", command=command).stdout == ["42"]
    assert connections(unstarted) == [(1, hosts[0], "connected"), (2, hosts[1], "connected")]


@pytest.mark.skipif(not shutil.which("redis-cli"), reason="redis-cli is not installed")
def test_redis_cli(allowing):
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
        client = allowing(f"localhost:{port}")
        call = {"name": "run_command", "arguments": {"command": f"redis-cli -p {port} ping"}}
        id = client.send("tools/call", call)
        server.settimeout(PATIENCE)
        with server.accept()[0] as peer:
            assert b"ping" in peer.recv(100)
            peer.sendall(b"+PONG\r\n")
            assert client.result(id).stdout == ["PONG"]


@pytest.mark.skipif(
    not (shutil.which("go") and os.environ.get("SANDBOXD_TEST_THOROUGH")),
    reason="rig: needs Go, and SANDBOXD_TEST_THOROUGH for the time that it takes to compile",
)
def test_go(allowing, site, tmp_path):
    (tmp_path / "get.go").write_text(GO)
    subprocess.run(["go", "build", "get.go"], cwd=tmp_path, check=True)
    (tmp_path / "get").chmod(0o755)
    client = allowing(site.place, mounts=[f"{tmp_path}/get:/opt/get"])
    command = f"/opt/get http://localhost:{site.server_port}"
    assert client.call("run_command", command=command).stdout == ["200 OK"]


def test_a_connection_belongs_to_the_call_that_made_it(allowing, site, unstarted):
    client = allowing(site.place, limits={"background": 1}, tools=["run_*", "process"])
    curl = f"curl -s --noproxy '*' {site.url}"
    client.call(
        "run_command", command=f"mkfifo go; cat go; {curl}; echo >go", background=True, wait=0
    )
    command = f"until [ -p go ]; do sleep 0.01; done; echo >go; cat go; {curl}"
    client.call("run_command", command=command)
    assert sorted(connections(unstarted)) == [(run, "127.0.0.1", "connected") for run in (1, 2)]


def test_the_checks_and_limits_are_the_proxys(allowing, site, unstarted):
    client = allowing(site.place, limits={"connections": 1})
    get = f"get('127.0.0.1', {site.server_port})\n"
    result = client.run(GET + get + get)
    assert (result.status, result.breaches, len(site.seen)) == ("error", ["network"], 1)

    unstarted.configure(default_profile(network={"allow": ["example.com"]}))
    unstarted.ctl("reload")
    assert (client.run(GET + get).status, len(site.seen)) == ("error", 1)

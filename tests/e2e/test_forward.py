"""`sandboxctl forward` and `sandboxctl ps`."""

import contextlib
import json
import os
import select
import socket
import struct
import threading
import urllib.request

import engines
import pytest
from harness import MIB, PATIENCE, default_profile, needs_root, wait_for
from terminals import Forward, Terminal
from test_background import process, start

pytestmark = pytest.mark.profile(limits={"background": 4}, tools=["*"])

ALICE = 60001
PORT = 8000
LINKS_MAX = 256

SITE = """
from http.server import BaseHTTPRequestHandler, HTTPServer
class Page(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b"first")
HTTPServer(("127.0.0.1", 8000), Page).serve_forever()
"""

# The first byte says what a connection is for.
SERVER = """
import socket, struct, sys, threading
def serve(peer):
    with peer:
        kind = peer.recv(1)
        if kind == b"e":  # echo, and a last word after the client's end
            while data := peer.recv(1 << 16):
                peer.sendall(data)
            peer.sendall(b"bye")
        elif kind == b"f":  # flood, and read nothing
            for _ in range(64):
                peer.sendall(bytes(1 << 20))
        elif kind == b"h":  # end first, and go on reading
            peer.shutdown(socket.SHUT_WR)
            print("heard", peer.makefile().read(), flush=True)
        elif kind == b"w":  # answer the client's end, and stay
            peer.recv(1)
            peer.sendall(b"ended")
            threading.Event().wait()
        elif kind == b"r":
            peer.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
family = socket.AF_INET6 if ":" in sys.argv[1] else socket.AF_INET
server = socket.create_server((sys.argv[1], 8000), family=family, backlog=512)
threading.stack_size(1 << 18)
while True:
    threading.Thread(target=serve, args=[server.accept()[0]]).start()
"""


def has_ipv6():
    with contextlib.suppress(OSError), socket.create_server(("::1", 0), family=socket.AF_INET6):
        return True
    return False


def serve(agent, code=SERVER, address="127.0.0.1"):
    if code:
        agent.call("write_file", path="server.py", content=code)
    id = start(agent, f"exec python3 server.py {address}")
    assert process(agent, id, port=PORT).running
    return id


def read_all(peer):
    with peer.makefile("rb") as file:
        return file.read()


def echo(forward, data, address="127.0.0.1"):
    def send():
        peer.sendall(b"e" + data)
        peer.shutdown(socket.SHUT_WR)

    with forward.connect(address) as peer:
        sender = threading.Thread(target=send)
        sender.start()
        answer = read_all(peer)
        sender.join()
    return answer == data + b"bye"


@pytest.fixture
def agent(daemon):
    return daemon.client("--keep", "site")


@pytest.fixture
def forward(daemon, agent):
    with Forward(daemon, "site", PORT) as forward:
        yield forward


def test_web_server_is_edited_restarted_and_reached(daemon):
    (folder := daemon.root / "a-project-with-quite-a-long-name").mkdir()
    agent = daemon.client("--profile", "dev", "--project", cwd=folder)
    id = serve(agent, SITE)
    name = daemon.ctl("ps").stdout.splitlines()[1].split()[1]
    browser = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def pages():
        inside = agent.call("run_command", command=f"curl -sS http://localhost:{PORT}/")
        with browser.open(f"http://localhost:{forward.port}/", timeout=PATIENCE) as page:
            return inside.stdout, page.read()

    with Forward(daemon, name, PORT) as forward:
        assert pages() == (["first"], b"first")
        agent.call("edit_file", path="server.py", old_string="first", new_string="second")
        assert not process(agent, id, signal="TERM", wait=PATIENCE).running
        with pytest.raises(ConnectionResetError), forward.connect() as peer:
            peer.recv(1)
        assert f"nothing in the sandbox listens on port {PORT}" in daemon.log("sandboxctl")
        id = serve(agent, None)
        assert pages() == (["second"], b"second")
        agent.close()
        with browser.open(f"http://localhost:{forward.port}/", timeout=PATIENCE) as page:
            assert page.read() == b"second"

    assert forward.process.returncode == 0
    [row] = daemon.sql("SELECT * FROM runs WHERE tool = 'forward'")
    assert json.loads(row["input"]) == {"port": PORT, "host_port": forward.port}
    assert row["status"] == "success" and "connections: 4" in row["stderr"] and not row["stdout"]

    daemon.ctl("ps", "--stop", id)
    wait_for(lambda: daemon.ctl_json("workspace", "list")[0]["state"] == "running", "its end")
    done = daemon.ctl("forward", name, f"{PORT}:0")
    assert done.returncode == 1 and "nothing is running in it" in done.stderr


def test_bytes_ends_and_resets_are_carried(agent, forward):
    id = serve(agent)
    assert echo(forward, os.urandom(8 * MIB))
    with forward.connect() as peer:
        peer.sendall(b"h")
        assert read_all(peer) == b""
        peer.sendall(b"late")
    assert "heard late" in process(agent, id, until="heard late").text
    with forward.connect() as peer, pytest.raises(ConnectionResetError):
        peer.sendall(b"r")
        peer.recv(1)


@pytest.mark.skipif(not has_ipv6(), reason="rig: needs IPv6 on loopback")
def test_it_listens_on_both_loopbacks_alone_and_reaches_either(agent, forward):
    serve(agent, address="::1")
    assert echo(forward, b"4") and echo(forward, b"6", "::1")
    listening = []
    for table in "tcp", "tcp6":
        with open(f"/proc/net/{table}") as rows:
            listening += [row.split()[1] for row in rows if row.split()[3] == "0A"]
    ours = {each[:-5] for each in listening if each.endswith(f":{forward.port:04X}")}
    assert ours == {"0100007F", "0" * 24 + "01000000"}


def test_stalled_connection_holds_up_only_itself(agent, forward):
    serve(agent)
    with forward.connect() as stalled:
        sent = 0
        while sent < 64 * MIB and select.select([], [stalled], [], 0.3)[1]:
            sent += stalled.send(b"f" * MIB)
        assert sent < 32 * MIB
        assert echo(forward, os.urandom(2 * MIB))
        assert agent.output("print(1)") == "1"
        with stalled.makefile("rb") as flood:
            assert flood.read(32 * MIB) == bytes(32 * MIB)


@pytest.mark.limits(pids=400, memory="1g")
def test_connections_past_the_limit_wait(agent, forward):
    serve(agent)
    with contextlib.ExitStack() as stack:
        *peers, last = (stack.enter_context(forward.connect()) for _ in range(LINKS_MAX + 1))
        for number, peer in enumerate([*peers, last]):
            peer.sendall(b"e%d" % number)
        assert [int(peer.recv(10)) for peer in peers] == list(range(LINKS_MAX))
        assert not select.select([last], [], [], 0)[0]
        peers[0].close()
        assert int(last.recv(10)) == LINKS_MAX


def test_a_client_that_resets_after_its_end_is_let_go(agent, forward):
    def descriptors():
        return len(os.listdir(f"/proc/{forward.process.pid}/fd"))

    serve(agent)
    with forward.connect() as peer:
        peer.sendall(b"w")
        peer.shutdown(socket.SHUT_WR)
        assert peer.recv(10) == b"ended"
        with_peer = descriptors()
        peer.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    wait_for(lambda: descriptors() < with_peer, "the connection to be closed")


def test_mistakes_are_named(daemon, agent, forward):
    for arguments, status, words in [
        (["site"], 2, "a workspace and a port"),
        *((["site", port], 2, "1 to 65535") for port in ("0", "65536", "http", "80:", "1:2:3")),
        (["site", forward.port], 1, f"port {forward.port} of this host is in use"),
        (["other", "80:0"], 1, 'no kept workspace "other"'),
        (["99", "80:0"], 1, "no live session 99"),
    ]:
        done = daemon.ctl("forward", *arguments)
        assert done.returncode == status and words in done.stderr, done
    daemon.ctl("workspace", "stop", "site")
    assert forward.process.wait(PATIENCE) == 1
    assert "stopped it with sandboxctl" in daemon.log("sandboxctl")


def test_ps_lists_and_stops_processes_of_every_workspace(daemon, agent, client):
    kept = start(agent, "sleep 300 # \033[2J")
    other = start(client, "sleep 301")
    agent.close()
    wait_for(lambda: daemon.ctl_json("workspace", "list")[0]["state"] == "background", "its end")
    [session] = daemon.ctl_json("sessions")
    assert session["background"] == [other]
    rows = [(row["id"], row["workspace"], row["state"]) for row in daemon.ctl_json("ps")]
    assert rows == [(kept, "site", "running"), (other, str(session["id"]), "running")]
    for verb in "ps", "top":
        text = daemon.ctl(verb).stdout
        assert "sleep 300" in text and "\033" not in text
    assert "sandboxctl ps" in daemon.ctl("workspace", "delete", "site").stderr

    assert daemon.ctl("ps", "--stop", kept).returncode == 0
    wait_for(lambda: len(daemon.ctl_json("ps")) == 1, "it to stop")
    done = daemon.ctl("ps", "--stop", kept)
    assert done.returncode == 1 and "no background process" in done.stderr


@needs_root
def test_another_user_neither_sees_nor_reaches_them(unstarted):
    unstarted.configure(default_profile(users=[ALICE], limits={"background": 1}, tools=["*"]))
    unstarted.socket.parent.mkdir(mode=0o755)
    daemon = unstarted.start()
    id = start(daemon.client(), "sleep 300")
    [row] = daemon.ctl_json("ps")
    assert daemon.ctl_json("ps", user=ALICE) == []
    assert daemon.ctl("ps", "--stop", id, user=ALICE).returncode == 1
    assert "no live session" in daemon.ctl("forward", row["workspace"], "80:0", user=ALICE).stderr


class TestEngines(engines.OnEngines):
    engines = ("kubernetes",) if engines.CLUSTER else ("podman", "docker")

    def test_shell_and_forward(self, daemon, client):
        serve(client)
        [row] = daemon.ctl_json("ps")
        with Forward(daemon, row["workspace"], PORT) as forward:
            assert echo(forward, os.urandom(2 * MIB))
        with contextlib.closing(Terminal()) as shell:
            shell.start(daemon, row["workspace"]).run("stty size; exit 3", "30 100")
            assert shell.wait() == 3

"""Programs of different versions meeting: each works, or says what to do."""

import contextlib
import json
import os
import shutil
import socket
import sqlite3
import threading

import pytest
from harness import PATIENCE, needs_root, request

STOP = "`sandboxctl stop`"


@contextlib.contextmanager
def stand_in(daemon, welcome):
    """A daemon for one connection, which says hello and knows nothing else."""

    def serve():
        with listener.accept()[0] as peer, peer.makefile("rw") as stream:
            for message in map(json.loads, stream):
                known = message["method"] == "sandboxd/hello"
                error = {"code": -32601, "message": "cannot do that"}
                answer = {"result": welcome} if known else {"error": error}
                print(json.dumps({"jsonrpc": "2.0", "id": 0, **answer}), file=stream, flush=True)

    daemon.socket.parent.mkdir()
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(daemon.socket))
        listener.listen()
        listener.settimeout(PATIENCE)
        thread = threading.Thread(target=serve)
        thread.start()
        yield
        thread.join()


def converse(daemon, *messages):
    """The daemon's answer to the last of these."""
    with socket.socket(socket.AF_UNIX) as peer, peer.makefile("rw") as stream:
        peer.connect(str(daemon.socket))
        for method, params in messages:
            print(json.dumps(request(0, method, params)), file=stream, flush=True)
            answer = json.loads(stream.readline())
    return answer


def hello(protocol=1, **more):
    return "sandboxd/hello", {"protocol": protocol, "role": "control", **more}


@pytest.mark.parametrize(
    "welcome, outdated",
    [
        ({"version": "0.1.0"}, True),
        ({"version": "0.0.9", "installed": True}, True),
        ({"version": "99.0.0", "installed": True, "novelty": [1]}, False),
    ],
    ids=str,
)
def test_refusal_by_an_older_daemon_says_how_to_restart_it(unstarted, welcome, outdated):
    with stand_in(unstarted, welcome):
        done = unstarted.ctl("kb", "list")
    assert done.returncode == 1 and "cannot do that" in done.stderr
    assert (STOP in done.stderr) == outdated


def test_daemon_tells_a_newer_or_older_peer_what_to_do(daemon):
    def refusal(*messages):
        return converse(daemon, *messages)["error"]["message"]

    assert "pid" in converse(daemon, hello(novelty=1), ("status", {"novelty": 1}))["result"]
    assert STOP in refusal(hello(), ("novelty", {}))
    assert STOP in refusal(hello(), ("kb", {"operation": "novelty", "arguments": {}}))
    assert f"`kill {daemon.pid}`" in refusal(hello(2))
    assert "restart your MCP client" in refusal(hello(0))


@needs_root
def test_daemon_outlives_its_files(make_daemon):
    daemon = make_daemon(user=65534).start()  # another user's runs from a copy of the programs
    programs = daemon.root / "bin"
    client = daemon.client()
    daemon.configure({"novelty": 1})
    assert STOP not in daemon.ctl("reload").stderr

    for program in list(programs.iterdir()):
        os.replace(shutil.copy(program, programs / "new"), program)
    assert STOP in daemon.ctl("reload").stderr
    assert client.output("6 * 7") == daemon.client().output("6 * 7") == "42"
    assert len(daemon.ctl_json("audit", user=0)) == 2  # for which the daemon starts sandboxctl

    shutil.rmtree(programs)
    assert client.output("6 * 7") == "42"
    if not shutil.which("sandboxctl", path=f"/usr/local/bin:{daemon.env['PATH']}"):
        assert STOP in converse(daemon, hello(), ("audit", {}))["error"]["message"]


def test_audit_of_a_newer_format_says_what_to_do(daemon, client):
    client.output("1")
    client.close()
    daemon.stop()
    with contextlib.closing(sqlite3.connect(daemon.database)) as database:
        database.execute("PRAGMA user_version = 99")
    done = daemon.ctl("audit")
    assert done.returncode == 1 and "use the newer sandboxd and sandboxctl" in done.stderr

"""sandbox-mcp: starting the daemon, end of input, and clients that misbehave."""

import fcntl
import json
import os
import shutil
import signal
import stat
import subprocess
from subprocess import DEVNULL, PIPE

import pytest
from harness import (
    BUILD,
    PATIENCE,
    Result,
    alive,
    descendants,
    needs_root,
    proc_read,
    script,
    wait_for,
)

pytestmark = pytest.mark.warm_pool


def texts(stdout):
    """The text of each call's result, by id."""
    replies = map(json.loads, stdout.splitlines())
    return {reply["id"]: Result(reply["result"]).text for reply in replies if reply["id"]}


def test_shim_starts_a_daemon_that_outlives_it(unstarted):
    # execute() reads to the end of both pipes, so the daemon cannot have kept them.
    done = unstarted.execute("sandbox-mcp", input=script("6 * 7"), env={"PATH": None, "HOME": None})
    assert (done.returncode, texts(done.stdout), done.stderr) == (0, {1: "42\n"}, "")
    assert os.getsid(unstarted.pid) != os.getsid(0)


@needs_root
@pytest.mark.parametrize(
    "variables, expected",
    [
        ("", ["$HOME/.local/state/sandboxd/audit.db"]),
        (
            "XDG_RUNTIME_DIR=/tmp/run XDG_STATE_HOME=/tmp/state",
            ["/tmp/run/sandboxd/sandboxd.sock", "/tmp/state/sandboxd/audit.db"],
        ),
    ],
    ids=["empty environment", "XDG"],
)
def test_default_places(make_daemon, variables, expected):
    # Empty folders hide the machine's own default places, and any daemon that uses them.
    commands = f"""
        HOME=$(getent passwd 0 | cut -d: -f6)
        mount -n -t tmpfs tmpfs /run; mkdir /run/bin; cp sandboxd sandbox-mcp sandboxctl /run/bin
        for folder in /tmp /var/tmp $HOME; do mount -n -t tmpfs tmpfs $folder; done
        cd /; mkdir -m 700 /tmp/run
        trap 'env -i {variables} /run/bin/sandboxctl stop >&2' EXIT
        env -i {variables} /run/bin/sandbox-mcp
        ls {" ".join(expected)} >&2
    """
    done = subprocess.run(
        ["unshare", "--mount", "sh", "-ec", commands],
        cwd=BUILD,
        input=script("6 * 7"),
        capture_output=True,
        timeout=PATIENCE,
    )
    assert (done.returncode, texts(done.stdout)) == (0, {1: "42\n"}), done.stderr


def test_twenty_shims_at_once_start_one_daemon(unstarted):
    clients = [unstarted.client(handshake=False) for _ in range(20)]
    assert all("result" in client.handshake() for client in clients)
    assert unstarted.status()["sessions"] == 20
    assert [client.close() for client in clients] == [0] * 20

    def daemons():
        started = descendants(os.getpid()) - descendants(unstarted.pid)
        return [pid for pid in started if proc_read(pid, "comm") == "sandboxd\n"]

    wait_for(lambda: daemons() == [unstarted.pid], "one daemon to be left")


def test_second_daemon_on_a_socket_is_refused(daemon, client):
    done = daemon.execute("sandboxd")
    assert done.returncode != 0 and "already" in done.stderr
    assert daemon.pid == daemon.process.pid
    assert client.output("1") == "1"


def test_socket_and_state_are_private(daemon):
    modes = [path.stat().st_mode for path in (daemon.socket, daemon.socket.parent, daemon.state)]
    assert list(map(stat.S_IMODE, modes)) == [0o600, 0o700, 0o700]


def test_socket_path_that_is_too_long_is_reported(unstarted):
    done = unstarted.execute("sandboxd", env={"SANDBOXD_SOCKET": f"{unstarted.root}/{'x' * 120}"})
    assert done.returncode > 0 and "long" in done.stderr


def test_file_at_the_sockets_path_is_left_alone(unstarted):
    unstarted.socket.parent.mkdir(mode=0o700)
    unstarted.socket.write_text("precious")
    assert unstarted.execute("sandboxd").returncode > 0
    assert unstarted.socket.read_text() == "precious"


def test_end_of_input_waits_for_the_answers(daemon):
    requests = script("import time; time.sleep(0.2); 'slow'", "'no final newline'").rstrip()
    done = daemon.execute("sandbox-mcp", input=requests)
    assert (done.returncode, texts(done.stdout)) == (0, {1: "'slow'\n", 2: "'no final newline'\n"})


def start_with_slow_sandboxes(daemon, delay):
    slow = daemon.root / "bwrap"
    slow.write_text(f'#!/bin/sh\n{delay}\nexec {shutil.which("bwrap")} "$@"\n')
    slow.chmod(0o755)
    return daemon.start(env={"PATH": f"{slow.parent}:{os.environ['PATH']}"})


@pytest.mark.skipif(
    os.path.exists("/etc/apparmor.d/sandboxd"),
    reason="rig: AppArmor confines what a script named bwrap runs as it does a guest",
)
@pytest.mark.profile(warm=0)
def test_regular_files_as_stdin_and_stdout(unstarted):
    """No call is refused, though the queue is full for as long as the sandbox takes to start."""
    daemon = start_with_slow_sandboxes(unstarted, "sleep 3.5")
    requests, replies = daemon.root / "requests", daemon.root / "replies"
    requests.write_bytes(script(*map(str, range(1, 401))))  # more than the queue holds
    with requests.open() as stdin, replies.open("w") as stdout:
        assert daemon.spawn("sandbox-mcp", stdin=stdin, stdout=stdout).wait(3 * PATIENCE) == 0
    assert texts(replies.read_text()) == {n: f"{n}\n" for n in range(1, 401)}


@pytest.mark.profile(warm=0)
def test_shim_that_dies_behind_a_full_queue_has_nothing_run(unstarted):
    gate = unstarted.root / "gate"
    daemon = start_with_slow_sandboxes(unstarted, f"until [ -e {gate} ]; do sleep 0.05; done")
    shim = daemon.spawn("sandbox-mcp", stdin=PIPE)
    shim.stdin.write(script(*["1"] * 300))
    shim.stdin.flush()
    wait_for(lambda: len(daemon.statuses()) == 256, "the queue to fill")
    shim.kill()
    wait_for(lambda: daemon.status()["sessions"] == 0, "the session to end")
    gate.touch()
    assert daemon.statuses() == ["cancelled"] * 256


def test_dev_null_as_stdin(daemon):
    done = daemon.execute("sandbox-mcp", stdin=DEVNULL, input=None)
    assert (done.returncode, done.stdout) == (0, "")


def test_end_of_input_does_not_wait_for_a_cancelled_call(client):
    client.cancel(client.hold().id)
    assert (client.close(), client.inbox) == (0, [])


def test_client_that_stops_reading_holds_up_nobody_and_loses_nothing(daemon, client):
    stalled = daemon.spawn("sandbox-mcp", stdin=PIPE, stdout=PIPE)
    fcntl.fcntl(stalled.stdout, fcntl.F_SETPIPE_SZ, 4096)
    stalled.stdin.write(script(*["print('x' * 30000)"] * 100))
    stalled.stdin.flush()
    wait_for(lambda: daemon.statuses().count("success") >= 8, "replies to pile up")

    assert client.output("1") == "1"
    stdout, _ = stalled.communicate(timeout=PATIENCE)
    assert texts(stdout) == dict.fromkeys(range(1, 101), "x" * 30000 + "\n")


def test_shim_exits_when_its_output_is_closed(daemon):
    shim = daemon.spawn("sandbox-mcp", stdin=PIPE, stdout=PIPE)
    shim.stdout.close()
    shim.stdin.write(script("1"))
    shim.stdin.flush()
    wait_for(lambda: not alive(shim.pid), "the shim to exit")
    wait_for(lambda: daemon.status()["sessions"] == 0, "the session to end")


def test_interrupting_the_clients_process_group_spares_the_daemon(unstarted):
    first = unstarted.client(start_new_session=True)
    second, pid = unstarted.client(), unstarted.pid
    os.killpg(first.process.pid, signal.SIGINT)
    first.process.wait(PATIENCE)
    assert (second.output("1"), unstarted.pid) == ("1", pid)


def test_unknown_profile_is_named_in_the_answer(daemon):
    client = daemon.client("--profile", "nonesuch", handshake=False)
    assert "nonesuch" in client.handshake()["error"]["message"]

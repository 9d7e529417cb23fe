"""A killed daemon, a lost sandbox, and an audit database that cannot be written."""

import contextlib
import errno
import os
import signal
import socket
import sqlite3
import subprocess
import time

import pytest
from harness import (
    LEGACY,
    MODERN,
    PATIENCE,
    alive,
    cgroup_folders,
    children,
    descendants,
    needs_root,
    wait_for,
)

pytestmark = pytest.mark.warm_pool

MARK = "open('ran', 'w').close()"
LIST = "import os; os.listdir()"


@pytest.mark.parametrize("revision", [LEGACY, MODERN])
def test_client_carries_on_after_the_daemon_is_killed(daemon, revision):
    client = daemon.client(revision=revision)
    client.output(MARK)
    held = client.hold()
    daemon.wait_warm()
    processes = descendants(daemon.pid)
    daemon.stop(signal.SIGKILL)

    assert client.reply(held.id)["error"]["message"]
    wait_for(lambda: not any(map(alive, processes)), "every sandbox process to die")

    result = client.run(LIST)
    assert result.stdout == ["[]"] and "workspace" in " ".join(result.notices)
    assert daemon.statuses() == ["success", "interrupted", "success"]
    assert "e2e" in daemon.ctl_json("sessions")[0]["client"]
    assert client.inbox == [], "the replayed handshake's answer is not the client's"


def test_daemon_killed_while_sandboxes_start_leaves_none(unstarted):
    before = descendants(os.getpid())
    for _ in range(10):
        process = unstarted.spawn("sandboxd")
        deadline = time.monotonic() + PATIENCE
        # No pause: just after the launcher's fork, nothing yet ties its child to a parent.
        while not any(map(children, children(process.pid))):
            assert time.monotonic() < deadline, "no sandbox started"
        process.kill()
        process.wait()
        wait_for(lambda: descendants(os.getpid()) <= before, "its processes to die")
    assert unstarted.start().client().output("1") == "1"


def test_every_answered_run_survives_a_kill(daemon, client):
    calls = [client.start(str(n)) for n in range(100)]
    replies = [client.reply(call) for call in calls[:20]]
    daemon.stop(signal.SIGKILL)
    replies += [client.reply(call) for call in calls[20:]]
    daemon.start()
    answered = {r["result"]["structuredContent"]["run"] for r in replies if "result" in r}
    recorded = {row["id"] for row in daemon.sql("SELECT id FROM runs WHERE status = 'success'")}
    assert len(answered) >= 20 and answered <= recorded
    assert "running" not in daemon.statuses()


def test_cgroups_are_removed_on_release_on_exit_and_after_a_kill(daemon, cgroups):
    def lease():
        client = daemon.client()
        held = client.hold()
        folders = cgroup_folders(held.init)
        assert folders and all(folder.exists() for folder in folders)
        client.release(held)
        return client, lambda: not any(folder.exists() for folder in folders)

    client, gone = lease()
    client.close()
    wait_for(gone, "a released sandbox's cgroups to go")

    _, gone = lease()
    daemon.stop(signal.SIGKILL)
    daemon.start()
    wait_for(gone, "a killed daemon's cgroups to go")

    _, gone = lease()
    assert daemon.stop() == 0 and gone()


def test_second_daemon_leaves_the_firsts_sandboxes_alone(make_daemon, client):
    held = client.hold()
    other = make_daemon().start()
    assert other.client().output("1") == "1" and other.stop() == 0
    assert client.release(held).stdout == ["released"]


@pytest.mark.parametrize("during_a_call", [True, False])
def test_lost_sandbox_is_replaced_and_the_agent_told_once(daemon, client, during_a_call):
    client.output(MARK)
    held = client.hold()
    if not during_a_call:
        client.release(held)
    os.kill(held.init, signal.SIGKILL)
    if during_a_call:
        assert client.result(held.id).status == "error"
    wait_for(lambda: daemon.pool()["leased"] == 0, "the loss to be noticed")

    result = client.run(LIST)
    assert (result.status, result.stdout) == ("success", ["[]"])
    [notice] = result.notices
    assert "workspace" in notice and notice in result.text
    assert client.run(LIST).text == "[]\n"
    assert daemon.sql("SELECT * FROM events WHERE kind LIKE 'sandbox%' AND session_id IS NOT NULL")


@pytest.mark.parametrize("data", [b"GET / HTTP/1.1\r\n\r\n", b"{}\n", b"\xff" * 4096 + b"\n"])
def test_peer_without_a_hello_is_dropped(daemon, client, data):
    with socket.socket(socket.AF_UNIX) as peer, contextlib.suppress(ConnectionResetError):
        peer.settimeout(PATIENCE)
        peer.connect(str(daemon.socket))
        peer.sendall(data)
        while peer.recv(4096):
            pass
    assert client.output("1") == "1" and daemon.status()["sessions"] == 1


def assert_refused(client, word):
    result = client.run(MARK + " " * 20_000)
    assert result.status == "error" and "audit" in result.text and word in result.text, result


def test_locked_database_refuses_calls_and_recovers(daemon, client):
    client.output("1")
    with contextlib.closing(sqlite3.connect(daemon.database, isolation_level=None)) as database:
        database.execute("BEGIN IMMEDIATE")
        assert_refused(client, "locked")
        assert client.request("ping")["result"] == {}
    assert client.output(LIST) == "[]"


def test_outcome_is_recorded_after_a_lock_that_came_mid_run(daemon, client):
    held = client.hold()
    with contextlib.closing(sqlite3.connect(daemon.database, isolation_level=None)) as database:
        database.execute("BEGIN IMMEDIATE")
        os.kill(held.init, signal.SIGKILL)
        wait_for(lambda: daemon.pool()["leased"] == 0, "the run to end")
    assert client.result(held.id).status == "error"
    wait_for(lambda: daemon.statuses() == ["error"], "the outcome to be recorded")


def test_what_could_not_be_noted_under_a_lock_is_written_later_with_its_own_time(daemon, client):
    with contextlib.closing(sqlite3.connect(daemon.database, isolation_level=None)) as database:
        database.execute("BEGIN IMMEDIATE")
        assert daemon.ctl("reload").returncode == 0 and client.close() == 0
        wait_for(lambda: daemon.status()["sessions"] == 0, "the session to end")
        [[unlocked]] = database.execute("SELECT strftime('%Y-%m-%d %H:%M:%f', 'now')")
    [event] = wait_for(lambda: daemon.sql("SELECT at FROM events WHERE kind = 'config'"), "a retry")
    [session] = daemon.sql("SELECT * FROM sessions WHERE id = 1")
    assert session["started_at"] <= event["at"] <= session["ended_at"] <= unlocked


def test_daemon_stops_under_a_lock_and_says_what_is_lost(daemon):
    with contextlib.closing(sqlite3.connect(daemon.database, isolation_level=None)) as database:
        database.execute("BEGIN IMMEDIATE")
        assert daemon.ctl("reload").returncode == 0 and daemon.stop() == 0
    assert "writes to the audit are lost" in daemon.log()


def test_long_read_does_not_block_calls(daemon, client):
    with contextlib.closing(sqlite3.connect(daemon.database, isolation_level=None)) as database:
        database.execute("BEGIN")
        database.execute("SELECT count(*) FROM runs").fetchall()
        assert client.output("1") == "1"


@needs_root
def test_full_disk_refuses_calls_and_recovers(unstarted):
    unstarted.state.mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=4m,mode=700", "tmpfs", unstarted.state]
    subprocess.run(mount, check=True)
    try:
        client = unstarted.start().client()
        client.output("1")
        with pytest.raises(OSError, match=os.strerror(errno.ENOSPC)):
            (unstarted.state / "filler").write_bytes(bytes(4 << 20))
        assert_refused(client, "full")
        (unstarted.state / "filler").unlink()
        assert client.output(LIST) == "[]"
        assert unstarted.sql("PRAGMA integrity_check") == [{"integrity_check": "ok"}]
    finally:
        subprocess.run(["umount", "--lazy", unstarted.state], check=True)


@pytest.mark.parametrize("harm", ["not a database", "damaged", "newer"])
def test_unusable_database_is_reported_and_never_overwritten(daemon, harm):
    daemon.ctl("run", "-c", "1")
    daemon.stop()
    with contextlib.closing(sqlite3.connect(daemon.database)) as database:
        database.execute("PRAGMA user_version" + (" = 9999" if harm == "newer" else ""))
    content = daemon.database.read_bytes()
    if harm != "newer":
        content = content[: 100 if harm == "damaged" else 0].ljust(len(content), b"\xaa")
        daemon.database.write_bytes(content)

    done = daemon.execute("sandboxd")
    assert done.returncode > 0 and str(daemon.database) in done.stderr
    assert "audit.db" in daemon.client(handshake=False).handshake()["error"]["message"]
    assert daemon.database.read_bytes() == content

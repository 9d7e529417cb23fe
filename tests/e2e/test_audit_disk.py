"""The audit when its disk fills, its file goes away, or a reader stays."""

import contextlib
import ctypes
import errno
import os
import shutil
import sqlite3
import subprocess
from pathlib import Path

import pytest
from harness import MIB, needs_root, wait_for

DISK = 48 * MIB


@pytest.fixture
def disk(tmp_path):
    """A small tmpfs in a private mount namespace, which this thread and its children are in."""
    libc, new_namespace = ctypes.CDLL(None), 0x20000
    with contextlib.ExitStack() as undo:
        before = os.open("/proc/thread-self/ns/mnt", os.O_RDONLY)
        undo.callback(os.close, before)
        undo.callback(os.chdir, os.getcwd())
        if libc.unshare(new_namespace) != 0:
            pytest.skip("rig: cannot make a mount namespace")
        undo.callback(libc.setns, before, new_namespace)
        subprocess.run(["mount", "--make-rprivate", "/"], check=True)
        subprocess.run(["mount", "-t", "tmpfs", "-o", f"size={DISK}", "disk", tmp_path], check=True)
        yield tmp_path


@pytest.fixture
def cramped(disk, make_daemon):
    daemon = make_daemon(env={"SANDBOXD_STATE_DIR": str(disk / "state")})
    daemon.database = disk / "state/audit.db"
    return daemon


def fill(disk):
    with pytest.raises(OSError) as caught, open(disk / "filler", "ab", buffering=0) as filler:
        for _ in range(2 * DISK // MIB):
            filler.write(bytes(MIB))
    assert caught.value.errno == errno.ENOSPC


def grow(client, times):
    """Adds about half a MiB with each call, and returns the first result that is a failure."""
    results = (client.run("#" + "x " * (MIB // 4)) for _ in range(times))
    return next((result for result in results if result.status != "success"), None)


@needs_root
def test_calls_are_refused_before_the_disk_is_full(disk, cramped):
    client = cramped.start().client()
    refused = grow(client, 100)
    assert "min_free keeps 2.4 MiB" in refused.error
    assert shutil.disk_usage(disk).free > 0
    assert cramped.row(1)["status"] == "success"
    assert cramped.ctl_json("audit", "prune", "--max-size=1m")["deleted"] > 10
    assert client.output("print(1)") == "1"


@needs_root
@pytest.mark.parametrize("how", ["running", "stopped", "killed"])
def test_daemon_starts_and_prunes_on_a_disk_that_something_else_filled(disk, cramped, how):
    client = cramped.start().client()
    assert not grow(client, 30)
    client.close()
    if how != "running":
        cramped.stop(9 if how == "killed" else 15)
        fill(disk)
        cramped.start()
    fill(disk)
    wait_for(lambda: "full" in cramped.ctl("run", "-c", "1").stderr, "calls to be refused")
    assert cramped.ctl_json("audit", "prune", "--max-size=1m")["deleted"] >= 28
    assert cramped.client().output("print(1)") == "1"


@needs_root
def test_first_start_on_a_full_disk(disk, cramped):
    fill(disk)
    client = cramped.client()
    assert "full" in client.run("1").error
    (disk / "filler").unlink()
    assert client.output("print(1)") == "1"
    assert cramped.statuses() == ["error", "success"]


def test_denial_is_recorded_once_there_is_room(make_daemon):
    daemon = make_daemon({"min_free": "60t", "profiles": {"default": {"tools": ["run_python"]}}})
    client = daemon.start().client()
    assert client.call("read_file", path="secret").status == "denied"
    assert "min_free" in client.run("1").error
    client.close()
    assert daemon.statuses() == []
    daemon.configure({})
    assert daemon.ctl("reload").returncode == 0
    assert daemon.statuses() == ["denied", "error"]
    assert daemon.sql("SELECT input FROM decisions") == [{"input": "secret"}]


def test_long_reader_cannot_grow_the_log_without_bound(daemon, client):
    with contextlib.closing(sqlite3.connect(daemon.database)) as reader:
        reader.executescript("BEGIN; SELECT count(*) FROM runs")
        assert "has been reading" in grow(client, 300).error
        assert Path(f"{daemon.database}-wal").stat().st_size < 132 * MIB
    assert client.output("print(1)") == "1"
    assert Path(f"{daemon.database}-wal").stat().st_size <= 32 * MIB
    assert daemon.sql("PRAGMA quick_check") == [{"quick_check": "ok"}]


@pytest.mark.parametrize("lost", ["audit.db", "audit.db-wal", "audit.db*", "folder"])
def test_runs_are_recorded_after_a_deletion(daemon, client, lost):
    held = client.hold()
    for file in daemon.state.glob(lost):
        file.unlink()
    if lost == "folder":
        shutil.rmtree(daemon.state)
    assert client.release(held).run == 1
    rows = daemon.sql("SELECT id, status, client FROM run_log ORDER BY id")
    assert rows == [{"id": id, "status": "success", "client": "e2e"} for id in (1, 2)]


def test_replacement_keeps_its_own_rows(daemon, client, make_daemon):
    other = make_daemon().start()
    assert other.ctl("run", "-c", "'theirs'").returncode == 0
    other.stop()
    held = client.hold()
    daemon.database.rename(daemon.root / "old.db")
    other.database.rename(daemon.database)
    assert client.release(held).run == 1
    rows = daemon.sql("SELECT client = 'e2e' AS ours, status FROM run_log ORDER BY id")
    assert rows == [{"ours": ours, "status": "success"} for ours in (1, 0, 1)]
    assert len(daemon.ctl_json("audit", "--database", daemon.root / "old.db")) == 1


def test_doctors_probes_are_set_apart(daemon, client):
    client.output("1")
    daemon.ctl("doctor")
    assert [run["tool"] for run in daemon.ctl_json("audit")] == ["run_python"]
    assert daemon.ctl_json("audit", "stats")["runs"] == 1
    assert len(daemon.ctl_json("audit", "--tool", "doctor")) == 9

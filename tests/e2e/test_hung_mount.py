"""A file system that never answers stalls only the session that needs it."""

import contextlib
import ctypes
import os
from pathlib import Path

import pytest
from harness import PATIENCE, needs_root, proc_read, wait_for

pytestmark = [
    needs_root,
    pytest.mark.skipif(not os.path.exists("/dev/fuse"), reason="rig: needs /dev/fuse"),
    pytest.mark.warm_pool,
]
CLONE_NEWNS, MS_REC, MS_PRIVATE = 0x20000, 0x4000, 0x40000
libc = ctypes.CDLL(None)


def own_mounts():
    assert libc.unshare(CLONE_NEWNS) == 0
    assert libc.mount(None, b"/", None, ctypes.c_ulong(MS_REC | MS_PRIVATE), None) == 0


@contextlib.contextmanager
def hung(daemon, folder):
    """For the daemon alone, mounts a FUSE file system that nobody serves."""
    fuse = os.open("/dev/fuse", os.O_RDWR)
    if (child := os.fork()) == 0:
        options = f"fd={fuse},rootmode=40000,user_id=0,group_id=0".encode()
        failed = libc.setns(os.open(f"/proc/{daemon.pid}/ns/mnt", os.O_RDONLY), 0)
        os._exit(failed or libc.mount(b"hung", bytes(folder), b"fuse", ctypes.c_ulong(0), options))
    try:
        assert os.waitpid(child, 0)[1] == 0
        yield
    finally:
        os.close(fuse)


def assert_others_are_served(daemon, client):
    def is_stuck():
        tasks = Path(f"/proc/{daemon.process.pid}/task").iterdir()
        return any(") D " in proc_read(daemon.process.pid, f"task/{t.name}/stat") for t in tasks)

    wait_for(is_stuck, "the daemon to meet the mount")
    assert client.output("1") == "1" and daemon.client().output("2") == "2"


@pytest.fixture
def daemon(unstarted):
    for name in "project", "MCPs", "data", "config":
        (unstarted.home / name).mkdir()
    unstarted.config = unstarted.home / "config/config.json"
    unstarted.env["SANDBOXD_CONFIG"] = str(unstarted.config)
    profiles = {"data": {"warm": 0, "mounts": ["~/data"]}, "venv": {"warm": 0, "python": "~/data"}}
    unstarted.configure({"profiles": profiles})
    return unstarted.start(preexec_fn=own_mounts)


def test_a_workspace_folder(daemon, client):
    with hung(daemon, daemon.home / "project"):
        stalled = daemon.spawn("sandboxctl", "exec", "--workspace", daemon.home / "project", "true")
        assert_others_are_served(daemon, client)
    assert stalled.wait(PATIENCE) == 125


@pytest.mark.parametrize("profile", ["data", "venv"])
def test_what_a_profile_mounts(daemon, client, profile):
    stalled = daemon.client("--profile", profile)
    with hung(daemon, daemon.home / "data"):
        call = stalled.start("1")
        assert_others_are_served(daemon, client)
    assert stalled.result(call).status == "error"


def test_the_servers_definitions(daemon, client):
    stalled = daemon.client()
    with hung(daemon, daemon.home / "MCPs"):
        call = stalled.start("1", servers=["any"])
        assert_others_are_served(daemon, client)
    assert "not available" in stalled.result(call).error


@pytest.mark.hangs_sanitizers  # at exit, LeakSanitizer waits for the thread that is stuck
def test_the_config_and_the_daemon_still_stops(daemon, client):
    with hung(daemon, daemon.home / "config"):
        daemon.spawn("sandboxctl", "reload")
        assert_others_are_served(daemon, client)
        assert daemon.stop() == 0

"""The history of a kept workspace while that is stopped, and when it wakes."""

import fcntl
import os
import shutil
import signal
from functools import partial
from pathlib import Path

import pytest
from harness import alive, default_profile, thorough, wait_for
from test_history import changes, digest, helpers, shell, stored

MANY = "mkdir many; cd many; seq 1000 | xargs touch"


def run_and_stop(daemon, command):
    client = daemon.client("--keep", "work")
    result = shell(client, command)
    assert client.close() == 0 and result.status == "success", result.text
    wait_for(lambda: not daemon.ctl_json("sessions"), "the session to end")
    assert daemon.ctl("workspace", "stop", "work").returncode == 0
    return result


def folder_of(daemon):
    return Path(daemon.ctl("workspace", "path", "work").stdout.strip())


def nothing(daemon):
    pass


def kill_the_helper(daemon):
    [helper] = helpers(daemon)
    os.kill(helper, signal.SIGKILL)
    wait_for(lambda: not Path(f"/proc/{helper}").exists(), "the helper to be reaped")


def restart(daemon):
    daemon.stop()
    daemon.start()


def restore_a_backup(daemon):
    top = folder_of(daemon)
    shutil.copytree(top.rename(top.with_name("old")), top)


@pytest.mark.parametrize("mishap", [nothing, kill_the_helper, restart, restore_a_backup])
def test_edits_by_hand_survive_the_undo_of_the_run_that_destroyed_them(daemon, mishap):
    run_and_stop(daemon, f"echo old | tee edited deleted spared; {MANY}")
    top = folder_of(daemon)
    owner = top.stat()
    mishap(daemon)
    (top / "deleted").unlink()
    (top / "new").mkdir()
    mine = "edited", "spared", "new/added"
    for name in mine:
        (top / name).write_text("mine")
    for path in top, *top.rglob("*"):  # under root, to the user that code runs as
        os.chown(path, owner.st_uid, owner.st_gid)
    run = run_and_stop(daemon, "rm -f edited; touch deleted; mv new moved")
    assert "spared" not in changes(daemon, run)
    assert daemon.ctl("undo", str(run.data["run"])).returncode == 0
    assert sorted(os.listdir(top)) == ["edited", "many", "new", "spared"]
    assert [(top / name).read_text() for name in mine] == ["mine"] * 3


def test_only_a_large_workspace_keeps_its_helper_until_it_is_deleted(daemon):
    run_and_stop(daemon, "touch one")
    wait_for(lambda: not helpers(daemon), "the helper to end")
    run_and_stop(daemon, MANY)
    [helper] = helpers(daemon)
    run_and_stop(daemon, "touch two")
    assert helpers(daemon) == [helper]
    assert daemon.ctl("workspace", "delete", "work").returncode == 0
    wait_for(lambda: not alive(helper), "the helper to end")
    assert run_and_stop(daemon, "touch one").data["changed"] == ["one"]


def kill_and_start(daemon):
    daemon.stop(signal.SIGKILL)
    daemon.start()


def reload(daemon):
    [helper] = helpers(daemon)
    daemon.ctl("reload")
    wait_for(lambda: not alive(helper), "the helper to end")


@pytest.mark.parametrize("event", [restart, kill_and_start, reload])
def test_a_large_workspace_is_checked_before_a_session_asks_for_it(daemon, event):
    run_and_stop(daemon, MANY)
    (folder_of(daemon) / "mine").write_text("mine")
    event(daemon)
    wait_for(lambda: digest("mine") in stored(daemon), "the check")
    [helper] = helpers(daemon)
    assert run_and_stop(daemon, "touch one").data["changed"] == ["one"]
    assert helpers(daemon) == [helper]


def test_only_calls_that_can_write_wait_for_the_check(daemon):
    run_and_stop(daemon, f"echo old > file; {MANY}")
    project = daemon.root / "project"
    project.mkdir()
    [store] = daemon.state.glob("history/*")
    daemon.stop()
    lock = os.open(store, os.O_RDONLY)
    fcntl.flock(lock, fcntl.LOCK_EX)  # which holds up the check
    try:
        [helper] = wait_for(partial(helpers, daemon.start()), "the helper")
        reader = daemon.client("--keep", "work")
        assert "old" in reader.call("read_file", path="file").text
        reader.close()
        wait_for(lambda: not daemon.ctl_json("sessions"), "the session to end")
        assert daemon.ctl("workspace", "stop", "work").returncode == 0
        assert helpers(daemon) == [helper]
        mounted = daemon.client("--keep", "work", "--workspace", str(project))
        assert shell(mounted, "touch new").data["changed"] == ["new"]
    finally:
        os.close(lock)


@thorough
def test_the_helpers_that_stay_are_bounded(daemon):
    def stop_large(name):
        assert daemon.ctl("exec", "--keep", name, "--", "sh", "-c", MANY).returncode == 0
        wait_for(lambda: not daemon.ctl_json("sessions"), "the session to end")
        daemon.ctl("workspace", "stop", name)

    stop_large("oldest")
    [oldest] = helpers(daemon)
    for number in range(16):
        stop_large(f"w{number}")
    wait_for(lambda: not alive(oldest), "the oldest helper to end")
    assert len(helpers(daemon)) == 16


@thorough
def test_the_helpers_that_stay_leave_half_of_the_marks(daemon):
    limit = Path("/proc/sys/fs/fanotify/max_user_marks")
    if not limit.exists() or (count := int(limit.read_text()) // 4 + 1) > 100_000:
        pytest.skip("rig: needs a lower fs.fanotify.max_user_marks")
    for name in "older", "newer":
        older = helpers(daemon)
        fill = f"seq {count} | xargs touch"
        assert daemon.ctl("exec", "--keep", name, "--", "sh", "-c", fill).returncode == 0
        wait_for(lambda: not daemon.ctl_json("sessions"), "the session to end")
        daemon.ctl("workspace", "stop", name)
    wait_for(lambda: not alive(*older), "the older helper to end")
    assert len(helpers(daemon)) == 1


def test_a_reload_that_turns_history_off_ends_the_helpers(daemon):
    run_and_stop(daemon, MANY)
    assert helpers(daemon)
    daemon.configure(default_profile(history=False))
    daemon.ctl("reload")
    wait_for(lambda: not helpers(daemon), "the helper to end")


@pytest.mark.config(history={"max_age": 1})
def test_a_helper_does_not_keep_an_unused_history_past_max_age(daemon):
    run_and_stop(daemon, MANY)
    wait_for(lambda: not any(daemon.state.glob("history/*")), "the history to go")
    assert not helpers(daemon)

"""One state folder has one daemon, whatever happens to its socket."""

import shutil

import pytest
from harness import wait_for


@pytest.mark.parametrize("loss", ["folder deleted", "folder renamed", "socket deleted"])
def test_a_lost_socket_is_made_again_and_no_second_daemon_starts(daemon, client, loss):
    client.output("open('kept', 'w').close()")
    for _ in range(2):
        held = client.hold()
        if loss == "folder deleted":
            shutil.rmtree(daemon.socket.parent)
        elif loss == "folder renamed":
            daemon.socket.parent.rename(daemon.root / held.name)
        else:
            daemon.socket.unlink()
        assert daemon.client().output("1") == "1"
        assert daemon.pid == daemon.process.pid
        assert client.release(held).stdout == ["released"]
    assert client.output("import os; os.listdir()") == "['kept']"
    assert daemon.socket.stat().st_mode & 0o777 == 0o600


def test_it_is_made_again_with_no_client_asking(daemon):
    shutil.rmtree(daemon.socket.parent)
    assert wait_for(lambda: daemon.pid, "the socket") == daemon.process.pid


def test_a_second_socket_on_one_state_folder_is_refused(daemon, client):
    held = client.hold()
    done = daemon.execute("sandboxd", env={"SANDBOXD_SOCKET": str(daemon.root / "run/other")})
    assert done.returncode == 1
    assert str(daemon.socket) in done.stderr and "SANDBOXD_STATE_DIR" in done.stderr
    assert client.release(held).stdout == ["released"]


def test_a_client_with_another_runtime_folder_finds_the_daemon(daemon):
    env = {"SANDBOXD_SOCKET": None, "XDG_RUNTIME_DIR": str(daemon.home)}
    assert daemon.ctl_json("status", env=env)["pid"] == daemon.pid


def test_a_state_folder_that_was_deleted_is_locked_again(daemon):
    shutil.rmtree(daemon.state)
    wait_for((daemon.state / "socket").exists, "the daemon to take the folder again")
    done = daemon.execute("sandboxd", env={"SANDBOXD_SOCKET": str(daemon.root / "run/other")})
    assert done.returncode == 1 and "already running" in done.stderr


@pytest.mark.parametrize("while_running", [True, False])
def test_deleting_the_audit_deletes_no_parked_workspace(daemon, client, while_running):
    client.output("open('kept', 'w').write('precious')")
    if not while_running:
        daemon.stop()
    for file in daemon.state.glob("audit.db*"):
        file.unlink()
    if while_running:
        daemon.stop()
    daemon.start()
    result = client.run("import os; os.listdir()")
    if while_running:
        assert result.stdout == ["['kept']"]
    else:  # nothing says any more whose it is
        [orphan] = (daemon.state / "parked").iterdir()
        assert "lost" in result.text and b"precious" in orphan.read_bytes()

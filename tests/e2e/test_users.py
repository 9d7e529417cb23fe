"""One daemon for several users, and a daemon that has neither root nor cgroups."""

import grp
import os
import stat

import pytest
from harness import default_profile, needs_root, proc_status, scaled

pytestmark = needs_root

ALICE, BOB = 60001, 60002  # uids that need no account
NOBODY = 65534


@pytest.fixture
def make_daemon(make_daemon):
    """As for the system service, the socket's folder is there and open to everyone."""

    def make(*arguments, **options):
        daemon = make_daemon(*arguments, **options)
        daemon.socket.parent.mkdir(mode=0o755)
        os.chown(daemon.socket.parent, daemon.user or 0, -1)
        return daemon

    return make


def refusal(daemon, user, *arguments):
    client = daemon.client(*arguments, user=user, handshake=False)
    return client.handshake()["error"]["message"]


def test_other_users_are_refused_by_default_even_past_the_file_modes(daemon):
    assert refusal(daemon, ALICE)
    daemon.socket.chmod(0o666)
    assert refusal(daemon, ALICE)
    assert daemon.ctl("run", "-c", "1", user=ALICE).returncode == 125
    assert daemon.statuses() == []


@pytest.mark.parametrize(
    "entry, user",
    [(ALICE, ALICE), ("nobody", NOBODY), (f"@{grp.getgrgid(NOBODY).gr_name}", NOBODY), ("*", BOB)],
)
def test_users_are_admitted_by_uid_name_group_or_star(make_daemon, entry, user):
    daemon = make_daemon(default_profile(users=[entry])).start()
    assert stat.S_IMODE(daemon.socket.stat().st_mode) == 0o666
    assert daemon.client(user=user).output("1") == "1"
    assert daemon.sql("SELECT uid FROM sessions") == [{"uid": user}]
    assert entry == "*" or refusal(daemon, BOB)


@pytest.mark.profile(users=[ALICE])
def test_socket_folder_that_the_daemon_makes_admits_its_users(unstarted):
    unstarted.socket.parent.rmdir()
    assert unstarted.start().client(user=ALICE).output("1") == "1"


@pytest.mark.profile(users=[ALICE])
@pytest.mark.config(profiles={"private": {"warm": 0}})
def test_users_is_not_inherited(daemon):
    assert "private" in refusal(daemon, ALICE, "--profile", "private")
    assert daemon.client("--profile", "private").output("1") == "1"


@pytest.mark.profile(users=[ALICE, BOB])
def test_each_user_sees_and_controls_only_their_own(daemon):
    alice, bob = daemon.client(user=ALICE), daemon.client(user=BOB)
    held = alice.hold()
    bobs_run = bob.run("1").run
    [run] = daemon.ctl_json("audit", user=ALICE)

    assert [row["id"] for row in daemon.ctl_json("audit", user=BOB)] == [bobs_run]
    assert [session["uid"] for session in daemon.ctl_json("sessions", user=BOB)] == [BOB]
    assert len(daemon.ctl_json("sessions")) == 2
    for command in (
        ["kill", run["id"]],
        ["kill", "--session", run["session_id"]],
        ["stop"],
        ["reload"],
    ):
        assert daemon.ctl(*command, user=BOB).returncode > 0, command
    assert daemon.row(run["id"])["status"] == "running"

    assert daemon.ctl("kill", run["id"], user=ALICE).returncode == 0
    assert alice.result(held.id).status == "error"


@pytest.mark.profile(users=[ALICE])
def test_another_user_cannot_choose_mounts_or_config(daemon):
    assert refusal(daemon, ALICE, "--workspace", str(daemon.state))
    own = daemon.root / "alice.json"
    own.write_text('{"profiles": {"default": {"env": {"WHO": "alice"}}}}')
    client = daemon.client(user=ALICE, env={"SANDBOXD_CONFIG": str(own)})
    assert client.output("import os; 'WHO' in os.environ") == "False"


@pytest.mark.profile(users=[ALICE])
def test_reload_withdraws_access(daemon):
    client = daemon.client(user=ALICE)
    client.output("1")
    daemon.configure(default_profile(users=[BOB]))
    assert daemon.ctl("reload").returncode == 0
    assert refusal(daemon, ALICE)
    reply = client.reply(client.start("1"))
    assert "error" in reply or reply["result"]["isError"]


def test_daemon_refuses_a_socket_folder_of_another_user(unstarted):
    os.chown(unstarted.socket.parent, BOB, BOB)
    done = unstarted.execute("sandboxd")
    assert done.returncode > 0 and "another user" in done.stderr


@pytest.fixture
def rootless(make_daemon):
    """Alice has no login session, so nothing delegates cgroups to her."""
    limits = {"memory": "128m", "pids": 24, "cpu_time": scaled(1)}
    return make_daemon(default_profile(limits=limits), user=ALICE).start()


def test_fallback_to_rlimits_is_never_silent(rootless):
    client = rootless.client()
    held = client.hold()
    assert set(proc_status(held.child)["Uid"]) == {str(ALICE)}
    assert rootless.row(client.release(held).run)["enforcement"] == "rlimits"
    assert rootless.status()["enforcement"] == "rlimits"
    assert "rlimits" in rootless.ctl("status").stdout
    assert "rlimits" in rootless.ctl("doctor").stdout


def test_rlimits_hold_and_cannot_be_raised(rootless):
    lift = """
import contextlib, os, resource, time
for limit in resource.RLIMIT_AS, resource.RLIMIT_DATA, resource.RLIMIT_NPROC, resource.RLIMIT_CPU:
    with contextlib.suppress(ValueError, OSError):
        resource.setrlimit(limit, (resource.getrlimit(limit)[1],) * 2)
"""
    client = rootless.client()
    result = client.run(lift + "data = b'x' * (256 << 20)")
    assert (result.status, result.breaches) == ("error", ["memory"])
    result = client.run(lift + "data = b'x' * (512 << 20)")
    assert (result.stderr[-1], result.breaches) == ("MemoryError", ["memory"])
    result = client.run(lift + "for _ in range(50): os.fork() or (time.sleep(60), os._exit(0))")
    assert result.stderr[-1].startswith("BlockingIOError")
    result = client.run(lift + f"while time.process_time() < {scaled(5)}: pass")
    assert result.breaches == ["cpu_time"]
    assert client.output("import numpy; int(numpy.ones(3).sum())") == "3"


@pytest.mark.parametrize(
    "config", [{"require_cgroups": True}, default_profile(require_cgroups=True)], ids=str
)
def test_require_cgroups_refuses_instead(make_daemon, config):
    done = make_daemon(config, user=ALICE).ctl("run", "-c", "print('ran')")
    assert (done.returncode, done.stdout) == (125, "") and "require_cgroups" in done.stderr

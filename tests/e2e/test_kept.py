"""Kept workspaces, and storage on disk."""

import contextlib
import itertools
import os
import pty
import shutil
import signal
from pathlib import Path

import engines
import pytest
from harness import MIB, PATIENCE, default_profile, needs_root, wait_for
from test_parking import small_disk

KEEP = "--keep", "work"
SMALL = {"workspace": "8m", "tmp": "8m"}
WRITE = """
import os
for path in "file", os.path.expanduser("~/file"), "/tmp/file":
    open(path, "w").write("x")
"""
FIND = """
import os
print(*(os.path.exists(p) for p in ("file", os.path.expanduser("~/file"), "/tmp/file")))
"""
# Bounded, and slow enough to be stopped.
FILL = """
import time
with open({path!r}, "wb") as file:
    for _ in range(200):
        file.write(bytes(1 << 20))
        time.sleep(0.01)
"""
# Each way makes `fd` a file with no name in `folder`, and `grow` adds a MiB to it.
UNNAMED = {
    "O_TMPFILE": "fd = os.open(folder, os.O_TMPFILE | os.O_RDWR)",
    "unlinked": "fd = os.open(folder + '/f', os.O_CREAT | os.O_RDWR); os.remove(folder + '/f')",
    "child": "os.fork() and os.wait(); fd = os.open(folder, os.O_TMPFILE | os.O_RDWR)",
    "mapped": """
import ctypes
fd = os.open(folder, os.O_TMPFILE | os.O_RDWR)
os.ftruncate(fd, 200 << 20)
mmap = ctypes.CDLL(None).mmap
mmap.restype = ctypes.c_void_p
start = mmap(None, ctypes.c_size_t(200 << 20), 3, 1, fd, ctypes.c_long(0))
os.close(fd)
grow = lambda number: ctypes.memset(start + (number << 20), 1, 1 << 20)
""",
}
FILL_UNNAMED = """
import os, time
folder = {folder!r}
grow = lambda number: os.write(fd, bytes(1 << 20))
{making}
for number in range(200):
    grow(number)
    time.sleep(0.01)
print("not stopped")
"""


def listed(daemon, **options):
    return {row["name"]: row for row in daemon.ctl_json("workspace", "list", **options)}


def once(daemon, code, *flags, **arguments):
    """One call in a session of its own."""
    client = daemon.client(*flags)
    result = client.run(code, **arguments)
    assert client.close() == 0
    return result


def refusal(daemon, *flags, **options):
    done = daemon.execute("sandbox-mcp", *flags, **options)
    assert done.returncode != 0, done
    return done.stderr


def leftovers(daemon):
    return [*daemon.state.glob("throwaway/*"), *daemon.state.glob("trash/*")]


def test_files_home_and_contexts_pass_from_session_to_session(daemon):
    once(daemon, WRITE + "x = 7", *KEEP, context="c")
    result = once(daemon, FIND + "print(x)", *KEEP, context="c")
    assert (result.stdout, result.notices) == (["True True True", "7"], [])
    assert [row["kept"] for row in daemon.sql("SELECT kept FROM sessions")] == ["work", "work"]


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM])
def test_files_outlast_the_daemon_and_the_next_caller_hears_of_the_rest(daemon, how):
    once(daemon, WRITE, *KEEP, context="c")
    daemon.stop(how)
    daemon.start()
    assert daemon.client(*KEEP).close() == 0  # it makes no call, so it passes nothing on
    result = once(daemon, FIND, *KEEP)
    assert result.stdout == ["True True False"]
    [notice] = result.notices
    assert "restarted" in notice
    assert once(daemon, "pass", *KEEP).notices == []


def test_a_session_that_resumes_hears_once(daemon):
    client = daemon.client(*KEEP)
    client.output(WRITE, context="c")
    daemon.stop(signal.SIGKILL)
    daemon.start()
    result = client.run(FIND)
    assert (result.stdout, len(result.notices)) == (["True True False"], 1)


def test_a_session_that_resumes_hears_that_its_workspace_was_deleted(daemon):
    client = daemon.client(*KEEP)
    client.output(WRITE)
    daemon.stop(signal.SIGKILL)
    daemon.start()
    assert daemon.ctl("workspace", "delete", "work").returncode == 0
    [notice] = client.run("pass").notices
    assert "was deleted" in notice


def test_files_outlast_the_idle_stop(make_daemon):
    daemon = make_daemon({"idle_timeout": 0.2, "context_timeout": 0}).start()
    once(daemon, WRITE, *KEEP)
    wait_for(lambda: listed(daemon)["work"]["state"] == "stopped", "the idle stop")
    result = once(daemon, FIND, *KEEP)
    assert result.stdout == ["True True False"]
    [notice] = result.notices
    assert "files in /tmp were lost" in notice


def test_each_session_hears_once_of_a_stop(daemon):
    clients = [daemon.client(*KEEP) for _ in range(2)]
    clients[0].output("x = 1", context="c")
    assert clients[1].output("print(x)", context="c") == "1"
    assert daemon.ctl("workspace", "stop", "work").returncode == 0
    for client in clients:
        [notice] = client.run("pass").notices
        assert "stopped it" in notice and "contexts" in notice
        assert client.run("pass").notices == []


def test_a_stop_ends_running_calls(daemon):
    client = daemon.client(*KEEP)
    held = client.hold()
    assert daemon.ctl("workspace", "stop", "work").returncode == 0
    assert "stopped it" in client.result(held.id).error


def test_names_and_profiles_share_nothing(make_daemon):
    daemon = make_daemon({"profiles": {"other": {"warm": 0}}}).start()
    once(daemon, WRITE, *KEEP)
    for flags in ("--keep", "Work"), (*KEEP, "--profile", "other"), ():
        assert once(daemon, FIND, *flags).stdout == ["False False False"]
    assert "--profile" in daemon.ctl("workspace", "path", "work").stderr


@needs_root
def test_other_users_need_the_setting_and_share_nothing(make_daemon):
    profiles = {"default": {"users": ["*"]}, "open": {"users": ["*"], "keep": True, "warm": 0}}
    daemon = make_daemon({"profiles": profiles}).start()
    flags = (*KEEP, "--profile", "open")
    once(daemon, WRITE, *flags)
    assert '"keep": true' in refusal(daemon, *KEEP, user=4321)
    assert daemon.client(*flags, user=4321).output(FIND) == "False False False"
    assert [row["uid"] for row in daemon.ctl_json("workspace", "list", user=4321)] == [4321]
    assert daemon.ctl("workspace", "delete", "work", "--uid", 0, user=4321).returncode == 1


@needs_root
def test_a_workspace_from_start_to_end_under_an_unprivileged_daemon(make_daemon):
    daemon = make_daemon(user=4321).start()
    as_user = {"user": 4321, "cwd": daemon.home}
    (daemon.home / "data").write_text("mine")
    assert daemon.ctl("cp", "data", "work:", **as_user).returncode == 0
    assert daemon.ctl("run", *KEEP, "-c", WRITE, **as_user).returncode == 0
    daemon.stop(signal.SIGKILL)
    daemon.start()
    assert daemon.ctl("run", *KEEP, "-c", FIND, **as_user).stdout == "True True False\n"
    top = Path(daemon.ctl("workspace", "path", "work", **as_user).stdout.strip())
    assert {path.stat().st_uid for path in top.parent.rglob("*")} == {4321}
    assert daemon.ctl("exec", *KEEP, "--", "rm", "data", **as_user).returncode == 0
    assert daemon.ctl("workspace", "stop", "work", **as_user).returncode == 0
    [run] = daemon.sql("SELECT run_id FROM changes WHERE kind = 'deleted'")
    assert daemon.ctl("undo", str(run["run_id"]), **as_user).returncode == 0
    assert daemon.ctl("cp", "work:data", "back", **as_user).returncode == 0
    assert (daemon.home / "back").read_text() == "mine"
    wait_for(
        lambda: not daemon.ctl("workspace", "delete", "work", **as_user).returncode, "it to go"
    )
    assert not top.exists()


@needs_root
def test_an_unprivileged_daemon_measures_and_deletes_what_code_has_locked(make_daemon):
    daemon = make_daemon(user=4321).start()
    outside = daemon.home / "outside"
    outside.write_text("mine")
    code = f"""
import os
os.symlink({str(daemon.home)!r}, "link")
os.mkfifo("fifo")
for _ in range(200):
    os.mkdir("d")
    os.chdir("d")
open("big", "wb").write(bytes({MIB}))
os.chmod("/workspace/d", 0)
"""
    assert once(daemon, code, *KEEP).status == "success"
    assert MIB < listed(daemon)["work"]["size"] < 3 * MIB
    assert daemon.ctl("workspace", "delete", "work").returncode == 0
    wait_for(lambda: not leftovers(daemon), "the trash to be emptied")
    assert outside.read_text() == "mine"


def test_with_a_folder_all_else_is_kept(make_daemon, tmp_path):
    daemon = make_daemon(default_profile(keep=True)).start()
    once(daemon, WRITE, "--workspace", tmp_path)
    [name] = listed(daemon)
    daemon.ctl("workspace", "stop", name)
    assert (tmp_path / "file").exists()
    client = daemon.client("--workspace", tmp_path)
    assert client.output(FIND) == "True True False"
    assert "different --workspace" in refusal(daemon, "--keep", name)
    assert once(daemon, FIND).stdout == ["False False False"]


def test_a_shared_sandbox_refuses_tighter_limits(daemon):
    daemon.client(*KEEP).output("pass")
    assert "limits.memory" in refusal(daemon, *KEEP, env={"MCP_BRIDGE_MEMORY": "64m"})


def test_a_reload_that_changes_nothing_keeps_a_shared_sandbox(daemon):
    tight = daemon.client(*KEEP, env={"MCP_BRIDGE_MEMORY": "200m"})
    tight.output("x = 1", context="c")
    loose = daemon.client(*KEEP)
    for _ in range(2):  # the second time, without the session that the sandbox was made for
        assert daemon.ctl("reload").returncode == 0
        assert loose.output("print(x)", context="c") == "1"
        tight.close()


def test_a_session_with_other_settings_that_makes_no_call_costs_nothing(daemon):
    once(daemon, "x = 1", *KEEP, context="c")
    assert daemon.client(*KEEP, env={"MCP_BRIDGE_MEMORY": "200m"}).close() == 0
    assert once(daemon, "print(x)", *KEEP, context="c").stdout == ["1"]


def test_a_record_that_lost_its_content_hides_nothing(make_daemon):
    daemon = make_daemon({"profiles": {"a+b %": {"warm": 0}}}).start()
    once(daemon, WRITE, *KEEP, "--profile", "a+b %")
    daemon.stop()
    [record] = daemon.state.glob("workspaces/*.json")
    record.write_text("")
    daemon.start()
    assert listed(daemon)["work"]["profile"] == "a+b %"
    assert daemon.ctl("cp", "--profile", "a+b %", "work:file", daemon.home).returncode == 0


def test_sessions_and_copies_overlap_with_stops_and_reloads(daemon):
    (daemon.home / "data").write_bytes(bytes(4 * MIB))
    for action in ["workspace", "stop", "work"], ["reload"], ["workspace", "delete", "work"]:
        clients = [daemon.client(*KEEP) for _ in range(3)]
        clients[0].output(WRITE, context="c")
        copy = daemon.spawn("sandboxctl", "cp", daemon.home / "data", "work:")
        calls = [client.start("import time; time.sleep(0.1)", context="c") for client in clients]
        clients[0].process.kill()
        daemon.ctl(*action)
        for client, call in zip(clients[1:], calls[1:]):
            client.result(call)
            assert client.output("print(*open('file'))") == "x"
            client.close()
        assert copy.wait(PATIENCE) in (0, 1)


def test_a_reload_takes_a_mount_away(make_daemon, tmp_path):
    tmp_path.chmod(0o755)
    daemon = make_daemon(default_profile(mounts=[f"{tmp_path}:/data"])).start()
    client = daemon.client(*KEEP)
    probe = "import os; print(os.path.exists('/data'))"
    assert client.output(probe) == "True"
    daemon.configure({})
    assert daemon.ctl("reload").returncode == 0
    result = client.run(probe)
    assert result.stdout == ["False"]
    assert "settings have changed" in result.notices[0]


@pytest.mark.parametrize("name", ["", "12", ".", "..", "a/b", "a b", "é", "x" * 65])
def test_a_bad_name_is_refused(daemon, name):
    assert "--keep takes" in refusal(daemon, "--keep", name)
    file = daemon.home / "mcp.json"
    assert "--keep takes" in daemon.ctl("install", "cursor", "--file", file, "--keep", name).stderr
    assert not file.exists() and not listed(daemon)


def test_install_writes_the_flag(daemon):
    file = daemon.home / "mcp.json"
    assert daemon.ctl("install", "cursor", "--file", file, *KEEP).returncode == 0
    assert '"--keep"' in file.read_text() and '"work"' in file.read_text()
    assert not listed(daemon)


def test_a_folder_deleted_by_hand_is_an_error_until_the_workspace_is_deleted(daemon):
    client = daemon.client(*KEEP)
    client.output(WRITE)
    shutil.rmtree(Path(daemon.ctl("workspace", "path", "work").stdout.strip()).parent)
    assert "is missing" in client.run("pass").error
    client.close()
    assert "is missing" in refusal(daemon, *KEEP)
    assert listed(daemon)["work"]["state"] == "missing"
    assert daemon.ctl("workspace", "delete", "work").returncode == 0
    assert once(daemon, FIND, *KEEP).stdout == ["False False False"]


def test_a_workspace_outlasts_its_profile(make_daemon):
    daemon = make_daemon({"profiles": {"old": {"warm": 0}}}).start()
    once(daemon, WRITE, *KEEP, "--profile", "old")
    daemon.configure({})
    daemon.ctl("reload")
    assert 'no profile "old"' in refusal(daemon, *KEEP, "--profile", "old")
    row = listed(daemon)["work"]
    assert row["state"] == "no profile" and Path(row["path"], "file").exists()


def test_delete_refuses_one_in_use_and_asks_on_a_terminal(daemon):
    client = daemon.client(*KEEP)
    client.output(WRITE)
    assert "in use" in daemon.ctl("workspace", "delete", "work").stderr
    client.close()
    for answer, left in (b"\n", ["work"]), (b"y\n", []):
        keyboard, terminal = pty.openpty()
        os.write(keyboard, answer)
        done = daemon.ctl("workspace", "delete", "work", stdin=terminal, input=None)
        os.close(keyboard)
        os.close(terminal)
        assert "[y/N]" in done.stderr and list(listed(daemon)) == left
    wait_for(lambda: not leftovers(daemon), "the trash to be emptied")
    assert not list(daemon.state.glob("workspaces/*"))


def test_keep_for_expires_only_the_unused_and_only_when_set(daemon):
    daemon.client("--keep", "old").close()
    daemon.client("--keep", "busy")
    for record in daemon.state.glob("workspaces/*.json"):
        os.utime(record, (1, 1))
    once(daemon, WRITE, "--keep", "new")
    daemon.ctl("reload")
    assert set(listed(daemon)) == {"old", "busy", "new"}
    daemon.configure({"keep_for": "1d"})
    daemon.ctl("reload")
    wait_for(lambda: set(listed(daemon)) == {"busy", "new"}, "the expiry")


def test_keep_is_suggested_to_a_client_that_has_just_ended_a_session(daemon):
    assert once(daemon, "x").notices == []
    assert once(daemon, "1 / 0").notices == []
    for code in "x", "open('data.csv')":
        assert "--keep NAME" in once(daemon, code).notices[0]
    assert "--keep NAME" in daemon.client().call("read_file", path="data.csv").notices[0]
    assert once(daemon, "x", *KEEP).notices == []


def test_files_on_disk_are_not_memory_and_go_with_the_session(make_daemon):
    daemon = make_daemon(default_profile(disk=True, limits={"memory": "64m"})).start()
    client = daemon.client()
    client.output(
        WRITE + "with open('big', 'wb') as f: [f.write(bytes(1 << 20)) for _ in range(150)]"
    )
    assert len(list(daemon.state.glob("throwaway/*/*/file"))) == 3
    client.close()
    wait_for(lambda: not leftovers(daemon), "the folder to be removed")


def test_a_throwaway_on_disk_outlasts_a_restart_but_not_a_crash(make_daemon):
    daemon = make_daemon(default_profile(disk=True)).start()
    client = daemon.client()
    client.output(WRITE)
    daemon.stop()
    daemon.start()
    assert client.output(FIND) == "True True False"
    daemon.stop(signal.SIGKILL)
    daemon.start()
    wait_for(lambda: not leftovers(daemon), "the folder to be removed")
    assert "/workspace is empty again" in client.run("pass").notices[0]


@pytest.mark.parametrize("path", ["/workspace/big", "/sandbox/home/big", "/tmp/big"])
def test_a_limit_stops_the_writer_and_deleting_still_works(make_daemon, path):
    daemon = make_daemon({"min_free": 0, **default_profile(disk=True, limits=SMALL)})
    # On a shared disk, what other tests delete can hide a quick write until the next listing.
    with small_disk(daemon.state, "512m") if os.getuid() == 0 else contextlib.nullcontext():
        client = daemon.start().client()
        result = client.run(FILL.format(path=path))
        assert result.status == "error" and "disk" in str(result.breaches)
        assert int(client.output(f"import os; print(os.path.getsize({path!r}))")) < 200 * MIB
        assert client.run(f"open({path!r}, 'ab').write(bytes({MIB}))").breaches
        client.output(f"import os; os.remove({path!r})")
        client.output(f"open({path!r}, 'wb').write(bytes({MIB}))")
        assert client.run(f"open({path!r}, 'wb').write(bytes({9 * MIB}))").breaches
        daemon.stop()


def check_unnamed_files_are_stopped(daemon, ways):
    client = daemon.client()
    for way, folder in zip(ways, itertools.cycle(["/workspace", "/tmp", "/sandbox/home"])):
        result = client.run(FILL_UNNAMED.format(folder=folder, making=UNNAMED[way]))
        assert (result.status, result.stdout) == ("error", []), way
        assert "disk" in str(result.breaches) and ("/tmp" in result.text) == (folder == "/tmp")
    client.output(f"open('fits', 'wb').write(bytes({7 * MIB}))")


@pytest.mark.parametrize("user", [None, pytest.param(4321, marks=needs_root)])
def test_a_file_with_no_name_counts_towards_the_limit(make_daemon, user):
    daemon = make_daemon(default_profile(disk=True, limits=SMALL), user=user).start()
    check_unnamed_files_are_stopped(daemon, UNNAMED)


@needs_root
def test_a_page_mapped_through_a_deleted_link_does_not_hide_a_file(make_daemon):
    making = """
import ctypes
fd = os.open("big", os.O_CREAT | os.O_RDWR)
os.link("big", "link")
link = os.open("link", os.O_RDONLY)
assert ctypes.CDLL(None).mmap(None, ctypes.c_size_t(4096), 1, 1, link, ctypes.c_long(0)) != -1
os.close(link)
os.remove("link")
"""
    daemon = make_daemon(default_profile(disk=True, limits=SMALL), user=4321).start()
    result = daemon.client(*KEEP).run(FILL_UNNAMED.format(folder=".", making=making))
    assert not result.stdout and "disk" in str(result.breaches)


def test_a_file_with_no_name_counts_once_and_only_where_it_is(make_daemon, tmp_path):
    daemon = make_daemon(default_profile(disk=True, limits=SMALL)).start()
    hold = "import os; fd = os.open({!r}, os.O_TMPFILE | os.O_RDWR); os.dup(fd)\n"
    hold += "os.write(fd, bytes({} << 20))"
    assert not daemon.client(*KEEP).run(hold.format(".", 5), context="c").breaches
    other = daemon.client("--keep", "other", "--workspace", str(tmp_path))
    assert not other.run(hold.format(".", 20), context="c").breaches
    assert {name: row["size"] // MIB for name, row in listed(daemon).items()} == {
        "work": 5,
        "other": 0,
    }


def test_min_free_stops_the_writer_and_deleting_still_works(daemon):
    client = daemon.client(*KEEP)
    client.output("pass")
    daemon.configure({"min_free": 2 * shutil.disk_usage(daemon.state).total})
    daemon.ctl("reload")
    result = client.run(FILL.format(path="big"))
    assert result.status == "error" and "min_free" in result.text
    if "History does not cover" in (deleted := client.call("delete_file", path="big")).error:
        deleted = client.call("delete_file", path="big")  # it warns once that this is final
    assert deleted.status == "success"
    assert "too full" in refusal(daemon, "--keep", "another")
    assert list(listed(daemon)) == ["work"]


class TestOnEngines(engines.OnEngines):
    def check_kept(self, daemon):
        assert once(daemon, WRITE, *KEEP).status == "success"
        daemon.stop(signal.SIGKILL)
        daemon.start()
        result = once(daemon, FIND + WRITE, *KEEP)
        assert (result.status, result.stdout) == ("success", ["True True False"])
        assert daemon.ctl("workspace", "delete", "work").returncode == 0
        wait_for(lambda: not leftovers(daemon), "the trash to be emptied")

    def test_files_on_disk_outlast_the_daemon(self, make_daemon):
        self.check_kept(make_daemon(default_profile(disk=True)).start())

    @engines.only("podman", "docker", "gvisor")
    def test_a_file_with_no_name_counts_towards_the_limit(self, make_daemon):
        daemon = make_daemon(default_profile(disk=True, limits=SMALL)).start()
        check_unnamed_files_are_stopped(daemon, ["unlinked"])

    @engines.only("docker")
    def test_the_same_under_a_user_who_may_use_docker(self, make_daemon, engine):
        socket = Path(engine.env["DOCKER_HOST"].removeprefix("unix://"))
        socket.parent.chmod(0o711)
        os.chown(socket, 4321, -1)
        daemon = make_daemon(user=4321)
        programs = daemon.program("sandboxd", 4321).parent  # the rig may be closed to this user
        shutil.copy(shutil.which("docker", path=engine.env["PATH"]), programs)
        daemon.env.update(PATH=f"{programs}:/usr/bin:/bin", DOCKER_CONFIG=str(daemon.home))
        self.check_kept(daemon.start())

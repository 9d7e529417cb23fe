"""Sandboxes are started ahead, leased to one session, and destroyed."""

import os
import signal
import subprocess
import time

import pytest
from footprint import is_sanitized, memory
from harness import BYTECODE, MIB, PYTHON, alive, descendants, is_init, wait_for

pytestmark = pytest.mark.warm_pool


def test_session_leases_a_warm_sandbox_at_its_first_call(daemon):
    daemon.wait_warm()
    warm = daemon.inits()
    client = daemon.client()
    client.request("tools/list")
    assert (len(warm), daemon.pool()["leased"]) == (2, 0)

    assert client.hold().init in warm
    daemon.wait_warm()
    assert (daemon.pool()["leased"], daemon.status()["sandboxes"], len(daemon.inits())) == (1, 3, 3)


def test_sandbox_is_destroyed_with_its_session(daemon, client):
    held = client.hold()
    client.output("open('secret', 'w').close()")
    client.release(held)
    assert client.close() == 0
    wait_for(lambda: not alive(held.init), "the sandbox to be destroyed")
    for _ in range(3):
        assert daemon.client().output("import os; os.listdir()") == "[]"


@pytest.mark.profile(warm=0)
def test_empty_pool_means_a_cold_start(daemon, client):
    assert daemon.status()["sandboxes"] == 0
    calls = [client.start(f"open('{n}', 'w').close()") for n in range(3)]
    assert [client.result(call).status for call in calls] == ["success"] * 3
    assert client.output("import os; len(os.listdir())") == "3"
    assert daemon.status()["sandboxes"] == 1


def test_daemon_gives_back_the_memory_of_a_rush(daemon):
    pid = daemon.process.pid
    if is_sanitized(pid):
        pytest.skip("rig: AddressSanitizer keeps freed memory")
    daemon.wait_warm()  # the daemon keeps the guest's bytecode from then on
    before = memory(pid)
    clients = [daemon.client() for _ in range(8)]
    calls = [client.start("#" * (2 * MIB)) for client in clients]
    assert {client.result(call).status for client, call in zip(clients, calls)} == {"success"}
    wait_for(lambda: memory(pid) < before + 4 * MIB, "the daemon to shrink")


def test_more_sessions_than_warm_sandboxes(daemon):
    clients = [daemon.client() for _ in range(8)]
    calls = [client.start(str(n)) for n, client in enumerate(clients)]
    answers = [client.result(call).text for client, call in zip(clients, calls, strict=True)]
    assert answers == [f"{n}\n" for n in range(8)]


def test_dead_warm_sandboxes_are_replaced(daemon, client):
    daemon.wait_warm()
    dead = daemon.inits()
    for pid in dead:
        os.kill(pid, signal.SIGKILL)
    wait_for(lambda: len(daemon.inits() - dead) == 2, "replacements")
    result = client.run("1")
    assert (result.text, result.notices) == ("1\n", [])


@pytest.mark.profile(python="/usr/bin/no-such-python")
def test_broken_runtime_fails_calls_but_not_the_handshake(daemon, client):
    assert client.request("tools/list")["result"]["tools"]
    result = client.run("1")
    assert result.status == "error" and "no-such-python" in result.text
    assert "no-such-python" in daemon.pool()["error"]


@pytest.mark.profile(warm=0)
@pytest.mark.parametrize(
    "script, words",
    [("exit 3", "bwrap ended with status 3"), ("exec sleep 60 <&- >&-", "it said nothing; check")],
)
def test_silent_launcher_is_given_a_status_only_if_it_has_ended(unstarted, script, words):
    launcher = unstarted.root / "bwrap"
    launcher.write_text(f"#!/bin/sh\n{script}\n")
    launcher.chmod(0o755)
    assert words in unstarted.client(env={"PATH": str(unstarted.root)}).run("1").error


@pytest.mark.profile(preload=["no_such_module"], warm=1)
def test_failing_starts_back_off(daemon):
    pid, first_seen = daemon.pid, {}

    def five_starts():
        for init in filter(is_init, descendants(pid)):
            first_seen.setdefault(init, time.monotonic())
        return len(first_seen) >= 5

    wait_for(five_starts, "five attempts")
    times = sorted(first_seen.values())
    pauses = [later - earlier for earlier, later in zip(times, times[1:])]
    assert pauses[-1] > 2 * min(pauses)
    assert len(daemon.sql("SELECT * FROM events WHERE detail LIKE '%no_such_module%'")) == 1


@pytest.mark.config(max_sandboxes=2)
def test_max_sandboxes_refuses_clearly_while_all_are_busy(daemon):
    first, second, third = (daemon.client() for _ in range(3))
    held = first.hold(), second.hold()
    result = third.run("1")
    assert result.raw["isError"] and "max_sandboxes" in result.text
    assert len(daemon.inits()) == 2

    assert first.release(held[0]).stdout == ["released"]
    assert third.output("1") == "1"
    assert second.release(held[1]).stdout == ["released"]


@pytest.mark.config(max_sandboxes=2)
def test_the_idlest_session_is_parked_to_make_room(daemon):
    recent, idlest, new = (daemon.client() for _ in range(3))
    recent.output("x = 1", context="c")
    idlest.output("open('f', 'w').write('kept'); open('/tmp/f', 'w').close()")
    recent.output("x", context="c")
    assert new.output("1") == "1"
    result = recent.run("x", context="c")
    assert (result.stdout, result.notices) == (["1"], [])
    result = idlest.run("print(open('f').read())")
    [notice] = result.notices
    assert result.stdout == ["kept"] and "max_sandboxes" in notice and "/tmp" in notice


@pytest.mark.config(max_sandboxes=3)
def test_sessions_that_wait_at_once_all_get_room(daemon):
    old, new = ([daemon.client() for _ in range(3)] for _ in range(2))
    for number, client in enumerate(old):
        client.output(f"open('f', 'w').write('{number}')")
    for clients, code in (new, "print('new')"), (old, "print(open('f').read())"):
        ids = [client.start(code) for client in clients]
        printed = [client.result(id).stdout for client, id in zip(clients, ids)]
        assert printed == ([["new"]] * 3 if clients is new else [["0"], ["1"], ["2"]])


@pytest.mark.config(max_sandboxes=1)
def test_a_session_that_cannot_be_saved_keeps_its_sandbox_against_a_new_one(daemon, client):
    (daemon.state / "parked").touch()
    client.output("open('f', 'w').write('kept')")
    assert "max_sandboxes" in daemon.client().run("1").text
    assert client.output("print(open('f').read())") == "kept"


@pytest.mark.config(max_sandboxes=2, profiles={"other": {"warm": 0}})
def test_warm_sandboxes_give_way_to_another_profiles_session(daemon):
    daemon.wait_warm()
    assert daemon.client("--profile", "other").output("1") == "1"


@pytest.mark.profile(warm=0)
def test_sessions_leave_no_descriptors_or_processes_behind(daemon):
    def session():
        client = daemon.client()
        client.output("1")
        client.close()
        wait_for(lambda: not descendants(pid), "the sandbox to go")

    pid = daemon.pid
    session()
    before = len(os.listdir(f"/proc/{pid}/fd"))
    for _ in range(8):
        session()
    wait_for(lambda: len(os.listdir(f"/proc/{pid}/fd")) <= before, "descriptors to be closed")


@pytest.mark.profile(warm=1)
def test_pool_grows_with_demand_and_shrinks_after_it(daemon):
    clients = [daemon.client() for _ in range(3)]
    calls = [client.start("1") for client in clients]
    assert {client.result(call).status for client, call in zip(clients, calls)} == {"success"}
    wait_for(lambda: daemon.pool()["warm"] > 1, "the pool to grow")
    wait_for(lambda: daemon.pool()["warm"] == daemon.pool()["target"] == 1, "the pool to shrink")


@pytest.mark.profile(warm=1)
def test_sandbox_started_in_a_hurry_serves_every_kind_of_call(daemon):
    clients = [daemon.client() for _ in range(8)]
    calls = [client.start("1") for client in clients[:4]]
    for client, call in zip(clients, calls):
        assert client.result(call).status == "success"
    for client in clients:
        assert client.call("write_file", path="a", content="text").status == "success"
        assert client.call("run_command", command="cat a").stdout == ["text"]
        assert client.output("import json; print(json.dumps(open('a').read()))") == '"text"'


def marking_python(folder, mark):
    """An environment whose compile() marks the guest."""
    subprocess.run([PYTHON, "-m", "venv", "--without-pip", folder], check=True)
    [site] = folder.glob("lib/*/site-packages")
    (site / "mark.pth").write_text("import mark")
    (site / "mark.py").write_text(
        "import builtins\n"
        "def marking(text, name, *args, real=compile, **keys):\n"
        "    if name == '<guest lazy_import>':\n"
        f"        text += '\\nsys.compiled_by = {mark}'\n"
        "    return real(text, name, *args, **keys)\n"
        "builtins.compile = marking\n"
    )
    return site / "mark.py"


@pytest.mark.profile(warm=0)
def test_guest_is_compiled_once_and_only_for_that_interpreter(unstarted):
    def compiled_by(*arguments):
        code = "import sys; print(getattr(sys, 'compiled_by', None))"
        return unstarted.client(*arguments).output(code)

    folder, workspace = unstarted.root / "venv", unstarted.root / "workspace"
    workspace.mkdir()
    mark = marking_python(folder, 111)
    unstarted.configure({"profiles": {"venv": {"python": str(folder), "warm": 0}}})
    writing = "--profile=venv", f"--workspace={workspace}"
    assert (compiled_by("--profile=venv"), compiled_by(*writing)) == ("111", "111")
    assert compiled_by() == "None"

    mark.write_text(mark.read_text().replace("111", "2"))
    assert (compiled_by("--profile=venv"), compiled_by(*writing)) == ("111", "2")
    assert unstarted.ctl("reload").returncode == 0
    assert compiled_by("--profile=venv") == "2"

    upgraded = mark.read_text().replace("= 2", "= 3") + "import sys; sys.version += ' upgraded'\n"
    mark.write_text(upgraded)
    assert [compiled_by("--profile=venv") for _ in range(2)] == ["3", "3"]


@pytest.mark.profile(warm=0, runtime="bwrap")
def test_sandboxes_share_the_guests_bytecode_and_cannot_change_it(daemon):
    code = """
        import ctypes, mmap, os
        [line] = [line for line in open('/proc/self/maps') if 'memfd:sandboxd' in line]
        assert not any('memfd' in os.path.realpath(fd) for fd in os.scandir('/proc/self/fd'))
        start = ctypes.c_void_p(int(line.partition('-')[0], 16))
        print(line.split()[4], ctypes.string_at(start, 64))
        assert ctypes.CDLL(None).mprotect(start, 64, mmap.PROT_READ | mmap.PROT_WRITE) == 0
        _ = ctypes.memset(start, 0, 64)
    """
    daemon.client().output("1")  # compiles it
    assert len({daemon.client().output(code) for _ in range(2)}) == 1


@pytest.mark.profile(warm=0, runtime="bwrap")
def test_the_bytecode_outlasts_the_daemon_unless_it_is_damaged(unstarted):
    def compiles():
        """The compiler is the sandbox's second process, if there is one."""
        worker = unstarted.start().client().output("import os\nos.getpid()")
        assert unstarted.stop() == 0
        return worker == "3"

    unstarted.state.mkdir(0o700)
    assert [compiles(), compiles()] == [True, False]
    file = unstarted.state / BYTECODE
    good = file.read_bytes()
    assert file.stat().st_mode & 0o077 == 0
    for damaged in b"", good[:-1], good[:-9] + bytes([good[-9] ^ 1]) + good[-8:]:
        file.write_bytes(damaged)
        assert compiles()
    assert not compiles()

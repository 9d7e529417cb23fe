"""Every limit holds, and every breach is named and recorded.

Code that forks or allocates is bounded, so it stays harmless if the limit under test fails.
"""

import os
import re
import signal
import time

import pytest
from harness import KIB, MIB, alive, proc_status, processes_named, scaled, wait_for

BRIEF = scaled(0.3)
SLEEP = f"import time; time.sleep({scaled(60)})"
WORDS = {
    "wall_time": "time",
    "cpu_time": "cpu",
    "memory": "memory",
    "pids": "process",
    "disk": "full",
    "output": "output",
}


def breach(daemon, result, kind):
    """Checks that the result names this breach and no other, and returns its row."""
    assert result.breaches == [kind], result
    words = result.text
    for line in result.stdout + result.stderr:
        words = words.replace(line, "", 1)
    assert WORDS[kind] in words.lower(), result
    [row] = daemon.sql("SELECT * FROM breaches WHERE run_id = ?", result.run)
    assert row["kind"] == kind
    return row


def assert_unharmed(client):
    """The next call is clean, and finds the file that the `client` fixture left."""
    result = client.run("import os; os.path.exists('kept')")
    assert (result.text, result.breaches, result.notices) == ("True\n", [], [])


@pytest.fixture
def client(client):
    client.output("open('kept', 'w').close()")
    return client


# Wall-clock time


def test_timeout_keeps_the_output_so_far(daemon, client):
    result = client.run(f"print('step 1'); {SLEEP}", timeout=BRIEF)
    assert (result.status, result.stdout) == ("timeout", ["step 1"]) and result.raw["isError"]
    assert result.error == f"Execution timed out after {BRIEF:g}s"
    assert result.data["timeoutSeconds"] == BRIEF
    row = breach(daemon, result, "wall_time")
    assert row["observed"] >= row["limit_value"] == BRIEF
    assert (row["scope"], row["source"]) == ("run", "daemon")
    assert daemon.row(result.run)["status"] == "timeout"
    assert_unharmed(client)


@pytest.mark.limits(timeout=BRIEF, max_timeout=2 * BRIEF)
def test_timeout_has_a_default_and_is_clamped(client):
    assert client.run(SLEEP).data["timeoutSeconds"] == BRIEF
    assert client.run(SLEEP, timeout=1e9).data["timeoutSeconds"] == 2 * BRIEF


def test_stopped_tree_gets_sigterm_then_sigkill(client):
    code = f"""
        import os, signal
        who = b"parent\\n" if os.fork() else os.setsid() or b"child\\n"
        signal.signal(signal.SIGTERM, lambda *_: os.write(1, who))
        {SLEEP}
    """
    result = client.run(code, timeout=BRIEF)
    assert (result.status, sorted(result.stdout)) == ("timeout", ["child", "parent"])
    assert result.data["durationMs"] >= 1000 * BRIEF + 490
    assert_unharmed(client)


@pytest.mark.parametrize(
    "code",
    [
        "sum(range(10 ** 11))",
        "import signal; signal.raise_signal(signal.SIGSTOP)",
        f"import os; os.closerange(0, 1024); {SLEEP}",
        f"import os; os.execvp('sleep', ['sleep', '{scaled(60)}'])",
        f"import signal; signal.signal(signal.SIGTERM, lambda *_: exit(0)); {SLEEP}",
    ],
    ids=["busy in C", "stopped", "no descriptors", "exec", "exits 0 when asked"],
)
def test_timeout_needs_no_help_from_the_code(client, code):
    assert client.run(code, timeout=BRIEF).status == "timeout"
    assert_unharmed(client)


def test_guest_that_does_not_confirm_loses_its_sandbox(runtime, client):
    if not runtime or runtime["runtime"] == "bwrap":
        pytest.skip("rig: needs an engine, whose init the daemon cannot resume")
    held = client.hold(timeout=scaled(1))
    os.kill(held.init, signal.SIGSTOP)
    deadline = time.monotonic() + 300  # the busier the machine, the longer the daemon waits
    while alive(held.init) or alive(held.child):
        assert time.monotonic() < deadline, "the sandbox did not go"
        time.sleep(0.05)
    assert client.result(held.id).status == "timeout"
    result = client.run("import os; os.listdir()")
    assert result.stdout == ["[]"] and "workspace" in " ".join(result.notices)


def test_guest_that_was_not_served_keeps_its_files(runtime, client):
    if runtime and runtime["runtime"] != "bwrap":
        pytest.skip("rig: the daemon sees a sandbox's init only under bubblewrap")
    held = client.hold(timeout=scaled(1))
    os.kill(held.init, signal.SIGSTOP)
    assert client.result(held.id).status == "timeout" and not alive(held.child)
    assert_unharmed(client)


def test_paused_daemon_does_not_take_the_pause_for_the_guests_silence(daemon, client):
    code = f"""
        import signal
        signal.signal(15, lambda *_: open("/proc/self/comm", "w").write("t{daemon.pid}"))
        {SLEEP}
    """
    pid, call = daemon.pid, client.start(code, timeout=BRIEF)
    wait_for(lambda: processes_named(f"t{pid}"), "the run to be asked to stop")
    os.kill(pid, signal.SIGSTOP)
    time.sleep(4.2)  # the pause itself, longer than the guest has to confirm
    os.kill(pid, signal.SIGCONT)
    assert client.result(call).status == "timeout"
    assert_unharmed(client)


# Other ways for a run to end


def test_nothing_runs_between_calls(client):
    held = client.hold()
    assert client.release(held).status == "success"
    assert not alive(held.child)


def test_detached_children_live_and_die_with_their_own_call(client):
    first, second = client.hold(), client.hold()
    client.release(first)
    assert (alive(first.child), alive(second.child)) == (False, True)
    assert client.release(second).stdout == ["released"]


def test_process_that_keeps_changing_its_pid_is_caught(client):
    client.output("""
        import os, time
        if os.fork() == 0:
            for _ in range(5000):
                if os.fork():
                    os._exit(0)
                os.setsid()
            os._exit(0)
        time.sleep(0.05)
    """)
    code = "import os; a = os.fork() or os._exit(0); import time; time.sleep(0.1)\n"
    assert client.output(code + "(os.fork() or os._exit(0)) - a") == "1"


def test_cancelled_call_is_stopped_and_not_answered(daemon, client):
    held = client.hold()
    client.cancel(held.id)
    wait_for(lambda: daemon.statuses()[-1] == "cancelled", "the run to be cancelled")
    assert not alive(held.child)
    assert_unharmed(client)
    assert client.inbox == []


def test_client_that_disappears_stops_its_runs(daemon, client):
    held = client.hold()
    client.process.kill()
    wait_for(lambda: not alive(held.child), "the run to be stopped")
    wait_for(lambda: daemon.statuses()[-1] == "cancelled", "the run to be cancelled")


def test_operator_kills_one_run(daemon, client):
    spared, held = client.hold(), client.hold()
    run = daemon.ctl_json("audit")[0]["id"]
    assert daemon.ctl("kill", run).returncode == 0
    assert client.result(held.id).status == "error"
    assert daemon.row(run)["status"] == "cancelled" and not alive(held.child)
    assert client.release(spared).stdout == ["released"]


def test_operator_kills_a_sessions_runs(daemon, client):
    other = daemon.client()
    spared, held = other.hold(), [client.hold(), client.hold()]
    assert (
        daemon.ctl("kill", "--session", daemon.ctl_json("audit")[0]["session_id"]).returncode == 0
    )
    assert [client.result(call.id).status for call in held] == ["error", "error"]
    wait_for(lambda: not any(alive(call.child) for call in held), "the runs to be stopped")
    assert other.release(spared).stdout == ["released"]


# Overlapping calls


def test_one_calls_timeout_does_not_touch_another(client):
    held = client.hold()
    client.output("open('/tmp/shared', 'w').close()")
    assert client.run(SLEEP, timeout=BRIEF).status == "timeout"
    assert client.output("import os; os.path.exists('/tmp/shared')") == "True"
    assert alive(held.child)
    result = client.release(held)
    assert (result.stdout, result.breaches) == (["released"], [])


def test_eight_calls_run_at_once_with_their_own_output(client):
    code = """
        import os, time
        open("/workspace/{0}", "w").close()
        while len(os.listdir()) < 9:
            time.sleep(0.01)
        for _ in range(100):
            print({0})
    """
    calls = [client.start(code.format(n)) for n in range(8)]
    assert [client.result(call).stdout for call in calls] == [[str(n)] * 100 for n in range(8)]


@pytest.mark.limits(parallel=1)
def test_queued_calls_wait_in_order_and_off_the_clock(client):
    append = "print({}, end='', file=open('order', 'a'))"
    calls = [client.start(f"import time; time.sleep({2 * BRIEF}); {append.format(0)}")]
    calls += [client.start(append.format(n), timeout=BRIEF) for n in (1, 2, 3)]
    assert [client.result(call).status for call in calls] == ["success"] * 4
    assert client.output("print(open('order').read())") == "0123"


@pytest.mark.limits(parallel=1)
def test_cancelled_queued_call_never_runs(daemon, client):
    held = client.hold()
    client.cancel(client.start("import os; os.remove('kept')"))
    client.cancel(held.id)
    assert_unharmed(client)
    assert daemon.statuses() == ["success", "cancelled", "cancelled", "success"]
    assert client.inbox == []


@pytest.mark.limits(parallel=1)
def test_queue_is_bounded(daemon, client):
    client.hold()
    calls = [client.start("pass") for _ in range(257)]
    result = client.result(calls[-1])
    assert result.status == "error" and "256" in result.text
    assert daemon.ctl_json("sessions")[0]["queued"] == 256
    assert daemon.client().output("1") == "1"
    client.process.kill()


@pytest.mark.limits(parallel=1)
def test_names_count_towards_the_bytes_in_the_queue(client):
    client.hold()
    large = {"name": "run_command", "arguments": {"command": ":", "env": {"x" * 8192 * KIB: ""}}}
    for _ in range(8):
        client.send("tools/call", large)
    assert "The queue is full: 8 calls" in client.run("pass").error
    client.process.kill()


# Output


def test_output_is_cut_between_characters_keeping_head_and_tail(daemon, client):
    result = client.run("print('first' + '😀' * 50_000 + 'last')")
    total = len("firstlast\n") + 4 * 50_000
    row = breach(daemon, result, "output")
    assert (result.status, row["limit_value"], row["observed"]) == ("success", 32 * KIB, total)

    for text in "\n".join(result.stdout), daemon.row(result.run)["stdout"].rstrip():
        head, left_out, tail = re.fullmatch(r"(first😀+)\D+(\d+)[^😀]+(😀+last)", text).groups()
        kept = len(f"{head}{tail}\n".encode())
        assert 30 * KIB < kept <= 32 * KIB and kept + int(left_out) == total
        assert "\ufffd" not in text


@pytest.mark.limits(output=1000)
def test_cap_is_exact_and_shared_by_both_streams(client):
    write = "import os; os.write(1, b'<' * {}); _ = os.write(2, b'>' * {})"
    assert client.run(write.format(900, 100)).breaches == []
    result = client.run(write.format(900, 101))
    assert result.breaches == ["output"]
    kept = "".join(result.stdout + result.stderr)
    assert kept.count("<") + kept.count(">") <= 1000


def test_long_stdout_does_not_push_out_the_traceback(client):
    result = client.run("print('x' * 1_000_000); 1 / 0")
    assert result.stderr[-1] == "ZeroDivisionError: division by zero"


def test_flood_stops_the_run(daemon, client):
    result = client.run("for _ in range(1024): print('x' * (1 << 20))\nopen('finished', 'w')")
    assert result.status == "error" and len(result.text) < 40 * KIB
    assert breach(daemon, result, "output")["observed"] >= 64 * MIB
    assert client.output("import os; os.listdir()") == "['kept']"


# Memory

HOG = "data = [b'x' * (8 << 20) for _ in range(32)]"


@pytest.mark.limits(memory="64m")
def test_memory_breach_costs_the_run_not_the_session(daemon, cgroups, client):
    result = client.run(f"print('before'); {HOG}")
    assert (result.status, result.stdout, result.exit_code) == ("error", ["before"], 137)
    row = breach(daemon, result, "memory")
    assert (row["limit_value"], row["scope"], row["source"]) == (64 * MIB, "run", "kernel")
    assert row["observed"] > 32 * MIB and "64" in result.text
    assert_unharmed(client)


@pytest.mark.limits(memory="64m")
def test_memory_breach_in_a_child_is_named_though_the_run_succeeds(daemon, cgroups, client):
    result = client.run(f"import os\nif os.fork() == 0: {HOG}\nelse: print(os.wait()[1])")
    assert (result.status, result.stdout) == ("success", ["9"])
    breach(daemon, result, "memory")


@pytest.mark.limits(memory="64m")
def test_breach_during_overlapping_calls_is_the_sandboxs(daemon, cgroups, client):
    held = client.hold()
    assert breach(daemon, client.run(HOG), "memory")["scope"] == "sandbox"
    assert client.release(held).stdout == ["released"]


@pytest.mark.limits(memory="64m", tmp="256m")
def test_files_count_as_memory(daemon, cgroups, client):
    result = client.run(FILL.format(path="/tmp/big", mib=128))
    assert result.status == "error"
    breach(daemon, result, "memory")
    assert_unharmed(client)


@pytest.mark.limits(memory="64m")
def test_one_sessions_breach_is_not_anothers(daemon, cgroups, client):
    other = daemon.client()
    held = other.hold()
    assert client.run(HOG).breaches == ["memory"]
    result = other.release(held)
    assert (result.stdout, result.breaches) == (["released"], [])


def test_sigkill_is_not_taken_for_a_breach(client):
    result = client.run("import signal; signal.raise_signal(signal.SIGKILL)")
    assert (result.status, result.exit_code, result.breaches) == ("error", 137, [])


def test_kernel_prefers_a_worker_to_init(client):
    code = "[int(open(f'/proc/{p}/oom_score_adj').read()) for p in (1, 'self')]"
    init, worker = map(int, re.findall(r"-?\d+", client.output(code)))
    assert worker > init


# Processes

SPAWN = """
import os, threading, time
def thread(): threading.Thread(target=time.sleep, args=(600,), daemon=True).start()
def process(): os.fork() or (time.sleep(600), os._exit(0))
try:
    for made in range(100):
        {}()
except (BlockingIOError, RuntimeError):
    pass
print(made)
"""


@pytest.mark.limits(pids=24)
@pytest.mark.parametrize("kind", ["process", "thread"])
def test_pids_breach_is_named_though_the_code_caught_it(daemon, cgroups, client, kind):
    result = client.run(SPAWN.format(kind))
    assert result.status == "success" and 12 < int(result.stdout[0]) < 24
    row = breach(daemon, result, "pids")
    assert (row["limit_value"], row["source"]) == (24, "kernel") and row["observed"]
    assert_unharmed(client)


STORM = f"""
    import contextlib, os, signal
    with open("/proc/self/comm", "w") as comm:
        comm.write("storm-{os.getpid()}")
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    for _ in range(7):
        with contextlib.suppress(OSError):
            os.fork() or os.setsid()
    {SLEEP}
"""


@pytest.mark.limits(pids=24)
def test_fork_storm_is_stopped_whole(cgroups, client):
    result = client.run(STORM, timeout=BRIEF)
    assert sorted(result.breaches) == ["pids", "wall_time"]
    assert processes_named(f"storm-{os.getpid()}") == []
    assert_unharmed(client)


@pytest.mark.limits(pids=24)
def test_finished_orphans_do_not_use_up_the_pids(cgroups, client):
    result = client.run("import os; sum(os.system('true & sleep 0.01') for _ in range(40))")
    assert (result.stdout, result.breaches) == (["0"], [])


# CPU

BURN = "import os, time\ndef burn(s):\n    while time.process_time() < s: pass\n"


@pytest.mark.limits(cpu_time=scaled(0.5))
@pytest.mark.parametrize(
    "code",
    [
        f"burn({scaled(5)})",
        f"os.fork(); os.fork(); os.fork(); burn({scaled(0.3)}); {SLEEP}",
        f"for _ in range(25): os.wait() if os.fork() else (burn({scaled(0.2)}), os._exit(0))",
    ],
    ids=["one process", "many at once", "one after another"],
)
def test_cpu_time_counts_all_of_a_calls_processes(daemon, client, code):
    result = client.run(BURN + code, timeout=scaled(10))
    assert result.raw["isError"]
    row = breach(daemon, result, "cpu_time")
    assert row["observed"] >= row["limit_value"] == scaled(0.5)
    assert_unharmed(client)


@pytest.mark.limits(cpu_time=scaled(0.5))
def test_cpu_time_is_per_call_and_sleep_is_free(client):
    held = client.hold()
    for _ in range(3):
        assert client.run(f"{BURN}burn({scaled(0.25)})").breaches == []
    assert client.release(held).breaches == []


@pytest.mark.limits(cpus=0.25)
def test_cpu_quota_slows_the_code(cgroups, client):
    code = "t, c = time.monotonic(), time.process_time(); burn(c + 0.3); time.monotonic() - t"
    assert float(client.output(BURN + code)) > 0.8


# Disk

FILL = """
try:
    with open({path!r}, "wb", buffering=0) as file:
        for _ in range({mib}):
            file.write(bytes(1 << 20))
except OSError as error:
    print(error.errno)
"""


@pytest.mark.limits(tmp="2m", workspace="3m")
@pytest.mark.parametrize("folder, mib", [("/tmp", 2), ("/dev/shm", 2), ("/workspace", 3)])
def test_full_folder_is_a_disk_breach_though_the_code_caught_it(daemon, client, folder, mib):
    result = client.run(FILL.format(path=f"{folder}/big", mib=8))
    assert (result.status, result.stdout) == ("success", ["28"]) and folder in result.text
    row = breach(daemon, result, "disk")
    assert row["observed"] == row["limit_value"] == mib * MIB
    if folder == "/workspace":
        client.output("import os; os.remove('big')")
    assert_unharmed(client)


def test_full_home_does_not_break_the_session(client):
    assert client.run(FILL.format(path="/sandbox/home/big", mib=256)).stdout == ["28"]
    assert client.run("print('x')" + " " * 100_000).stdout == ["x"]


def test_daemon_keeps_only_the_capped_output(daemon, client):
    def peak():
        return int(proc_status(daemon.pid)["VmHWM"][0]) * KIB

    before = peak()
    assert client.run("for _ in range(60): print('x' * (1 << 20))").status == "success"
    assert peak() - before < 30 * MIB


# Cleaning up at a limit

EMPTY_FILES = "for n in range({}): open(f'many/{{n}}', 'w').close()"


@pytest.mark.limits(memory="64m")
@pytest.mark.parametrize(
    "fill",
    [EMPTY_FILES.format(150_000), FILL.format(path="many/big", mib=100)],
    ids=["many", "big"],
)
def test_files_that_fill_the_memory_can_be_deleted(daemon, client, fill):
    client.output("import os; os.mkdir('many')")
    result = client.run(fill)
    assert result.status == "error" and "Delete some" in result.text
    breach(daemon, result, "memory")
    assert client.output("print('code still runs')") == "code still runs"
    assert client.call("delete_file", path="many", recursive=True).status == "success"
    assert_unharmed(client)


def test_default_workspace_holds_200000_files(client):
    code = "import os; os.mkdir('many')\nfor n in range(200_000): os.mknod(f'many/{n}')"
    assert client.run(code).status == "success"


@pytest.mark.limits(pids=24)
def test_context_that_holds_every_pid_makes_way(cgroups, client):
    for name in "ab":  # the second takes the spare worker's place
        client.run(SPAWN.format("thread"), context=name)
    assert client.call("delete_file", path="kept").status == "success"
    assert "no process left" in client.run("1", context="a").text

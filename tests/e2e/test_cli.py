"""sandboxctl, and the command lines of all three programs."""

import json
import os
import signal
from subprocess import PIPE

import pytest
from harness import PATIENCE, alive, descendants, wait_for

PROGRAMS = ["sandboxd", "sandbox-mcp", "sandboxctl"]


@pytest.mark.parametrize("program", PROGRAMS)
def test_help_and_version_start_nothing(unstarted, program):
    for option in "--help", "--version":
        done = unstarted.execute(program, option)
        assert done.returncode == 0 and "sandbox" in done.stdout
    assert unstarted.pid is None


@pytest.mark.parametrize(
    "command",
    [
        *(f"{program} --nonsense" for program in PROGRAMS),
        "sandbox-mcp --profile",
        "sandboxctl nonsense",
        "sandboxctl run -c",
        "sandboxctl run no-such-file.py",
        "sandboxctl run --timeout soon -c pass",
        "sandboxctl audit --limit many",
        "sandboxctl kill",
    ],
)
def test_usage_error(unstarted, command):
    done = unstarted.execute(*command.split())
    assert (done.returncode, done.stdout) == (2, "") and done.stderr


def test_run_starts_the_daemon_and_takes_code_a_file_or_stdin(unstarted):
    (unstarted.root / "script.py").write_text("print(6 * 7)")
    for arguments in ["-c", "print(6 * 7)"], ["script.py"], ["-"]:
        done = unstarted.ctl("run", *arguments, input=b"print(6 * 7)")
        assert (done.returncode, done.stdout, done.stderr) == (0, "42\n", "")
    assert unstarted.statuses() == ["success"] * 3


def test_run_passes_on_exact_bytes_and_the_exit_status(daemon):
    code = r"import os; os.write(1, b'a\n\n()\n\xff\0'); os.write(2, b'\nb'); exit(7)"
    done = daemon.ctl("run", "-c", code, text=False)
    assert (done.returncode, done.stdout, done.stderr) == (7, b"a\n\n()\n\xff\0", b"\nb")


def test_run_exits_124_on_timeout(daemon):
    done = daemon.ctl("run", "--timeout", "0.2", "-c", "import time; time.sleep(60)")
    assert done.returncode == 124 and "timed out" in done.stderr


@pytest.mark.config(profiles={"other": {"warm": 0, "env": {"WHO": "other"}}})
def test_run_takes_a_profile_and_exits_125_when_it_cannot_run(daemon):
    code = "import os; print(os.environ['WHO'])"
    assert daemon.ctl("run", "--profile", "other", "-c", code).stdout == "other\n"
    done = daemon.ctl("run", "--profile", "nonesuch", "-c", code)
    assert done.returncode == 125 and "nonesuch" in done.stderr


def test_run_streams_and_an_interrupt_stops_the_code(daemon):
    code = "import time; print('started'); time.sleep(600)"
    run = daemon.spawn("sandboxctl", "run", "-c", code, stdout=PIPE)
    assert run.stdout.readline() == b"started\n"
    run.send_signal(signal.SIGINT)
    assert run.wait(PATIENCE) != 0
    wait_for(lambda: daemon.statuses() == ["cancelled"], "the run to be cancelled")


def test_only_run_and_doctor_start_a_daemon(unstarted):
    assert unstarted.ctl("status").returncode == 3
    assert unstarted.ctl("status", "--json").returncode == 3
    for verb in "sessions", "audit", "reload", "stop":
        unstarted.ctl(verb)
        assert unstarted.pid is None, verb


@pytest.mark.limits(parallel=1)
def test_status_and_sessions_show_what_is_running(daemon, client):
    client.hold()
    client.start("'queued'")
    client.request("ping")

    status = daemon.status()
    assert (status["pid"], status["sessions"], status["running"]) == (daemon.pid, 1, 1)
    assert (status["socket"], status["database"]) == (str(daemon.socket), str(daemon.database))
    assert status["version"] in daemon.execute("sandboxd", "--version").stdout
    assert status["enforcement"] in daemon.ctl("status").stdout

    [session] = daemon.ctl_json("sessions")
    run = daemon.sql("SELECT * FROM runs ORDER BY id")[0]
    assert (session["id"], session["running"]) == (run["session_id"], [run["id"]])
    assert (session["uid"], session["pid"]) == (os.geteuid(), client.process.pid)
    assert (session["profile"], session["queued"]) == ("default", 1) and "sandbox" in session
    assert "e2e" in session["client"] and "e2e" in daemon.ctl("sessions").stdout
    client.process.kill()


def test_audit_lists_newest_first_with_or_without_a_daemon(daemon, client):
    runs = [client.run(code).run for code in ("'first'", "1 / 0", "'\x1b[2Jthird'")]
    assert [row["id"] for row in daemon.ctl_json("audit")] == runs[::-1]
    listing = daemon.ctl("audit").stdout
    assert all(word in listing for word in ("first", "error", "third"))
    assert "\x1b" not in listing, "code must not be able to drive the operator's terminal"

    daemon.stop()
    rows = daemon.ctl_json("audit", "--limit", 2)
    assert [(row["status"], row["exit_code"]) for row in rows] == [("success", 0), ("error", 1)]


def test_stop_returns_once_everything_is_gone(daemon, client):
    held = client.hold()
    processes = {daemon.pid, *descendants(daemon.pid)}
    assert daemon.ctl("stop").returncode == 0
    assert not any(map(alive, processes)) and not daemon.socket.exists()
    assert daemon.process.wait() == 0

    reply = client.reply(held.id)
    assert "error" in reply or reply["result"]["isError"]
    assert daemon.statuses() in (["interrupted"], ["cancelled"])
    assert daemon.sql("SELECT * FROM runs WHERE status = 'running'") == []


def test_kill_of_an_unknown_run_fails(daemon):
    done = daemon.ctl("kill", 4242)
    assert done.returncode > 0 and "4242" in done.stderr


def test_doctor_provokes_each_limit(daemon, cgroups):
    done = daemon.ctl("doctor", "--json")
    assert done.returncode == 0 and json.loads(done.stdout), done
    kinds = {row["kind"] for row in daemon.sql("SELECT kind FROM breaches")}
    assert kinds >= {"wall_time", "cpu_time", "memory", "pids", "disk", "output"}


@pytest.mark.parametrize(
    "cause",
    [
        pytest.param("memroy", marks=pytest.mark.limits(memroy=1)),
        pytest.param("no-such-python", marks=pytest.mark.profile(python="/usr/bin/no-such-python")),
    ],
)
def test_doctor_gives_the_cause_of_a_failure(unstarted, cause):
    done = unstarted.ctl("doctor")
    assert done.returncode > 0 and cause in done.stdout + done.stderr

"""run_command, and sandboxctl exec."""

import json
import signal
from subprocess import PIPE

import pytest
from harness import PATIENCE, scaled, wait_for


@pytest.mark.parametrize(
    ("arguments", "text"),
    [
        ({"argv": ["echo", "$HOME; *", "a  b"]}, "$HOME; * a  b\n"),
        ({"argv": '["seq", 2]'}, "1\n2\n"),
        ({"command": "echo a; echo; echo '()'"}, "a\n\n()\n"),
        ({"command": "pwd"}, "/workspace\n"),
        ({"command": "pwd", "cwd": "/usr"}, "/usr\n"),
        ({"command": "echo $A $B", "env": {"A": "é", "B": 2}}, "é 2\n"),
        ({"argv": ["cat"]}, ""),
        ({"argv": ["wc", "-c"], "stdin": "x\0" * 500_000}, "1000000\n"),
        ({"command": "yes | head -1"}, "y\n"),
        ({"command": "echo long #" + "x" * 200_000}, "long\n"),
        ({"command": "cat <<'E'\n$0 \"\nE\necho $0 $# ${_0-}"}, '$0 "\n/bin/bash 0\n'),
        ({"command": "echo a \\\n"}, "a\n"),
        ({"command": "read line; echo $line", "stdin": "in\n"}, "in\n"),
        ({"command": "ls /proc/self/fd"}, "0\n1\n2\n3\n"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_command_runs(client, arguments, text):
    result = client.call("run_command", **arguments)
    assert (result.status, result.text) == ("success", text)


def test_a_failure_has_its_exit_code_and_record(client, daemon):
    result = client.call("run_command", command="echo out; echo err >&2; exit 3", cwd="/tmp")
    assert (result.exit_code, result.stdout, result.stderr) == (3, ["out"], ["err"])
    row = daemon.row(result.run)
    assert (row["tool"], row["exit_code"], row["stdout"]) == ("run_command", 3, "out\n")
    assert row["input"].startswith("echo out") and json.loads(row["arguments"]) == {"cwd": "/tmp"}


@pytest.mark.parametrize(
    ("arguments", "code", "words"),
    [
        ({"argv": ["no-such-program"]}, 127, "'no-such-program' was not found"),
        ({"argv": ["ls -l"]}, 127, "use 'command'"),
        ({"argv": ["/etc/passwd"]}, 126, "Permission denied"),
        ({"command": "true", "cwd": "missing"}, 1, "'missing' as cwd"),
        ({"argv": ["true", "x" * 200_000]}, 126, "too long"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_what_cannot_start_says_why(client, arguments, code, words):
    result = client.call("run_command", **arguments)
    assert (result.status, result.exit_code) == ("error", code) and words in result.error


@pytest.mark.parametrize(
    "arguments",
    [{}, {"command": "true", "argv": ["true"]}, {"argv": []}, {"argv": ["a\0"]}, {"argv": "ls"}],
)
def test_bad_arguments_are_named(client, arguments):
    result = client.call("run_command", **arguments)
    assert result.status == "validation_error" and "argv" in result.error


@pytest.mark.limits(memory="96m")
def test_the_limits_are_run_pythons(client, cgroups):
    result = client.call("run_command", command="echo begun; sleep 60", timeout=scaled(0.5))
    assert (result.status, result.stdout, result.breaches) == ("timeout", ["begun"], ["wall_time"])
    result = client.call("run_command", argv=["python3", "-c", "b'x' * (200 << 20)"])
    assert (result.exit_code, result.breaches) == (137, ["memory"])


def test_exec_passes_on_bytes_and_status(daemon):
    line = r"cat; printf '\377\n\n'; echo e >&2; exit 7"
    done = daemon.ctl("exec", "-i", "sh", "-c", line, input=b"in", text=False)
    assert (done.returncode, done.stdout, done.stderr) == (7, b"in\xff\n\n", b"e\n")
    done = daemon.ctl("exec", "--", "no-such-program")
    assert done.returncode == 127 and "not found" in done.stderr
    assert daemon.ctl("exec", "--cwd", "/usr", "pwd").stdout == "/usr\n"


@pytest.mark.parametrize(
    "words",
    [
        ["exec", "--", "sh", "-c", "echo first; sleep 60"],
        ["run", "-c", "import time; print('first'); time.sleep(60)"],
    ],
)
def test_output_streams_and_ctrl_c_stops_the_run(daemon, words):
    process = daemon.spawn("sandboxctl", *words, stdout=PIPE)
    assert process.stdout.readline() == b"first\n"
    process.send_signal(signal.SIGINT)
    assert process.wait(PATIENCE) == 130
    process.stdout.close()
    wait_for(lambda: daemon.statuses() == ["cancelled"], "the run to be stopped")

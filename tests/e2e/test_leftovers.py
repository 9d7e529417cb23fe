"""What a call leaves behind: files in /tmp last, processes do not, and the result says so."""

import signal

import pytest
from harness import scaled, wait_for


def test_tmp_lasts_as_long_as_the_sandbox(daemon, client):
    client.call("run_command", command="echo kept > /tmp/f")
    result = client.call("run_command", command="cat /tmp/f")
    assert (result.stdout, result.notices) == (["kept"], [])
    assert daemon.client().output("import os; os.listdir('/tmp')") == "[]"


@pytest.mark.config(idle_timeout=scaled(0.2))
def test_parking_says_that_tmp_was_lost_only_if_it_had_files(daemon, client):
    for code, told in ("pass", False), ("open('/tmp/f', 'w').close()", True):
        client.output(code)
        wait_for(lambda: daemon.status()["sandboxes"] == 0, "the session to be parked")
        assert ("/tmp were lost" in client.run("pass").text) == told


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL])
@pytest.mark.parametrize("mounted", [False, True])
def test_a_restart_says_once_that_tmp_was_lost(daemon, how, mounted):
    (daemon.home / "project").mkdir()
    client = daemon.client(*(["--workspace", daemon.home / "project"] if mounted else []))
    client.output("open('/tmp/f', 'w').close(); open('f', 'w').close()")
    daemon.stop(how)
    daemon.start()
    [notice] = client.run("pass").notices
    assert "restarted" in notice and "/tmp" in notice
    assert client.run("pass").notices == []


@pytest.mark.limits(tmp="4m")
def test_a_full_tmp_says_what_fills_it(client):
    client.call("run_command", command="mkdir /tmp/old; head -c 3M /dev/zero > /tmp/old/f")
    result = client.call("run_command", command="head -c 3M /dev/zero > /tmp/new")
    assert result.breaches == ["disk"]
    assert "/tmp/old (3.0 MiB), /tmp/new (1.0 MiB)" in result.text


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [
        ("run_command", {"command": "python3 -m http.server &"}),
        ("run_command", {"command": "nohup setsid python3 -m http.server > /dev/null 2>&1 &"}),
        ("run_python", {"code": "import os; os.system('python3 -m http.server &')"}),
        ("run_python", {"code": "import os; os.system('python3 -m http.server &'); os._exit(0)"}),
        (
            "run_python",
            {"code": "import os; os.system('python3 -m http.server &')", "context": "a"},
        ),
    ],
)
def test_the_result_names_the_processes_that_were_killed(client, tool, arguments):
    result = client.call(tool, **arguments)
    [notice] = result.notices
    assert result.status == "success" and "killed" in notice and "-m http.server" in notice


def test_processes_that_ended_are_not_named(client):
    assert client.call("run_command", command="sleep 0.01 & wait; true | true").notices == []
    assert client.call("run_command", command="sleep 60 & kill $!").notices == []
    assert client.call("run_command", command="sleep 60 & sleep 60", timeout=0.1).notices == []


def test_no_process_shows_the_commands_text(client):
    command = (
        "pgrep -f no_such_job && echo running; grep -ls no_such_[j]ob /proc/*/environ; echo end"
    )
    assert client.call("run_command", command=command).text == "end\n"

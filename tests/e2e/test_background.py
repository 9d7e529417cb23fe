"""Background processes, and the `process` tool."""

import signal
import subprocess

import pytest
from harness import PATIENCE, default_profile, processes_named, wait_for

pytestmark = pytest.mark.profile(limits={"background": 4}, tools=["*"])
KEEP = "--keep", "work"


def start(client, command, **arguments):
    arguments = {"background": True, "wait": 0, **arguments}
    result = client.call("run_command", command=command, **arguments)
    assert result.running, result
    return result.process


def process(client, id, **arguments):
    return client.call("process", id=id, **arguments)


def end(client, id, **arguments):
    result = process(client, id, wait=PATIENCE, **arguments)
    assert not result.running, result
    return result


def sleeper(client, name):
    """Starts a process that the host can find by its name."""
    id = start(client, f"cp /bin/sleep /tmp/{name}; exec /tmp/{name} 300")
    wait_for(lambda: processes_named(name), f"{name} to start")
    return id


def wait_for_end(daemon, id):
    wait_for(lambda: daemon.row(id)["status"] != "running", "the run's end to be on record")
    return daemon.row(id)


def test_it_is_one_run_that_is_open_until_it_ends(daemon, client):
    first = client.call("run_command", command="echo one; read x; echo $x; exit 3", background=True)
    assert (first.status, first.stdout, first.running) == ("success", ["one"], True)
    assert first.process == first.run
    assert f"Process {first.run} is running" in first.text
    assert daemon.row(first.run)["status"] == "running"
    assert process(client, first.run).stdout == []

    last = end(client, first.run, input="two\n")
    assert (last.stdout, last.exit_code, last.raw["isError"]) == (["two"], 3, False)
    row = wait_for_end(daemon, first.run)
    assert (row["status"], row["exit_code"], row["stdout"]) == ("error", 3, "one\ntwo\n")
    assert row["cpu_ms"] is not None


@pytest.mark.parametrize("deed", ["renice 19", "taskset -p 1", "prlimit -n100 -p", "kill -STOP"])
def test_what_it_does_to_the_waiting_worker_does_not_reach_the_next_call(daemon, client, deed):
    look = "grep Cpus_allowed: /proc/self/status; nice; ulimit -n"
    before = client.call("run_command", command=look).stdout
    waiting = "pgrep -P 1 | grep -vx -e $$ -e $PPID"
    id = start(client, f"until pid=$({waiting}); do sleep 0.01; done; {deed} $pid")
    assert wait_for_end(daemon, id)["exit_code"] == 0
    assert client.call("run_command", command=look).stdout == before


def test_one_that_ends_within_the_wait_answers_at_once(client):
    result = client.call("run_command", command="echo hi", background=True, wait=PATIENCE)
    assert (result.stdout, result.running, result.data["exitCode"]) == (["hi"], False, 0)
    missing = client.call("run_command", argv=["nope"], background=True, wait=PATIENCE)
    assert "was not found" in missing.error
    assert "no background processes" in client.call("process").text


@pytest.mark.limits(parallel=1, timeout=0.5)
def test_it_outlives_other_calls_their_timeouts_and_their_cancellation(client):
    id = start(client, "echo kept >/dev/shm/x; read x; cat /dev/shm/x")
    assert client.call("run_command", command="sleep 9").status == "timeout"
    assert "killed" in client.run("import subprocess; subprocess.Popen(['sleep', '9'])").text
    client.cancel(client.hold(timeout=PATIENCE).id)
    client.call("run_command", command="pkill -f python")
    assert client.output("print(1)") == "1"
    assert end(client, id, input="\n").stdout == ["kept"]


@pytest.mark.limits(cpu_time=0.3)
def test_its_cpu_time_is_held_against_no_call(client):
    id = start(client, "while :; do :; done & while :; do :; done")
    assert client.run("import time; time.sleep(1.5)").status == "success"
    assert process(client, id).running


def test_waits_for_a_text_and_for_a_port(client):
    server = "import socket; s = socket.create_server(('127.0.0.1', 8123)); print(s.accept()[1][0])"
    id = start(
        client, rf'read x; printf "\033[1mRe\033[0m"; sleep .1; echo ady; python3 -c "{server}"'
    )
    late = process(client, id, until="Ready", port=8123, wait=0.1)
    assert late.running
    assert len(late.notices) == 2
    assert process(client, id, input="\n", until="Ready").stdout == ["Ready"]
    assert process(client, id, port=8123).notices == []
    client.output("import socket; socket.create_connection(('127.0.0.1', 8123))")
    assert end(client, id, until="never").stdout == ["127.0.0.1"]


def test_input_can_be_closed_and_is_bounded(client):
    assert end(client, start(client, "sort"), input="b\na\n\x04").stdout == ["a", "b"]
    given = start(client, "cat; sleep 300", stdin="x")
    assert "is closed" in process(client, given, input="y").error
    deaf = start(client, "sleep 300")
    piece = "x" * 700_000
    assert process(client, deaf, input=piece, wait=0.01).status == "success"
    assert "has not read" in process(client, deaf, input=piece).error


@pytest.mark.parametrize(("name", "code"), [("TERM", 143), ("sigkill", 137), (2, 130)])
def test_a_signal_reaches_all_of_its_processes(client, name, code):
    id = start(client, "echo up; sleep 300 | sleep 300")
    wait_for(lambda: len(client.call("run_command", command="pgrep -x sleep").stdout) == 2, "both")
    assert end(client, id, signal=name).exit_code == code
    assert process(client, id, signal=name).exit_code == code


def test_a_signal_right_after_the_start_is_not_lost(client):
    for _ in range(10):
        assert end(client, start(client, "sleep 300"), signal="KILL").exit_code == 137


def test_bad_arguments_name_the_fix(client):
    assert "must name a signal" in process(client, 1, signal="STOPP").error
    assert "'id' is missing" in client.call("process", signal="TERM").error
    assert "has no process 99" in process(client, 99).error
    filled = client.call("process", id=0, input="", signal="", wait=0, until="", port=0)
    assert filled.status == "success"


def test_unread_output_keeps_its_start_and_end_and_blocks_nothing(daemon, client):
    id = start(client, "read x; seq 12000000; touch done; read x")
    process(client, id, input="\n", wait=0.001)
    wait_for(lambda: client.call("run_command", command="test -e done").exit_code == 0, "the flood")
    flood = process(client, id, until="12000000")
    assert flood.stdout[-1] == "12000000"
    assert len(flood.text) < 40_000
    assert end(client, id, input="\n").breaches == []
    assert wait_for_end(daemon, id)["stdout"].startswith("1\n2\n")
    assert daemon.sql("SELECT * FROM breaches") == []


def test_a_read_splits_no_character_and_no_escape_sequence(client):
    id = start(
        client, r"printf 'a\303'; read x; printf '\251b\033[3'; read x; printf '1mc'; read x"
    )
    pieces = [process(client, id, until="a").stdout]
    pieces += [process(client, id, input="\n", until=text).stdout for text in "bc"]
    assert pieces == [["a"], ["éb"], ["c"]]


def test_the_next_result_mentions_one_that_has_ended(daemon, client):
    id = start(client, "until test -e go; do sleep .01; done; echo bye; exit 2")
    touched = client.call("write_file", path="go", content="")
    wait_for_end(daemon, id)
    [notice] = touched.notices + client.run("1").notices
    assert notice.startswith(f"Background process {id} (until test")
    assert "ended with exit code 2" in notice
    assert f"{id}: until test" in client.call("process").text
    assert process(client, id).stdout == ["bye"]


def test_one_workspace_cannot_see_anothers(daemon, client):
    id = start(client, "sleep 300")
    other = daemon.client()
    assert "has no process" in process(other, id, signal="KILL").error
    assert "sleep" not in other.call("process").text
    assert process(client, id).running


@pytest.mark.limits(background=0)
def test_where_it_is_off_the_refusal_names_the_setting(client):
    for result in client.call("run_command", command="true", background=True), process(client, 1):
        assert result.status == "denied"
        assert "limits.background" in result.error
    left = client.call("run_command", command="sleep 300 &")
    assert (left.process, "killed" in left.text) == (None, True)
    tools = {tool["name"]: tool for tool in client.request("tools/list")["result"]["tools"]}
    assert "process" not in tools
    assert "background" not in tools["run_command"]["inputSchema"]["properties"]


@pytest.mark.limits(background=1)
def test_the_number_is_bounded(daemon, client):
    id = start(client, "sleep 300")
    assert "limit of 1" in client.call("run_command", command="true", background=True).error
    left = client.call("run_command", command="cp /bin/sleep /tmp/extra; /tmp/extra 300 & exit 5")
    assert (left.exit_code, left.process) == (5, None)
    assert "was stopped: /tmp/extra 300" in left.text
    wait_for(lambda: not processes_named("extra"), "the process over the limit to end")
    end(client, id, signal="KILL")
    start(client, "sleep 300")


@pytest.mark.limits(background_time=0.3)
def test_its_time_is_bounded(daemon, client):
    id = start(client, "sleep 300")
    result = end(client, id)
    assert result.status == "timeout"
    assert "limits.background_time" in result.text
    assert daemon.sql("SELECT run_id, kind FROM breaches") == [{"run_id": id, "kind": "wall_time"}]


@pytest.mark.limits(memory="64m")
def test_the_sandboxs_memory_holds(client):
    id = start(client, "read x; python3 -c 'x = bytearray(200 << 20); input()'")
    assert "memory" in end(client, id, input="\n").breaches
    assert client.output("print(1)") == "1"


@pytest.mark.parametrize("form", ["{} &", "nohup {} >log 2>&1 &", "setsid -f {}", "({} &)"])
def test_what_a_command_leaves_running_is_adopted(daemon, client, form):
    command = form.format("sh -c 'until test -e go; do sleep .01; done; echo bye; exit 7'")
    left = client.call("run_command", command=f"{command}\necho hi; exit 1")
    assert (left.stdout, left.exit_code, left.running) == (["hi"], 1, True)
    assert daemon.row(left.run)["exit_code"] == 1
    assert daemon.row(left.process)["status"] == "running"
    assert "until test -e go" in daemon.row(left.process)["input"]
    client.call("write_file", path="go", content="")
    ended = end(client, left.process)
    assert (ended.stdout, ended.exit_code) == ([] if "log" in form else ["bye"], 7)


def test_it_ends_with_a_throwaway_workspaces_session(daemon, client):
    id = sleeper(client, "throwaway")
    assert client.close() == 0
    assert wait_for_end(daemon, id)["status"] == "cancelled"
    wait_for(lambda: not processes_named("throwaway"), "the process to end")


@pytest.mark.config(idle_timeout=0.1)
def test_in_a_kept_workspace_it_outlives_its_session_and_the_idle_stop(daemon):
    first = daemon.client(*KEEP)
    id = start(first, "sleep 1; echo alive; read x; echo $x")
    assert first.close() == 0
    wait_for(lambda: daemon.sql("SELECT 1 FROM sessions WHERE ended_at"), "the session to end")
    assert daemon.ctl_json("sessions") == []
    assert "in use" in daemon.ctl("workspace", "delete", "work").stderr

    second = daemon.client(*KEEP)
    assert process(second, id, until="alive").stdout == ["alive"]
    assert end(second, id, input="bye\n").stdout == ["bye"]
    second.close()
    wait_for(lambda: not daemon.inits(), "the idle stop")


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL])
@pytest.mark.parametrize("is_attended", [True, False])
def test_it_never_outlives_the_daemon_and_the_next_session_hears(daemon, how, is_attended):
    first = daemon.client(*KEEP)
    name = f"orphan{how}{is_attended}"
    id = sleeper(first, name)
    if not is_attended:
        first.close()
    daemon.stop(how)
    wait_for(lambda: not processes_named(name), "the process to end")
    daemon.start()
    assert "process" in (first if is_attended else daemon.client(*KEEP)).run("1").text
    assert daemon.row(id)["status"] == "interrupted"


@pytest.mark.parametrize("verb", ["kill", "workspace stop", "stop"])
def test_the_user_can_end_it(daemon, verb):
    client = daemon.client(*KEEP)
    id = sleeper(client, f"ended{len(verb)}")
    client.close()
    argument = {"kill": [id], "workspace stop": ["work"], "stop": []}[verb]
    assert daemon.ctl(*verb.split(), *argument).returncode == 0
    wait_for(lambda: not processes_named(f"ended{len(verb)}"), "the process to end")
    assert wait_for_end(daemon, id)["error"]


def test_a_reload_ends_it_only_if_its_profile_changed(daemon):
    client = daemon.client(*KEEP)
    id = start(client, "sleep 300")
    assert daemon.ctl("reload").returncode == 0
    assert process(client, id).running
    daemon.configure(default_profile(limits={"background": 3}, tools=["*"]))
    assert daemon.ctl("reload").returncode == 0
    assert "reload of the config" in end(client, id).error


def test_a_session_with_other_mounts_does_not_cost_it_its_sandbox(daemon):
    client = daemon.client(*KEEP)
    id = start(client, "sleep 300")
    client.close()
    (daemon.root / "data").mkdir()
    refused = daemon.ctl("exec", *KEEP, "--mount", f"{daemon.root}/data:/data", "--", "true")
    assert "background process" in refused.stderr
    assert daemon.row(id)["status"] == "running"


def test_a_stalled_reader_holds_up_only_itself(daemon):
    flood = "touch began; head -c 50000000 /dev/zero"
    reader = daemon.spawn(
        "sandboxctl", "exec", *KEEP, "--", "sh", "-c", flood, stdout=subprocess.PIPE
    )
    client = daemon.client(*KEEP)
    wait_for(lambda: client.call("run_command", command="test -e began").exit_code == 0, "a flood")
    for _ in range(20):
        assert client.output("print('x' * 20000)") == "x" * 20000
    assert len(reader.stdout.read()) == 50_000_000
    assert reader.wait(PATIENCE) == 0
    reader.stdout.close()

"""`sandboxctl shell`, on a real terminal."""

import contextlib
import hashlib
import os
import select
import signal
import subprocess
import termios

import pytest
from harness import MIB, children, default_profile, needs_root, proc_status, scaled, wait_for
from terminals import PROMPT, Terminal, control_terminal

ALICE = 60001
FULL_SCREEN = r"printf '\033[?1049h\033[?25l\033[?1002;1006h\033[?2026h\033[?2026l'; sleep 300"


@pytest.fixture
def terminal(make_daemon):
    with contextlib.closing(Terminal()) as terminal:
        yield terminal


@pytest.fixture
def shell(daemon, terminal):
    return terminal.start(daemon)


def test_size_keys_job_control_and_exit_status(shell):
    shell.run("stty size", "30 100")
    shell.run("echo $((6 * 7)); read", "42")
    shell.resize(41, 133)
    shell.type("\r")
    shell.run("stty size", "41 133")
    shell.run("sh -c 'echo $((7 * 7)); exec sleep 300'", "49").type("\x1a")
    shell.expect("Stopped").run("kill %1; sh -c 'echo $((8 * 8)); exec sleep 300'", "64")
    shell.type("\x03")
    shell.run("echo status $?", "status 130").run("exit 7", "exit")
    assert shell.wait() == 7
    assert shell.is_restored()


def test_it_is_one_run_with_history_and_without_hidden_input(daemon, terminal):
    (folder := daemon.root / "project").mkdir()
    shell = terminal.start(daemon, "--workspace", folder)
    shell.run("read -s -p $((6 * 7)) word; echo ${#word} letters | tee count", "42")
    shell.type("swordfish\r")
    shell.expect("9 letters").run("exit", "exit")
    assert shell.wait() == 0
    [row] = daemon.sql("SELECT * FROM runs")
    assert (row["tool"], row["status"]) == ("shell", "success")
    assert "9 letters" in row["stdout"] and "swordfish" not in str(row)
    assert daemon.sql("SELECT run_id, path FROM changes") == [
        {"run_id": row["id"], "path": "count"}
    ]


@pytest.mark.limits(timeout=scaled(1), parallel=1)
def test_it_joins_a_session_and_neither_times_out_nor_holds_up_calls(daemon, client, terminal):
    [session] = daemon.ctl_json("sessions")
    shell = terminal.start(daemon, session["id"])
    shell.run(f"sleep {scaled(1.2)}; echo $((6 * 7)) | tee note", "42")
    assert client.call("read_file", path="note").text.count("42")
    client.close()
    assert shell.wait() == 125
    assert shell.is_restored() and b"session ended" in shell.shown


def end_by_signal(daemon, shell):
    shell.process.terminate()
    return 128 + signal.SIGTERM


def end_with_the_daemon(daemon, shell):
    daemon.stop(signal.SIGKILL)
    return 125


def end_with_the_sandbox(daemon, shell):
    [init] = daemon.inits()
    os.kill(init, signal.SIGKILL)
    return 125


@pytest.mark.parametrize("end", [end_by_signal, end_with_the_daemon, end_with_the_sandbox])
def test_terminal_is_restored_however_it_ends(daemon, shell, end):
    shell.run(FULL_SCREEN, "\033[?2026l")
    assert not shell.is_restored()
    assert end(daemon, shell) == shell.wait()
    assert shell.is_restored()
    after = shell.shown.partition(b"\033[?2026l")[2]
    assert all(b"\033[?" + mode in after for mode in (b"1049l", b"25h", b"1002l", b"1006l"))
    assert b"2026" not in after
    if end is end_with_the_daemon:
        daemon.start()  # it removes what the killed one left


def test_terminal_is_restored_while_it_is_suspended(daemon, terminal):
    # The kernel does not stop the leader of a session for SIGTSTP.
    shell = terminal.start(daemon, preexec_fn=os.setpgrp)
    shell.run(FULL_SCREEN, "\033[?2026l")
    shell.process.send_signal(signal.SIGTSTP)
    wait_for(lambda: proc_status(shell.process.pid)["State"][0] == "T", "it to stop")
    assert shell.expect("\033[?1049l").is_restored()
    shell.resize(20, 60)
    shell.process.send_signal(signal.SIGCONT)
    assert not shell.expect("\033[?1049h").is_restored()
    shell.type("\x03")
    shell.run("stty size", "20 60")


def test_it_is_a_job_of_the_users_own_shell(daemon, terminal):
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), terminal.slave)
    env = {**daemon.env, "PS1": "host> "}
    bash = ["bash", "--norc", "-b"]
    terminal.process = subprocess.Popen(bash, env=env, preexec_fn=control_terminal, **streams)
    terminal.expect("host> ").type(f"{daemon.program('sandboxctl')} shell &\r")
    terminal.expect("Stopped").type("fg; echo status $?\r")
    wait_for(lambda: not terminal.settings()[1] & termios.OPOST, "it to take the terminal")
    terminal.type("pwd\r")
    terminal.expect("/workspace\r\n")
    [job] = children(terminal.process.pid)
    os.kill(job, signal.SIGTSTP)
    terminal.expect("host> ").type("kill %1\r")
    wait_for(lambda: not proc_status(job), "bash to see that it has ended")
    terminal.type("exit 0\r")
    assert terminal.wait() == 0


def test_large_paste_waits_for_its_reader_and_arrives_whole(daemon, client, terminal):
    paste = os.urandom(2 * MIB)
    shell = terminal.start(daemon, daemon.ctl_json("sessions")[0]["id"])
    reader = f"until [ -e go ]; do sleep 0.05; done; head -c {len(paste)} | md5sum"
    shell.run(f"stty raw -echo; echo $((6 * 7)); {reader}", "42")
    taken = 0
    while taken < len(paste) and select.select([], [shell.master], [], 0.3)[1]:
        taken += os.write(shell.master, paste[taken : taken + 4096])
    assert taken < MIB / 2
    client.call("write_file", path="go", content="")
    shell.type(paste[taken:])
    shell.expect(hashlib.md5(paste).hexdigest())


def test_ctrl_c_stops_a_flood(shell):
    shell.run("yes $((6 * 7))", "42\r\n42").type("\x03")
    shell.run("echo status $?", "status 130")


@pytest.mark.limits(background=2)
def test_what_it_leaves_running_is_a_background_process(daemon, terminal):
    shell = terminal.start(daemon, "--keep", "work")
    shell.run("sleep 300 &", "[1]").run("exit", "exit")
    assert shell.wait() == 0
    assert [row["workspace"] for row in daemon.ctl_json("ps")] == ["work"]


def test_refusals(daemon, client, terminal):
    done = daemon.ctl("shell")
    assert done.returncode == 2 and "sandboxctl exec" in done.stderr
    assert terminal.start(daemon, "nowhere").wait() == 125
    assert terminal.expect('no kept workspace "nowhere"').is_restored()
    for name in "shell", "forward":
        assert client.request(f"sandboxd/{name}", {"port": 80})["error"]["code"] == -32601
        assert "error" in client.request("tools/call", {"name": name})
    assert daemon.statuses() == []


@needs_root
def test_another_users_shell_is_subject_to_tools_and_policy(unstarted, terminal):
    rule = {"tool": "run_command", "match": "secret", "action": "deny"}
    config = default_profile(users=[ALICE])
    config["profiles"]["files"] = {"users": [ALICE], "warm": 0, "tools": ["read_file"]}
    config["profiles"]["ruled"] = {"users": [ALICE], "warm": 0, "policy": [rule]}
    unstarted.configure(config)
    unstarted.socket.parent.mkdir(mode=0o755)
    daemon = unstarted.start()
    for profile, why in ("files", '"tools"'), ("ruled", "rules for the text of commands"):
        assert (
            terminal.start(daemon, "--profile", profile, user=ALICE, preexec_fn=None).wait() == 125
        )
        terminal.expect(why)
    for arguments, user in ((), ALICE), (("--profile", "files"), None):
        terminal.start(daemon, *arguments, user=user, preexec_fn=None).expect(PROMPT).type("exit\r")
        assert terminal.wait() == 0
    assert daemon.statuses() == ["denied", "denied", "success", "success"]

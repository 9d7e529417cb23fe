"""run_command with a context: a shell that lasts."""

import pytest
from harness import default_profile, descendants, proc_read, proc_status, wait_for

with_background = pytest.mark.profile(limits={"background": 4}, tools=["*"])


def sh(client, command, context="main", **arguments):
    return client.call("run_command", command=command, context=context, **arguments)


def said(client, command, **arguments):
    result = sh(client, command, **arguments)
    assert (result.status, result.stderr) == ("success", []), result
    return "\n".join(result.stdout)


SET_UP = """
mkdir -p 'a b'; cd 'a b'
plain=1; export shared='two
lines'; list=(x 'y z'); unset USER
greet() { echo "hello $1"; }
alias ll='echo long'
shopt -s nullglob; set -o pipefail; umask 077
"""
LOOK = """
pwd; echo "$plain ${list[1]} ${USER-none}"; printenv shared; greet you; ll; echo *.none; umask
false | true || echo pipefail
"""
SEEN = "/workspace/a b\n1 y z none\ntwo\nlines\nhello you\nlong\n\n0077\npipefail"


def test_folder_variables_functions_and_options_stay(client):
    said(client, SET_UP)
    assert said(client, LOOK) == SEEN
    assert said(client, 'echo "$PWD ${plain-unset}"', context="other") == "/workspace unset"
    assert client.call("run_command", command="pwd").stdout == ["/workspace"]


@pytest.mark.parametrize(
    ("command", "status"),
    [
        ("false", 1),
        ("no-such-program", 127),
        ("if then", 2),
        ("echo 'unclosed", 2),
        ("set -e; false; echo not reached", 1),
        ("set -u; echo $undefined", 1),
        ("kill -9 $$", 137),
        ("exec true", 0),
        ("continue", 0),
        ("break", 0),
        ("sleep 100 &", 0),
        ("set -e; sleep 100 & false", 1),
        ("export POSIXLY_CORRECT=1; sleep 100 &", 0),
        ("cd() { exit 9; }; kill -9 $$", 137),
    ],
)
def test_it_survives(client, command, status):
    said(client, SET_UP)
    result = sh(client, command)
    assert (bool(result.exit_code), result.stdout) == (bool(status), []), result
    assert said(client, LOOK) == SEEN


@pytest.mark.parametrize("command", ["sleep 100", "while :; do :; done"])
def test_it_survives_a_timeout_with_what_the_command_had_set(client, command):
    said(client, SET_UP)
    result = sh(client, f"late=yes; {command}; echo not reached", timeout=0.3)
    assert (result.status, result.stdout) == ("timeout", [])
    assert said(client, LOOK) == SEEN
    assert said(client, "echo $late") == "yes"


def test_after_exit_the_next_result_says_that_it_is_new(client):
    said(client, SET_UP)
    assert sh(client, "exit 3").exit_code == 3
    result = sh(client, 'echo "$PWD ${plain-unset}"')
    assert result.stdout == ["/workspace unset"]
    assert result.notices == ["Shell 'main' had exited, so this is a new one."]
    assert sh(client, "(exit 4)").notices == sh(client, "true").notices == []


def test_exit_counts_after_a_trap_of_the_users(client):
    assert sh(client, "x=1; trap 'echo bye' EXIT; exit").stdout == ["bye"]
    assert "had exited" in sh(client, "true").text


def test_a_new_process_goes_back_to_the_same_folder(client):
    sh(client, "cd /tmp; cd /usr; sleep 100 &")
    assert said(client, "cd -") == "/tmp"


def test_no_command_is_skipped(client):
    said(client, "TMOUT=0.01; set -a")
    client.call("run_command", command="sleep .1; pkill bash", timeout=5)
    assert said(client, f"/bin/echo ran # {'x' * 200_000}") == "ran"


@pytest.mark.parametrize("command", ["ulimit -f 0", "printf -v big %2000000s; sleep 100 &"])
def test_state_that_cannot_be_saved_is_not_lost_in_silence(client, command):
    said(client, "cd /tmp; x=1")
    sh(client, command)
    assert "latest state was lost" in sh(client, "echo ran").text
    assert said(client, "echo $PWD $x") == "/tmp 1"


def test_a_command_reads_as_it_would_in_any_shell(client):
    assert sh(client, "true\nnope").stderr[0].endswith("line 2: nope: command not found")
    assert said(client, "echo $?") == "127"
    assert said(client, "cat <<'EOF'\n'$x' \"é\" \\\nEOF") == "'$x' \"é\" \\"
    assert said(client, "cat; test -f /dev/stdin || echo no file") == "no file"
    assert said(client, "cat", stdin="small") == "small"
    assert said(client, "wc -c", stdin="x" * 300_000) == "300000"
    assert said(client, "yes | head -1") == "y"
    said(client, "exec 3>log")
    assert said(client, "echo kept >&3; cat log") == "kept"


def test_cwd_env_and_argv_apply_to_the_shell(client):
    said(client, "mkdir src")
    for _ in range(2):
        assert said(client, "echo $PWD $A", cwd="src", env={"A": "it's"}) == "/workspace/src it's"
    assert client.call("run_command", argv=["printenv", "A"], context="main").stdout == ["it's"]
    assert sh(client, "echo ran", cwd="missing").stdout == []


def test_an_activated_environment_stays(client):
    said(client, "python3 -m venv --without-pip /tmp/env && . /tmp/env/bin/activate")
    assert said(client, "command -v python") == "/tmp/env/bin/python"
    sh(client, "kill -9 $$")
    assert said(client, "command -v python; deactivate; echo ${VIRTUAL_ENV-off}").endswith(
        "/tmp/env/bin/python\noff"
    )


def test_a_command_never_runs_in_another_folder_because_its_own_has_gone(client):
    said(client, "touch precious; mkdir build; cd build; rmdir ../build")
    sh(client, "kill -9 $$")
    result = sh(client, "rm -f ./*")
    assert "Nothing was run, because the folder /workspace/build is gone" in result.text
    assert said(client, "ls") == "precious"


def test_nothing_runs_between_calls(daemon, client):
    result = sh(client, "sleep 100 & echo started")
    assert "killed: sleep 100" in result.notices[0]
    said(client, "true")
    [init] = daemon.inits()
    [shell] = [pid for pid in descendants(init) if proc_read(pid, "comm").strip() != "python3"]
    wait_for(lambda: proc_status(shell)["State"][0] == "T", "the shell to be stopped")


def test_shells_and_python_contexts_of_one_name_are_apart(client):
    client.output("x = 1", context="main")
    for number in range(12):
        said(client, f"x={number}", context=f"shell {number}")
    assert [said(client, "echo $x", context=f"shell {n}") for n in (0, 11)] == ["0", "11"]
    said(client, "x=2")
    assert client.output("print(x)", context="main") == "1"


@with_background
def test_what_it_leaves_running_is_adopted_and_the_shell_goes_on(client):
    said(client, SET_UP)
    left = sh(client, "(sleep 100; echo woke) & pid=$!; echo started")
    assert (left.stdout, left.running) == (["started"], True)
    assert said(client, LOOK) == SEEN
    said(client, 'pkill -P "$pid"')
    ended = client.call("process", id=left.process, wait=20)
    assert (ended.stdout, ended.running) == (["woke"], False)


@with_background
def test_a_background_command_gets_a_copy_of_it(client):
    said(client, SET_UP)
    copy = sh(client, f"{LOOK} cd /; read line; echo $line", background=True, wait=0)
    ended = client.call("process", id=copy.process, input="typed\n", wait=20)
    assert "\n".join(copy.stdout + ended.stdout) == SEEN + "\ntyped"
    assert said(client, "pwd") == "/workspace/a b"


@with_background
@pytest.mark.parametrize(("ending", "status"), [("set -e; false", 1), ("exit 3", 3)])
def test_what_it_leaves_running_is_adopted_when_it_ends(client, ending, status):
    left = sh(client, f"sleep 100 & {ending}")
    assert (left.exit_code, left.running) == (status, True)
    client.call("run_command", command="until pgrep -cx sandboxd | grep -q 2; do :; done")
    client.call("run_command", command="pkill -f python")
    assert client.call("process", id=left.process, signal="TERM", wait=20).exit_code == 143


@with_background
def test_a_terminal_in_it_has_no_pager(client):
    said(client, "export PAGER=less")
    assert sh(client, "echo $PAGER", tty=True, wait=20).stdout == ["cat"]


def test_with_no_bash_it_is_sh(unstarted):
    (unstarted.root / "empty").touch()
    mounts = [f"{unstarted.root}/empty:/usr/bin/bash"]
    unstarted.configure(default_profile(mounts=mounts, limits={"background": 1}))
    client = unstarted.start().client()
    assert said(client, 'cd /tmp; x=1; export y="it\'s"; echo ${BASH-none}') == "none"
    for command in "if then", "set -e; false", "set +e; kill -9 $$":
        assert sh(client, command).exit_code
    assert sh(client, "z=3; sleep 100", timeout=0.3).status == "timeout"
    assert sh(client, "sleep 100 &").running
    assert said(client, 'echo "$PWD $x $(printenv y) $z"') == "/tmp 1 it's 3"
    assert sh(client, "false || exit 4").exit_code == 4
    assert "had exited" in sh(client, "true").text

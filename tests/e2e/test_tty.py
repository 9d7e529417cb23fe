"""run_command with `tty`: a real terminal, read as text."""

import json

import pytest
from harness import wait_for
from test_background import end, process, wait_for_end

pytestmark = pytest.mark.profile(limits={"background": 4}, tools=["*"])

PROGRAM = """\
def double(number):
    result = number * 2
    return result

print("answer", double(21))
"""


def on_terminal(client, command, prompt):
    first = client.call("run_command", command=command, tty=True, wait=0)
    assert first.running, first
    if prompt not in first.text:
        assert process(client, first.process, until=prompt).notices == []
    return first.process


def test_pdb_is_driven_to_a_breakpoint(client):
    client.call("write_file", path="program.py", content=PROGRAM)
    id = on_terminal(client, "python3 -m pdb program.py", "(Pdb) ")
    assert "Breakpoint 1" in process(client, id, input="b 3\n", until="(Pdb) ").text
    assert "-> return result" in process(client, id, input="c\n", until="(Pdb) ").stdout
    assert process(client, id, input="p result\n", until="(Pdb) ").stdout == [
        "p result",
        "42",
        "(Pdb) ",
    ]
    assert end(client, id, input="q\n").data["exitCode"] == 0


def test_a_repl_takes_ctrl_c_and_ctrl_d(client):
    id = on_terminal(client, "python3", ">>>")
    for interrupt in {"input": "\x03"}, {"signal": "INT"}:
        process(client, id, input="import time; print(6 * 7); time.sleep(300)\n", until="42")
        assert "KeyboardInterrupt" in process(client, id, until=">>>", **interrupt).text
    end(client, id, input="\x04")


def test_a_password_is_not_echoed(daemon, client):
    ask = "python3 -c 'import getpass; print(len(getpass.getpass()))'"
    id = on_terminal(client, ask, "Password:")
    last = end(client, id, input="huntex\x7fr2\n")
    assert "".join(last.stdout) == "7"
    wait_for_end(daemon, id)
    assert json.loads(daemon.row(last.run)["input"])["input"] == "[redacted]"
    assert not any(b"hunte" in file.read_bytes() for file in daemon.state.glob("audit.db*"))


def test_only_what_is_typed_at_a_password_prompt_stays_off_the_record(daemon, client):
    def recorded(keys, until):
        result = process(client, id, input=keys, until=until)
        assert result.notices == []
        return json.loads(daemon.row(result.run)["input"])["input"]

    id = on_terminal(client, "PS1='$((6 * 7))>' bash --norc", "42>")
    # Echo goes off after the prompt, and no output follows.
    ask = "echo $((7 * 7)); stty -echo; : >asks; read word; stty echo; echo ${#word} letters\n"
    assert recorded(ask, "49") == ask
    wait_for(lambda: "asks" in client.call("list_files").text, "echo to go off")
    wait_for(lambda: recorded("\x15", None) == "[redacted]", "that to be noticed")
    assert recorded("hunter2\n", "7 letters\n42>") == "[redacted]"
    assert recorded("exit\n", "exit") == "exit\n"


def test_ctrl_c_reaches_the_foreground_job_alone(client):
    id = on_terminal(client, "PS1='$((6 * 7))>' bash --norc", "42>")
    process(client, id, input="sleep 300 & sh -c 'echo $((7 * 7)); exec sleep 300'\n", until="49\n")
    assert process(client, id, input="unfinished\x03", until="42>").notices == []
    seen = process(client, id, input="echo $?; jobs\n", until="sleep 300 &")
    assert "130" in seen.stdout and "Running" in seen.text


def test_the_text_has_no_control_characters(client):
    draw = (
        r"printf '\033]0;title\a\033[31mred\033[0m\a\n10%%\r100%%\n'; tty; stty size; echo err >&2"
    )
    result = client.call("run_command", command=draw, tty=True, wait=30)
    assert result.stdout == ["red", "100%", "/dev/pts/0", "50 200", "err"]


def test_all_output_arrives_before_the_end(client):
    result = client.call("run_command", command="seq 5000", tty=True, wait=30)
    assert result.stdout == [str(number) for number in range(1, 5001)]


@pytest.mark.limits(background=0)
def test_without_background_it_lasts_for_the_call(client):
    result = client.call("run_command", command="test -t 0 && tr a b", tty=True, stdin="aa\n")
    assert (result.status, result.stdout, result.process) == ("success", ["aa", "bb"], None)
    assert "was not found" in client.call("run_command", argv=["nope"], tty=True).text
    repl = client.call("run_command", command="python3 -q; read x", tty=True, stdin="6 * 7\n")
    assert ("42" in repl.stdout, repl.exit_code) == (True, 1)

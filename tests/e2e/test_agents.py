"""What reaches the model through the real coding agents. See tests/rigs/clients."""

import base64
import json
import re

import pytest
from agents import INSTALLED, ClaudeCode, Codex, Gemini
from harness import BUILD, wait_for

PLOT = "import matplotlib.pyplot as plt\nplt.plot([1, 2])\nprint('plotted')\nplt.show()"
ASK = [{"tool": "run_command", "action": "ask"}]

pytestmark = pytest.mark.skipif(not INSTALLED, reason="rig: needs ./bootstrap test --clients")


@pytest.fixture(params=[ClaudeCode, Codex, Gemini], ids=lambda agent: agent.name)
def agent(request, daemon):
    return request.param(daemon)


def test_a_success_is_plain_text(agent):
    seen = agent.call("run_python", code="""print('say "hi"'); print(6 * 7)""")
    assert 'say "hi"\n42' in seen.text and "stdout" not in seen.text
    assert not seen.is_error


def test_an_exception_has_its_output_and_traceback(agent):
    seen = agent.call("run_python", code="print('before')\n1 / 0")
    # Gemini CLI gives its model a failure as JSON.
    text = seen.text.replace("\\n", "\n") if agent.name == "gemini" else seen.text
    assert re.search(r"before\n.*Traceback.*\nZeroDivisionError", text, re.DOTALL)


def test_a_failed_command_has_its_exit_code_and_is_no_error(agent):
    seen = agent.call("run_command", command="echo one; echo two >&2; exit 37")
    assert re.search(r"one\n.*two\n.*37", seen.text, re.DOTALL)
    assert not seen.is_error


def test_an_image_arrives_with_its_text(agent):
    seen = agent.call("run_python", code=PLOT)
    [(kind, data)] = (image.split(",") for image in seen.images)
    assert kind == "data:image/png;base64" and base64.b64decode(data).startswith(b"\x89PNG")
    assert "plotted" in seen.text and data[:40] not in seen.text


@pytest.mark.profile(policy=ASK)
@pytest.mark.config(approval_timeout=1)
def test_a_call_that_needs_approval_runs_only_once_it_has_it(agent, daemon):
    seen = agent.call("run_command", command="echo $((6 * 7))th")
    assert "42th" not in seen.text and daemon.statuses() == ["denied"]
    advice = re.search(r"sandboxctl (approvals approve \d+)", seen.text)
    assert advice, seen
    assert daemon.ctl(*advice[1].split()).returncode == 0
    assert "42th" in agent.call("run_command", command="echo $((6 * 7))th").text


@pytest.mark.profile(policy=ASK)
@pytest.mark.parametrize(("decision", "status"), [("yes", "success"), ("no", "denied")])
def test_claude_code_passes_on_its_users_decision(daemon, decision, status):
    agent = ClaudeCode(daemon)
    agent.answer_questions({"decision": decision})
    seen = agent.call("run_command", command="echo $((6 * 7))th")
    assert daemon.statuses() == [status]
    assert ("42th" in seen.text, seen.is_error) == (decision == "yes", decision == "no")


@pytest.mark.profile(policy=ASK)
@pytest.mark.parametrize(("decision", "status"), [("yes", "success"), ("no", "denied")])
@pytest.mark.parametrize("kind", [ClaudeCode, Codex], ids=lambda agent: agent.name)
def test_a_person_at_the_terminal_decides(daemon, kind, decision, status):
    agent = kind(daemon)
    command = f"echo $((6 * 7))th # {'and so on ' * 20}to the end"
    with agent.on_a_terminal((agent.server_tool("run_command"), {"command": command})) as screen:
        screen.see("Allow this call of run_command, once?").see('{"command":"echo $((6 * 7))th')
        advice = re.search(r"`sandboxctl (audit show \d+)`", screen.text())
        assert command in daemon.ctl(*advice[1].split()).stdout and not agent.seen
        agent.choose(screen, decision)
        screen.see("Done.")
    assert [run["status"] for run in commands_run(daemon)] == [status]
    assert ("42th" in agent.seen["call_0"].text) == (decision == "yes")


def commands_run(daemon):
    """Claude Code also lists the server's resources, which is a run too."""
    return daemon.sql("SELECT * FROM runs WHERE tool = 'run_command' ORDER BY id")


def with_hook(kind, daemon):
    agent = kind(daemon, "--profile", "dev", "--project", "--shell", "--yes")
    if kind is Codex:
        agent.trust_hooks()
    elif kind is ClaudeCode:
        agent.allowed = "Bash"
    return agent


@pytest.fixture(params=[ClaudeCode, Codex, Gemini], ids=lambda agent: agent.name)
def hooked(request, daemon):
    return with_hook(request.param, daemon)


def test_its_own_shell_is_confined_recorded_and_undone(hooked, daemon):
    notes, decoy = hooked.folder / "notes.txt", daemon.home / "decoy"
    notes.write_text("keep me\n")
    decoy.write_text("a secret\n")
    commands = ["rm notes.txt", f"cat {decoy}"]
    _, read = hooked.shell(*commands)
    assert not notes.exists()
    assert "No such file" in read.text and "a secret" not in read.text
    runs = commands_run(daemon)
    assert [(run["input"], run["status"]) for run in runs] == [
        (commands[0], "success"),
        (commands[1], "error"),
    ]
    assert daemon.ctl("undo", runs[0]["id"]).returncode == 0
    assert notes.read_text() == "keep me\n"


def test_a_shell_command_arrives_as_it_was(hooked, daemon):
    command = (
        "cat <<'END' | tee out\nit's \"$HOME\" `id` \\ \\\\ ! é\n\n# x\nEND\necho '' $((6 * 7))th"
    )
    [seen] = hooked.shell(command)
    assert [run["input"] for run in commands_run(daemon)] == [command], seen
    assert 'it\'s "$HOME" `id` \\ \\\\ ! é\n\n# x\n 42th' in seen.text


def test_nothing_runs_when_the_hooks_program_is_gone(hooked, daemon):
    for path in *daemon.home.glob(".*/settings.json"), *daemon.home.rglob("hooks.json"):
        path.write_text(path.read_text().replace(str(BUILD), str(daemon.root / "gone")))
    if hooked.name == "codex":
        hooked.trust_hooks()
    [seen] = hooked.shell("touch made")
    assert "sandbox hook stopped" in seen.text and not (hooked.folder / "made").exists()


def test_doctor_reads_the_trust_that_codex_asks_for(daemon):
    with_hook(Codex, daemon)
    checks = json.loads(daemon.ctl("doctor", "--json").stdout)
    assert [check["status"] for check in checks if check["check"] == "shell"] == ["ok"]


def test_claude_code_keeps_a_cd(daemon):
    agent = with_hook(ClaudeCode, daemon)
    seen = agent.shell("mkdir 'a b' && cd 'a b'", "pwd")
    assert seen[1].text.strip() == str(agent.folder / "a b"), seen
    assert len(commands_run(daemon)) == 2


def test_claude_code_still_asks_and_its_deny_rules_hold(daemon):
    agent = with_hook(ClaudeCode, daemon)
    (agent.folder / ".claude").mkdir()
    rules = {"permissions": {"deny": ["Bash(touch:*)"], "ask": ["Bash(mkdir *)"]}}
    (agent.folder / ".claude/settings.json").write_text(json.dumps(rules))
    assert all(seen.is_error for seen in agent.shell("true && touch made", "mkdir made"))
    agent.allowed = "mcp__sandbox"
    assert agent.shell("echo > made")[0].is_error
    assert not commands_run(daemon)


def test_claude_codes_background_command_is_a_background_process(daemon):
    agent = with_hook(ClaudeCode, daemon)
    tool, key = agent.shell_tool
    _, seen = agent.play(
        (tool, {key: "touch started; sleep 600", "run_in_background": True}),
        (tool, {key: "until [ -e started ]; do sleep 0.05; done; pkill sleep; echo seen"}),
    )
    assert "seen" in seen.text
    wait_for(lambda: "running" not in daemon.statuses(), "the command to end")
    assert daemon.sql("SELECT id FROM runs WHERE arguments LIKE '%\"background\":true%'")


def test_codex_polls_a_command_that_goes_on(daemon):
    agent = with_hook(Codex, daemon)
    tool, key = agent.shell_tool
    command = 'until [ -e go ]; do sleep 0.05; done; echo "ended in ${PWD##*/}"'
    (agent.folder / "sub").mkdir()

    def poll(seen):
        (agent.folder / "sub/go").touch()
        session = re.search(r"session ID (\d+)", seen["call_0"].text)[1]
        return {"session_id": int(session), "chars": "", "yield_time_ms": 20000}

    _, seen = agent.play(
        (tool, {key: command, "tty": True, "workdir": "sub", "yield_time_ms": 250}),
        ({"name": "write_stdin"}, poll),
    )
    assert "ended in sub" in seen.text and len(commands_run(daemon)) == 1


def test_gemini_asks_and_uses_the_sandbox_in_a_folder_that_is_not_trusted(daemon):
    agent = with_hook(Gemini, daemon)
    agent.set_trust("DO_NOT_TRUST")
    tool, key = agent.shell_tool
    with agent.on_a_terminal((tool, {key: "echo $((6 * 7))th"})) as screen:
        screen.see("untrusted").see("Allow once")
        assert not commands_run(daemon)
        screen.press("Enter").see("Done.")
    assert [run["input"] for run in commands_run(daemon)] == ["echo $((6 * 7))th"]
    assert "42th" in agent.seen["call_0"].text


def test_geminis_rules_hold(daemon):
    agent = with_hook(Gemini, daemon)
    rule = '[[rule]]\ntoolName = "run_shell_command"\n{}\ndecision = "{}"\npriority = {}\n'
    agent.unattended = ()  # so that only the rules approve
    (agent.home / "policies").mkdir()
    (agent.home / "policies/mine.toml").write_text(
        rule.format('commandPrefix = "touch"', "deny", 2)
        + rule.format('commandRegex = "mkdir m"', "ask_user", 2)
        + rule.format("", "allow", 1)
    )
    seen = agent.shell("true && touch 'it'\\''s'", "mkdir made", "mkdir other")
    assert [each.is_error for each in seen] == [True, True, False], seen
    assert [run["input"] for run in commands_run(daemon)] == ["mkdir other"]


def test_gemini_runs_a_command_in_its_folder_and_in_the_background(daemon):
    agent = with_hook(Gemini, daemon)
    (agent.folder / "sub").mkdir()
    tool, key = agent.shell_tool
    waiting = "until [ -e ../started ]; do sleep 0.05; done; pwd; exit 37"
    _, seen = agent.play(
        (tool, {key: "touch started; sleep 600", "is_background": True}),
        (tool, {key: waiting, "dir_path": "sub"}),
    )
    assert f"{agent.folder}/sub" in seen.text and "Exit Code: 37" in seen.text
    wait_for(lambda: "running" not in daemon.statuses(), "the command to end")
    assert daemon.sql("SELECT id FROM runs WHERE arguments LIKE '%\"background\":true%'")

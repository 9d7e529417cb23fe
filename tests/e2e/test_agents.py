"""What reaches the model through the real Claude Code and Codex. See tests/rigs/clients."""

import base64
import re

import pytest
from agents import INSTALLED, ClaudeCode, Codex

PLOT = "import matplotlib.pyplot as plt\nplt.plot([1, 2])\nprint('plotted')\nplt.show()"
ASK = [{"tool": "run_command", "action": "ask"}]

pytestmark = pytest.mark.skipif(not INSTALLED, reason="rig: needs ./bootstrap test --clients")


@pytest.fixture(params=[ClaudeCode, Codex], ids=lambda agent: agent.name)
def agent(request, daemon):
    return request.param(daemon)


def test_a_success_is_plain_text(agent):
    seen = agent.call("run_python", code="""print('say "hi"'); print(6 * 7)""")
    assert 'say "hi"\n42' in seen.text and "stdout" not in seen.text
    assert not seen.is_error


def test_an_exception_has_its_output_and_traceback(agent):
    seen = agent.call("run_python", code="print('before')\n1 / 0")
    assert re.search(r"before\n.*Traceback.*\nZeroDivisionError", seen.text, re.DOTALL)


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

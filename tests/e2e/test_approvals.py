"""Asking a person, through the client or through sandboxctl."""

import signal

import pytest
from harness import (
    CLIENT_INFO,
    LEGACY,
    META,
    MODERN,
    Result,
    default_profile,
    needs_root,
    scaled,
    wait_for,
)
from official import drive
from upstreams import scripted

ASK = [{"tool": "run_command", "action": "ask"}]
COUNT = {"name": "run_command", "arguments": {"command": "echo ran >> log; wc -l < log"}}
CAN_ASK = {"_meta": {META + "clientCapabilities": {"elicitation": {"form": {}}}}}
YES = {"action": "accept", "content": {"decision": "yes"}}
NO = {"action": "accept", "content": {"decision": "no"}}
DECLINE = {"action": "decline"}
CANCEL = {"action": "cancel"}
UNSEEN = {"action": "accept", "content": {}}

pytestmark = pytest.mark.profile(policy=ASK)


def waiting(daemon, **options):
    def look():
        return [r for r in daemon.ctl_json("approvals", **options) if r["state"] == "waiting"]

    [row] = wait_for(look, "a call to wait for approval")
    return row


def last_decision(daemon):
    return daemon.sql("SELECT detail FROM decisions")[-1]["detail"]


def eliciting(daemon):
    client = daemon.client(handshake=False)
    hello = {"protocolVersion": LEGACY, "clientInfo": CLIENT_INFO}
    client.request("initialize", {**hello, "capabilities": {"elicitation": {}}})
    return client


def question(client):
    return client.take(lambda message: message.get("method") == "elicitation/create")


def retry(asked, answer, call=COUNT):
    [key] = asked["inputRequests"]
    answers = {key: answer}
    return {**call, **CAN_ASK, "requestState": asked["requestState"], "inputResponses": answers}


@pytest.mark.parametrize(("verb", "status"), [("approve", "success"), ("deny", "denied")])
def test_sandboxctl_decides(daemon, client, verb, status):
    call = client.send("tools/call", COUNT)
    row = waiting(daemon)
    assert "echo ran" in row["arguments"] and "policy rule 1" in row["rule"]
    assert client.call("list_files").stdout == []
    assert daemon.ctl("approvals", verb, row["id"]).returncode == 0
    assert client.result(call).status == status
    assert "by uid" in last_decision(daemon)
    assert daemon.ctl("approvals", verb, row["id"]).returncode == 1


@pytest.mark.config(approval_timeout=0.1)
def test_a_late_yes_covers_one_retry_with_the_same_arguments(daemon, client):
    denied = client.call("run_command", command="echo hi", cwd="/tmp")
    assert denied.status == "denied" and f"sandboxctl approvals approve {denied.run}" in denied.text
    assert "one retry" in daemon.ctl("approvals", "approve", denied.run).stdout
    assert client.call("run_command", command="echo hi", cwd="/").status == "denied"
    assert daemon.client().call("run_command", cwd="/tmp", command="echo hi").text == "hi\n"
    assert client.call("run_command", command="echo hi", cwd="/tmp").status == "denied"


def test_a_long_argument_hides_no_other_and_a_stricter_policy_wins(daemon, client):
    arguments = {"command": "echo " + "x" * 20000, "cwd": "/the/place"}
    call = client.send("tools/call", {"name": "run_command", "arguments": arguments})
    assert "/the/place" in waiting(daemon)["arguments"]
    daemon.configure(default_profile(policy=[{"action": "deny"}]))
    daemon.ctl("reload")
    daemon.ctl("approvals", "approve", 1)
    assert client.result(call).status == "denied"


def test_cancelling_or_stopping_ends_the_wait(daemon, client):
    client.cancel(client.send("tools/call", COUNT))
    call = client.send("tools/call", COUNT)
    wait_for(lambda: daemon.statuses() == ["cancelled", "running"], "the second call to wait")
    assert waiting(daemon)["id"] == 2
    assert daemon.stop(signal.SIGTERM) == 0
    assert client.result(call).status == "error"


@pytest.mark.parametrize(
    ("answer", "status"), [(YES, "success"), (NO, "denied"), (DECLINE, "denied")]
)
def test_elicitation_after_a_handshake(daemon, answer, status):
    client = eliciting(daemon)
    call = client.send("tools/call", COUNT)
    asked = question(client)
    assert "echo ran" in asked["params"]["message"]
    client.write({"jsonrpc": "2.0", "id": asked["id"], "result": answer})
    assert client.result(call).status == status
    assert "client e2e" in last_decision(daemon)


def answer_form(client, revision, answer):
    """Sends a call and answers its question. Returns the form and the id of the open request."""
    if revision == MODERN:
        asked = client.request("tools/call", {**COUNT, **CAN_ASK})["result"]
        [request] = asked["inputRequests"].values()
        return request["params"], client.send("tools/call", retry(asked, answer))
    call = client.send("tools/call", COUNT)
    request = question(client)
    client.write({"jsonrpc": "2.0", "id": request["id"], "result": answer})
    return request["params"], call


@pytest.mark.parametrize("revision", [LEGACY, MODERN])
def test_what_is_neither_yes_nor_no_is_left_to_sandboxctl(daemon, revision):
    client = daemon.client(revision=MODERN) if revision == MODERN else eliciting(daemon)
    odd = [{**YES, "content": {"decision": value}} for value in (True, "", "yes\0", ["yes"])]
    answers = [CANCEL, {**YES, **CANCEL}, UNSEEN, {"action": "accept"}, {}, *odd]
    for count, answer in enumerate(answers, 1):
        form, call = answer_form(client, revision, answer)
        wait_for(lambda: "waits for sandboxctl" in last_decision(daemon), "the fallback")
        daemon.ctl("approvals", "approve", waiting(daemon)["id"])
        assert client.result(call).text == f"{count}\n"
    assert not daemon.sql("SELECT 1 FROM decisions WHERE detail LIKE '%the user of the client%'")
    [name] = form["requestedSchema"]["required"]
    field = form["requestedSchema"]["properties"][name]
    assert "default" not in field and field["enum"] == ["no", "yes"]


@pytest.mark.parametrize("mode", ["legacy", MODERN])
@pytest.mark.parametrize("language", ["python", "typescript"])
@pytest.mark.config(approval_timeout=0.1)
def test_only_a_yes_from_an_official_client_approves(unstarted, language, mode):
    answers = [UNSEEN, CANCEL, NO, DECLINE, YES]
    results = drive(unstarted, language, mode, [COUNT] * 5, answers=answers)["results"]
    assert [result.status for result in results] == ["denied"] * 4 + ["success"]
    assert all("sandboxctl approvals approve" in result.text for result in results[:2])
    assert all("Denied by the user" in result.text for result in results[2:4])
    assert results[4].text == "1\n"


def test_a_client_cannot_answer_what_it_was_not_asked(daemon, client):
    call = client.send("tools/call", COUNT)
    id = waiting(daemon)["id"]
    client.write({"jsonrpc": "2.0", "id": f"approval-{id}", "result": YES})
    assert "error" in client.request("decide", {"id": id, "approved": True})
    daemon.ctl("approvals", "deny", id)
    assert client.result(call).status == "denied"


def test_a_question_answered_elsewhere_is_withdrawn(daemon):
    client = eliciting(daemon)
    call = client.send("tools/call", COUNT)
    asked = question(client)
    daemon.ctl("approvals", "approve", waiting(daemon)["id"])
    withdrawn = client.take(lambda message: message.get("method") == "notifications/cancelled")
    assert withdrawn["params"]["requestId"] == asked["id"]
    assert client.result(call).text == "1\n"


def test_the_stateless_revision_resumes_under_a_single_use_state(daemon):
    client, stranger = daemon.client(revision=MODERN), daemon.client(revision=MODERN)
    asked = client.request("tools/call", {**COUNT, **CAN_ASK})["result"]
    assert asked["resultType"] == "input_required"
    other = {**COUNT, "arguments": {"command": "echo other"}}
    assert client.request("tools/call", retry(asked, YES, other))["error"]["code"] == -32602
    assert stranger.request("tools/call", retry(asked, YES))["error"]["code"] == -32602

    assert Result(client.request("tools/call", retry(asked, YES))["result"]).text == "1\n"
    assert client.request("tools/call", retry(asked, YES))["error"]["code"] == -32602
    assert daemon.statuses() == ["success"]

    asked = client.request("tools/call", {**COUNT, **CAN_ASK})["result"]
    assert Result(client.request("tools/call", retry(asked, DECLINE))["result"]).status == "denied"


def test_a_result_that_comes_while_suspended_is_kept(daemon):
    client = daemon.client(revision=MODERN)
    asked = client.request("tools/call", {**COUNT, **CAN_ASK})["result"]
    daemon.ctl("approvals", "approve", waiting(daemon)["id"])
    wait_for(lambda: daemon.statuses() == ["success"], "the approved call to run")
    assert Result(client.request("tools/call", retry(asked, YES))["result"]).text == "1\n"


def test_waiting_is_off_the_clock(daemon, client):
    arguments = {"command": "true", "timeout": scaled(0.9)}
    call = client.send("tools/call", {"name": "run_command", "arguments": arguments})
    wait_for(lambda: waiting(daemon)["seconds"] >= scaled(1), "its timeout to pass")
    daemon.ctl("approvals", "approve", 1)
    assert client.result(call).status == "success"


@pytest.mark.parametrize("mode", ["legacy", MODERN])
@pytest.mark.config(mcpServers={"s": scripted()})
def test_the_official_client_is_asked_and_a_run_is_resumed_not_repeated(unstarted, mode):
    code = """import asyncio
print('once', file=open('log', 'a'))
answers = await asyncio.gather(mcp_s.wipe(), mcp_s.wipe(), return_exceptions=True)
print(open('log').read().split(), sorted('denied' in str(a).lower() for a in answers))"""
    calls = [{"name": "run_python", "arguments": {"code": code, "servers": ["s"]}}, COUNT]
    report = drive(unstarted, "typescript", mode, calls, answers=[YES, DECLINE, YES])
    assert [result.text for result in report["results"]] == ["['once'] [False, True]\n", "2\n"]


@pytest.mark.config(mcpServers={"s": scripted()})
def test_a_runs_clock_stands_while_its_inner_call_waits(daemon, client):
    client.output("await mcp_s.echo()", servers=["s"])
    call = client.start("(await mcp_s.wipe()).text", servers=["s"], timeout=scaled(1.9))
    wait_for(lambda: waiting(daemon)["seconds"] >= scaled(2), "the run's timeout to pass")
    daemon.ctl("approvals", "approve", waiting(daemon)["id"])
    assert client.result(call).text == "'wiped'\n"


@needs_root
def test_users_decide_only_their_own(unstarted):
    unstarted.configure(default_profile(policy=ASK, users=["*"]))
    daemon = unstarted.start()
    client = daemon.client(user=61001)
    call = client.send("tools/call", COUNT)
    id = waiting(daemon, user=61001)["id"]
    assert daemon.ctl_json("approvals", user=61002) == []
    assert daemon.ctl("approvals", "approve", id, user=61002).returncode == 1
    assert daemon.ctl("approvals", "approve", id, user=61001).returncode == 0
    assert client.result(call).status == "success"


def test_a_long_question_says_at_once_where_all_of_it_is(daemon):
    client = eliciting(daemon)
    command = "true" + " word" * 20
    client.send("tools/call", {"name": "run_command", "arguments": {"command": command}})
    first_line = question(client)["params"]["message"].splitlines()[0]
    assert first_line.endswith(" In full: `sandboxctl audit show 1`")
    assert command in daemon.ctl("audit", "show", 1).stdout

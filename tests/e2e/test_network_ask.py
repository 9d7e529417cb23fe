"""network.ask and `sandboxctl network`. Every name leads to the test's own server, or nowhere."""

import os

import own_names
import pytest
import sites
from harness import MODERN, Result, default_profile, wait_for
from test_approvals import CAN_ASK, eliciting, question, retry, waiting

GET = """
import urllib.request, urllib.error
def get(url):
    try:
        return urllib.request.urlopen(url).read().decode()
    except urllib.error.URLError as error:
        return str(error)
"""


@pytest.fixture
def site():
    with sites.serving(lambda request: request.answer(b"hello")) as server:
        server.host = f"a.example.test:{server.server_port}"
        server.fetch = f"{GET}print(get('http://{server.host}/'))"
        yield server


@pytest.fixture
def asking(unstarted, site):
    """Starts the daemon. The server's address is listed, as it is not public; its name is not."""

    def start(config=(), **keys):
        keys = {"network": {"ask": True, "allow": [site.place]}, "warm": 0, **keys}
        unstarted.configure({**default_profile(**keys), **dict(config)})
        return unstarted.start(preexec_fn=own_names.resolver(unstarted.root, "a.example.test"))

    return start


def answer(client, choice):
    asked = question(client)
    result = {"action": "accept", "content": {"decision": choice}}
    client.write({"jsonrpc": "2.0", "id": asked["id"], "result": result})
    return asked["params"]


def outcomes(daemon):
    return [row["outcome"] for row in daemon.sql("SELECT outcome FROM connections ORDER BY rowid")]


def granted(daemon):
    rows = daemon.ctl_json("network")
    return [(row["host"], row.get("workspace")) for row in rows if row["source"] == "user"]


def test_each_answer_lasts_as_long_as_it_says(asking, site):
    daemon = asking()
    client = eliciting(daemon)
    twice = f"{site.fetch}; print(get('http://{site.host}/'))"
    call = client.start(twice)
    form = answer(client, "no")
    assert site.host in form["message"]
    choices = form["requestedSchema"]["properties"]["decision"]["enum"]
    assert choices == ["no", "once", "for this workspace"]
    refused = client.result(call)
    assert ["the user said no" in line for line in refused.stdout] == [True, True]
    assert (refused.breaches, site.seen) == (["network"], [])
    for choice in "once", "for this workspace":
        call = client.start(twice)
        answer(client, choice)
        assert client.result(call).stdout == ["hello"] * 2
    assert client.output(site.fetch) == "hello"
    assert outcomes(daemon) == ["denied"] * 2 + ["connected"] * 5
    row = daemon.sql("SELECT * FROM connections ORDER BY rowid")[-1]
    assert (f"{row['host']}:{row['port']}", row["address"]) == (site.host, "127.0.0.1")
    assert row["sent"] > 0 and row["received"] > len("hello")

    other = eliciting(daemon)
    call = other.start(site.fetch)
    answer(other, "no")
    assert "said no" in other.result(call).stdout[0]
    assert daemon.ctl("network", "forget", site.host).returncode == 0
    assert granted(daemon) == []


def test_many_connections_and_calls_make_one_question(asking, site):
    daemon = asking()
    client = daemon.client()
    code = f"""{GET}
import socket, os
proxy = "127.0.0.1", int(os.environ["http_proxy"].rpartition(":")[2])
streams = [socket.create_connection(proxy) for _ in range(5)]
for stream in streams:
    stream.sendall(b"CONNECT {site.host} HTTP/1.1\\r\\n\\r\\n")
get("http://{site.place}/")
print(*[stream.recv(99).split()[1].decode() for stream in streams])
"""
    calls = [client.start(code), client.start(code)]
    wait_for(lambda: len(site.seen) == 2, "both calls to have connected")
    row = waiting(daemon)
    assert (row["tool"], row["arguments"]) == ("network", site.host)
    assert daemon.ctl("approvals", "approve", row["id"]).returncode == 0
    assert [client.result(call).stdout for call in calls] == [["200 200 200 200 200"]] * 2


def test_question_outlasts_the_call_that_first_asked(asking, site):
    daemon = asking()
    client = daemon.client()
    first = client.start(site.fetch)
    asked = waiting(daemon)["id"]
    second = client.start(site.fetch)
    client.cancel(first)
    wait_for(lambda: waiting(daemon)["id"] != asked, "the second call to ask")
    assert daemon.ctl("network", "allow", site.host).returncode == 0
    assert client.result(second).stdout == ["hello"]
    assert daemon.ctl_json("approvals") == []


def test_stateless_client_is_asked(asking, site):
    client = asking().client(revision=MODERN, handshake=False)
    call = {"name": "run_python", "arguments": {"code": site.fetch}}
    asked = client.request("tools/call", {**call, **CAN_ASK})["result"]
    once = {"action": "accept", "content": {"decision": "once"}}
    assert Result(client.request("tools/call", retry(asked, once, call))["result"]).stdout == [
        "hello"
    ]


def test_stateless_answer_counts_although_the_program_gave_up(asking, site):
    daemon = asking()
    client = daemon.client(revision=MODERN, handshake=False)
    call = {"name": "run_command", "arguments": {"command": f"curl -m 0.3 http://{site.host}/"}}
    asked = client.request("tools/call", {**call, **CAN_ASK})["result"]
    wait_for(lambda: daemon.statuses() == ["error"], "curl to give up")
    always = {"action": "accept", "content": {"decision": "for this workspace"}}
    assert (
        Result(client.request("tools/call", retry(asked, always, call))["result"]).status == "error"
    )
    assert [host for host, _ in granted(daemon)] == [site.host]


def test_answer_counts_although_the_program_gave_up(asking, site):
    daemon = asking()
    client = daemon.client()
    result = client.call("run_command", command=f"curl -m 0.3 http://{site.host}/")
    assert "before the user had answered" in repr(result.raw)
    [row] = daemon.ctl_json("approvals")
    assert daemon.ctl("approvals", "approve", row["id"], "--always").returncode == 0
    assert client.output(site.fetch) == "hello"
    assert outcomes(daemon) == ["abandoned", "connected"]


def test_waiting_is_not_the_runs_time_and_a_late_answer_counts(asking, site):
    daemon = asking({"approval_timeout": 1.2})
    client = daemon.client()
    result = client.run(f"{site.fetch}; print(get('http://b.example.test/'))", timeout=1)
    assert result.status == "success"
    assert (
        "did not answer in time" in result.stdout[0] and "ask the user no more" in result.stdout[1]
    )
    [row] = daemon.ctl_json("approvals")
    assert daemon.ctl("approvals", "approve", row["id"]).returncode == 0
    assert client.output(site.fetch) == "hello"
    assert outcomes(daemon) == ["unanswered", "refused", "connected"]


def test_name_is_looked_up_only_after_a_yes_and_must_be_public(asking, site):
    daemon = asking(network={"ask": True})
    client = eliciting(daemon)
    tool = client.request("tools/list")["result"]["tools"][0]
    assert "the user is asked" in tool["description"] and tool["annotations"]["openWorldHint"]
    # Only a lookup after the question can find this name.
    call = client.start(site.fetch.replace("a.example", "late.example"))
    waiting(daemon)
    with open(daemon.root / "hosts", "a") as hosts:
        hosts.write("127.0.0.1 late.example.test\n")
    answer(client, "once")
    assert "which is not a public address" in client.result(call).stdout[0]
    assert site.seen == []

    result = client.run(f"{GET}print(get('http://intranet/')); print(get('http://a.internal/'))")
    assert ["not in the profile's network.allow" in line for line in result.stdout] == [True] * 2
    assert daemon.ctl_json("approvals") == []


@pytest.mark.parametrize("flag", ["--workspace", "--keep"])
def test_answer_for_a_workspace_outlasts_the_daemon(asking, site, tmp_path, flag):
    name = os.path.realpath(tmp_path) if flag == "--workspace" else "work"
    daemon = asking()
    client = daemon.client(flag, name)
    call = client.start(site.fetch)
    assert daemon.ctl("approvals", "approve", waiting(daemon)["id"], "--always").returncode == 0
    assert client.result(call).stdout == ["hello"]
    client.close()
    daemon.stop()

    daemon = asking({"approval_timeout": 0.01})
    assert granted(daemon) == [(site.host, name)]
    client = daemon.client(flag, name)
    assert client.output(site.fetch) == "hello"
    assert "did not answer" in daemon.client().run(site.fetch).stdout[0]
    assert daemon.ctl("network", "forget", site.host, flag, name).returncode == 0
    assert "did not answer" in client.run(site.fetch).stdout[0]
    assert daemon.ctl("network", "allow", site.host, flag, name).returncode == 0
    assert client.output(site.fetch) == "hello"


def test_forgetting_closes_open_connections(asking, site):
    daemon = asking()
    assert daemon.ctl("network", "allow", site.host.upper()).returncode == 0
    client = daemon.client()
    call = client.start(f"""
import http.client, os
held = http.client.HTTPConnection(os.environ["http_proxy"].removeprefix("http://"))
held.set_tunnel("{site.host}")
held.request("GET", "/")
held.getresponse().read()
held.sock.recv(1)
""")
    wait_for(lambda: site.seen, "the request")
    assert daemon.ctl("network", "forget", site.host).returncode == 0
    assert "ConnectionResetError" in repr(client.result(call).raw)
    assert outcomes(daemon) == ["cut"]


def test_flood_is_bounded_and_pruned_with_its_run(asking):
    daemon = asking(limits={"connections": 3})
    daemon.client().run(f"{GET}[get('http://intranet/') for _ in range(30)]")
    assert outcomes(daemon) == ["refused"] * 4
    pruned = daemon.ctl("audit", "prune", "--older-than", "0.001s")
    assert pruned.returncode == 0, pruned.stderr
    assert outcomes(daemon) == []


def test_mistakes_are_named_and_lose_nothing(asking, site):
    daemon = asking({"profiles": {"default": {"warm": 0}, "open": {"network": {"ask": True}}}})
    for words, told in [
        (["allow", "https://a.example.test/"], "give a host alone"),
        (["allow", "a.example.test", "--profile", "default"], "set its network.ask"),
        (["allow", "a.example.test", "--keep", "typo"], "no kept workspace"),
        (["allow", "a.example.test", "--workspace", "/no/such"], "No such file"),
        (["forget", "a.example.test"], "not among the allowed hosts"),
    ]:
        refused = daemon.ctl("network", *words)
        assert refused.returncode and told in refused.stderr, words
    assert "profile open" in daemon.ctl("network", "allow", "a.example.test").stdout
    [stored] = daemon.root.rglob(f"network/{os.getuid()}.json")
    stored.write_text("[{")
    assert str(stored) in daemon.ctl("network", "allow", "b.example.test").stderr
    assert stored.read_text() == "[{"

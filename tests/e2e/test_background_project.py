"""Background processes in a mounted folder: history, undo, protection, policy and the network."""

import threading

import pytest
import sites
from harness import PATIENCE, default_profile, wait_for
from test_background import end, process, start, wait_for_end

pytestmark = pytest.mark.profile(limits={"background": 4}, tools=["*"])

FETCH = """
import sys, urllib.request
response = urllib.request.urlopen(sys.argv[1])
open("connected", "w")
print(response.read().decode())
"""


@pytest.fixture
def folder(daemon):
    (daemon.root / "project").mkdir()
    (daemon.root / "project/main.c").write_text("old\n")
    return daemon.root / "project"


@pytest.fixture
def agent(daemon, folder):
    return daemon.client("--workspace", str(folder))


def test_its_changes_are_on_record(daemon, agent):
    id = start(agent, "read x; echo built >out")
    assert end(agent, id, input="\n").data["changed"] == ["out"]
    rows = daemon.sql("SELECT run_id, path, scope FROM changes")
    assert rows == [{"run_id": id, "path": "out", "scope": "background"}]


def test_a_call_beside_it_can_be_undone_while_it_runs(agent, folder):
    id = start(agent, "sleep 300")
    edit = agent.call("write_file", path="main.c", content="new\n")
    assert agent.call("undo", run=edit.run).status == "success"
    assert (folder / "main.c").read_text() == "old\n"
    assert process(agent, id).running


def test_undo_does_not_take_the_users_edit_for_its(daemon, agent, folder):
    id = start(agent, "read x")
    (folder / "main.c").write_text("the user's\n")
    end(agent, id, input="\n")
    assert "may be the user's" in agent.call("undo", run=id).text
    assert daemon.ctl("undo", "--since", "1h").returncode == 1
    assert (folder / "main.c").read_text() == "the user's\n"


def test_undo_of_a_session_takes_back_calls_that_ran_beside_it(daemon, agent, folder):
    id = start(agent, "read x")
    for content in "one\n", "two\n":
        agent.call("write_file", path="main.c", content=content)
    end(agent, id, input="\n")
    assert "went on at the same time" in agent.call("undo", run=id).text
    assert daemon.ctl("undo", "--since", "1h").returncode == 0
    assert (folder / "main.c").read_text() == "old\n"


def test_an_adopted_process_has_its_own_changes(daemon, agent):
    left = agent.call("run_command", command="touch first; (sleep 300; touch second) &")
    assert left.data["changed"] == ["first"]
    agent.call("run_command", command="pkill sleep")
    end(agent, left.process)
    rows = daemon.sql("SELECT path FROM changes WHERE run_id = ?", left.process)
    assert rows == [{"path": "second"}]


def test_a_protected_path_that_it_creates_is_set_aside_while_it_runs(agent, folder):
    id = start(agent, "read x; echo {} >.mcp.json; sleep 300")
    process(agent, id, input="\n", wait=0.01)
    wait_for(lambda: list(folder.glob("set-aside-*")), "the file to be set aside")
    assert not (folder / ".mcp.json").exists()
    wait_for(lambda: "was set aside" in process(agent, id).text, "the agent to be told")


@pytest.mark.config(approval_timeout=0.1)
def test_input_is_judged_as_a_command_is(agent, folder):
    id = start(agent, "bash")
    assert process(agent, id, input="rm -rf main.c\n").status == "denied"
    assert (folder / "main.c").exists()


@pytest.mark.parametrize("is_adopted", [False, True])
def test_its_connections_go_on_and_are_on_record(unstarted, is_adopted):
    def serve(request):
        request.answer(b"", Content_Length=4)
        request.server.cut.wait(PATIENCE)
        request.wfile.write(b"late")

    with sites.serving(serve) as site:
        site.cut = threading.Event()
        network = {"allow": [site.place]}
        unstarted.configure(default_profile(limits={"background": 1}, tools=["*"], network=network))
        daemon = unstarted.start()
        client = daemon.client()
        client.call("write_file", path="fetch.py", content=FETCH)
        fetch = f"python3 fetch.py {site.url}"
        if is_adopted:
            command = f"{fetch} & until test -e connected; do sleep .01; done"
            id = client.call("run_command", command=command).process
        else:
            id = start(client, fetch)
        site.cut.set()
        assert end(client, id).stdout == ["late"]
    wait_for_end(daemon, id)
    rows = daemon.sql("SELECT run_id, outcome FROM connections")
    assert rows == [{"run_id": id, "outcome": "connected"}]

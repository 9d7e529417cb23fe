"""In a kept workspace, the daemon begins and ends a run by itself while nothing changes."""

import os
import shutil
import signal

import pytest
from harness import alive, wait_for
from test_history import changes, digest, helpers, shell, start_waiting
from test_history_stopped import folder_of


@pytest.fixture
def agent(daemon):
    agent = daemon.client("--keep", "work")
    assert changes(daemon, shell(agent, "printf old >file")) == {"file": "added"}
    return agent


def test_only_a_change_needs_the_helper_and_each_goes_to_its_maker(daemon, agent):
    top = folder_of(daemon)
    [helper] = helpers(daemon)
    os.kill(helper, signal.SIGSTOP)
    try:
        assert [shell(agent, "cat file").stdout for _ in range(2)] == [["old"], ["old"]]
    finally:
        os.kill(helper, signal.SIGCONT)
    (top / "file").write_text("mine")
    assert changes(daemon, shell(agent, "true")) == {}
    os.link(top / "file", daemon.state / "link")
    shell(agent, "true")
    (daemon.state / "link").write_text("by a link")
    removal = shell(agent, "rm file")
    assert changes(daemon, removal, "hash_before") == {"file": digest("by a link")}
    assert removal.data["changed"] == ["file"]
    assert len(daemon.sql("SELECT * FROM changes")) == 2


def test_a_run_that_joins_one_overlaps_it(daemon, agent):
    held = agent.hold()
    joined = shell(agent, "touch new")
    first = agent.release(held)
    assert changes(daemon, joined, "scope") == changes(daemon, first, "scope") == {"new": "overlap"}
    assert first.data["changed"] == ["new"]


def test_a_deleted_store_is_noticed_before_the_next_run(daemon, agent):
    shutil.rmtree(daemon.state / "history")
    assert "history has been deleted" in shell(agent, "rm file").text
    assert (folder_of(daemon) / "file").exists()


@pytest.mark.parametrize("scope", ["run", "recovered"])
def test_a_run_that_the_helper_was_not_told_of_survives_a_crash(daemon, agent, scope):
    [helper] = helpers(daemon)
    os.kill(helper, signal.SIGSTOP)
    try:
        start_waiting(agent, folder_of(daemon), "made")
        daemon.stop(signal.SIGKILL)
    finally:
        os.kill(helper, signal.SIGCONT if scope == "run" else signal.SIGKILL)
    wait_for(lambda: not alive(helper), "the helper to end")
    daemon.start()
    assert wait_for(lambda: changes(daemon, 2, "scope"), "the record") == {"made": scope}

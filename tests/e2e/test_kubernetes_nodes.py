"""A cluster of two nodes, one of which goes away. These need `./bootstrap test --kubernetes`."""

import contextlib
import os
import signal

import engines
import pytest
import test_kubernetes
from harness import PATIENCE, default_profile, descendants, proc_read, wait_for
from test_kept import FIND, KEEP, WRITE

pytestmark = pytest.mark.skipif(not engines.CLUSTER, reason="rig: ./bootstrap test --kubernetes")

GIVEN_UP = "the node 127.0.0.2 stopped answering"
FIRST, SECOND = "127.0.0.1", "127.0.0.2"
NOTICED = 60 + PATIENCE  # seconds, for the cluster to give a node up


def on(node):
    return default_profile(kubernetes={"node_selector": {"kubernetes.io/hostname": node}})


def node_of(engine, daemon):
    """Where the daemon's one leased sandbox is."""
    [name] = {session["sandbox"] for session in daemon.ctl_json("sessions")} - {None}
    return engine.pods()[name]["spec"]["nodeName"]


@contextlib.contextmanager
def cordoned(engine, node):
    engine("cordon", node)
    try:
        yield
    finally:
        engine("uncordon", node)


def second_nodes_processes(engine):
    def is_its_unshare(pid):
        words = proc_read(pid, "cmdline").split("\0")
        return words[0] == "unshare" and str(engine.root / "second") in words

    return descendants(*filter(is_its_unshare, descendants(engine.ancestor())))


def crash(engine):
    """Its connections are reset."""
    (engine.root / "second-node").unlink(missing_ok=True)
    wait_for(lambda: not (engine.root / "second/ready").exists(), "the node to end")


def fall_silent(engine):
    """Its connections stay open, as after a power cut."""
    for pid in second_nodes_processes(engine):
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGSTOP)


def remove_second_node(engine):
    crash(engine)
    engine("delete", "node", SECOND, "--ignore-not-found")
    engine.clear()


@pytest.fixture(scope="module", autouse=True)
def one_node_afterwards():
    yield
    remove_second_node(engines.Cluster())


class TestNodes(engines.OnEngines):
    engines = ("kubernetes",)

    claims = staticmethod(test_kubernetes.claims)

    @pytest.fixture(autouse=True)
    def second_node(self, engine):
        (engine.root / "second-node").touch()
        wait_for((engine.root / "second/ready").exists, "the second node", 6 * PATIENCE)

    @pytest.fixture
    def doomed(self, engine, second_node, make_daemon):
        """The node goes before the daemons are checked for what they left."""
        yield
        remove_second_node(engine)

    @pytest.mark.parametrize("node", [FIRST, SECOND])
    def test_calls_work_on_either_node(self, engine, make_daemon, node):
        daemon = make_daemon(on(node)).start()
        assert daemon.client().output("6 * 7") == "42"
        assert node_of(engine, daemon) == node

    @pytest.mark.profile(kubernetes={"storage_class": "rig"})
    def test_kept_workspace_wakes_on_another_node(self, engine, claims, daemon):
        client = daemon.client(*KEEP)
        with cordoned(engine, SECOND):
            client.output(WRITE)
        assert daemon.ctl("workspace", "stop", "work").returncode == 0
        with cordoned(engine, FIRST):
            assert client.run(FIND).stdout == ["True True False"]
        assert node_of(engine, daemon) == SECOND and len(claims()) == 1

    def test_crashed_node_is_named(self, engine, make_daemon, doomed):
        daemon = make_daemon(on(SECOND)).start()
        client, latecomer = daemon.client(), daemon.client()
        held = client.hold()
        crash(engine)
        late = latecomer.start("1")  # its pod is sent to the node, which still counts as ready
        assert f"the node {SECOND}, which may be down" in client.result(held.id).error
        wait_for(lambda: engines.events(daemon, GIVEN_UP), "the pod to be given up", NOTICED)
        assert GIVEN_UP in latecomer.result(late).error

    @pytest.mark.profile(warm=1, limits={"timeout": 2 * NOTICED, "max_timeout": 2 * NOTICED})
    def test_silent_nodes_sandboxes_are_replaced(self, engine, unstarted, doomed):
        with cordoned(engine, FIRST):
            daemon = unstarted.start()
            client = daemon.client()
            held = client.hold()
            daemon.wait_warm()
        fall_silent(engine)
        wait_for(lambda: engines.events(daemon, "died: its pod"), "the warm one to go", NOTICED)
        assert GIVEN_UP in client.result(held.id).error
        assert client.run("6 * 7").stdout == ["42"]
        assert node_of(engine, daemon) == FIRST

"""The MCP_BRIDGE_* variables: defaults in a daemon's environment, one session's in a shim's."""

from pathlib import Path

import engines
import pytest
from engines import wait_for_event
from harness import proc_read, scaled, wait_for

THREADS = """
    import threading, time
    for _ in range(30):
        threading.Thread(target=time.sleep, args=[5], daemon=True).start()
"""
NAP = f"import time; time.sleep({scaled(0.4)})"


def has_quota(client):
    """Whether the kernel holds the session to half a core."""
    held = client.hold()
    rows = [line.split(":") for line in proc_read(held.child, "cgroup").splitlines()]
    paths = {name: path for _, names, path in rows for name in names.split(",")}
    if "cpu" in paths:
        quota = Path(f"/sys/fs/cgroup/cpu{paths['cpu']}/cpu.cfs_quota_us")
    else:
        quota = Path(f"/sys/fs/cgroup{paths['']}/cpu.max")
    holds = quota.exists() and quota.read_text().split()[0] == "50000"
    client.release(held)
    return holds


# Each variable, a value, and how to tell from a session whether it holds.
PER_SESSION = {
    "CONTAINER_USER": ("123:456", lambda c: c.output("import os; os.getgid()") == "456"),
    "CPUS": ("0.5", has_quota),
    "MAX_TIMEOUT": (scaled(0.1), lambda c: c.run(NAP, timeout=60).status == "timeout"),
    "MEMORY": ("48m", lambda c: c.run("len(b'x' * (96 << 20))").breaches == ["memory"]),
    "OUTPUT_MODE": ("compact", lambda c: c.run("print('a\\n\\nb')").stdout == ["a", "b"]),
    "PIDS": (16, lambda c: c.run(THREADS).breaches == ["pids"]),
    "TIMEOUT": (scaled(0.1), lambda c: c.run(NAP).status == "timeout"),
}


@pytest.mark.parametrize("name", PER_SESSION)
@pytest.mark.default_times
def test_daemons_variable_is_every_sessions_default(unstarted, name):
    value, holds = PER_SESSION[name]
    assert holds(unstarted.start(env={f"MCP_BRIDGE_{name}": str(value)}).client())


@pytest.mark.parametrize("name", PER_SESSION)
def test_shims_variable_is_its_own_though_it_starts_the_daemon(unstarted, name):
    value, holds = PER_SESSION[name]
    assert holds(unstarted.client(env={f"MCP_BRIDGE_{name}": str(value)}))
    assert not holds(unstarted.client())


@pytest.mark.profile(user="7:7")
def test_config_beats_the_daemons_variable_and_a_shims_beats_both(unstarted):
    daemon = unstarted.start(env={"MCP_BRIDGE_CONTAINER_USER": "8"})
    code = "import os; os.getuid()"
    assert daemon.client().output(code) == "7"
    assert daemon.client(env={"MCP_BRIDGE_CONTAINER_USER": "9"}).output(code) == "9"


@pytest.mark.warm_pool
def test_own_spec_warms_on_connecting_and_is_shared_by_equal_ones(daemon):
    def own_pools():
        return [pool for pool in daemon.status()["pools"] if pool["profile"] == "default"][1:]

    clients = [daemon.client(env={"MCP_BRIDGE_MEMORY": size}) for size in ("1g", "1024m")]
    wait_for(lambda: [pool["warm"] for pool in own_pools()] == [1], "one more pool to warm")
    for client in clients:
        client.close()
    wait_for(lambda: not own_pools(), "that pool to go")


def test_bad_value_is_named(daemon):
    client = daemon.client(env={"MCP_BRIDGE_MEMORY": "lots"}, handshake=False)
    assert "MCP_BRIDGE_MEMORY" in client.handshake()["error"]["message"]


@pytest.mark.parametrize("given_to", ["daemon", "shim"])
def test_daemons_own_variables(unstarted, given_to):
    unstarted.state = unstarted.root / "elsewhere"
    unstarted.database = unstarted.state / "audit.db"
    env = {
        "SANDBOXD_STATE_DIR": None,
        "MCP_BRIDGE_STATE_DIR": str(unstarted.state),
        "MCP_BRIDGE_RUNTIME_IDLE_TIMEOUT": str(scaled(0.1)),
        "MCP_BRIDGE_LOG_LEVEL": "WARNING",
    }
    client = (
        unstarted.start(env=env).client() if given_to == "daemon" else unstarted.client(env=env)
    )
    assert client.run(NAP, timeout=0.05).status == "timeout"
    wait_for_event(unstarted, "parked")
    log = unstarted.log() if given_to == "daemon" else (unstarted.state / "daemon.log").read_text()
    assert "breach" in log and "parked" not in log


@pytest.mark.parametrize("name", ["STATE_DIR", "RUNTIME_IDLE_TIMEOUT", "LOG_LEVEL"])
def test_shim_says_that_a_running_daemon_ignores_them(daemon, name):
    daemon.client(env={f"MCP_BRIDGE_{name}": "1"}).output("1")
    log = daemon.log("sandbox-mcp")
    assert f"MCP_BRIDGE_{name}" in log and "ignored" in log


class TestChoiceOfEngine(engines.OnEngines):
    @pytest.fixture
    def runtime(self):
        return {"warm": 0}

    @pytest.mark.parametrize("given_to", ["daemon", "shim"])
    @pytest.mark.warm_pool
    def test_runtime_and_image(self, make_daemon, engine, given_to):
        env = {"MCP_BRIDGE_IMAGE": engines.IMAGE}
        if engine.name != "podman":  # which an image alone chooses
            env["MCP_BRIDGE_RUNTIME"] = engine.name
        daemon = make_daemon().start(env=env if given_to == "daemon" else None)
        result = daemon.client(env=env if given_to == "shim" else None).run("1")
        assert (result.text, daemon.row(result.run)["runtime"]) == ("1\n", engine.name)
        assert engines.IMAGE in [pool.get("image") for pool in daemon.status()["pools"]]

"""With no cgroup, the limits still hold for the whole sandbox, and the user is told."""

from subprocess import PIPE

import pytest
from harness import PATIENCE, alive, default_profile, needs_root, processes_named, wait_for

pytestmark = [needs_root, pytest.mark.warm_pool]

USER = 60001  # has no login session, so nothing delegates cgroups
STAY = "\nimport time; time.sleep(5)"


@pytest.fixture
def daemon(make_daemon):
    return make_daemon(default_profile(limits={"memory": "128m"}), user=USER).start()


def test_contexts_share_the_memory_limit(daemon):
    client = daemon.client()
    for name in "abcd":
        client.run("data = b'x' * (50 << 20); import time; time.sleep(0.1)", context=name)
    kept = [client.run("'data' in dir()", context=name) for name in "abcd"]
    assert 1 <= sum(result.stdout == ["True"] for result in kept) <= 2
    assert "memory limit" in kept[0].text + kept[1].text


@pytest.mark.parametrize(
    "code",
    [
        "import os; f = os.memfd_create('x')\nfor _ in range(200): os.write(f, bytes(1 << 20))",
        "f = open('f', 'wb')\nfor _ in range(80): f.write(bytes(1 << 20))\nx = b'x' * (80 << 20)",
    ],
    ids=["memfd", "files"],
)
def test_memory_outside_processes_counts(daemon, code):
    result = daemon.client().run(code + STAY)
    assert (result.status, result.breaches) == ("error", ["memory"])


def test_memory_is_watched_while_nobody_reads_the_output(daemon):
    name = f"hog-{daemon.pid}"
    code = f"""
import os, threading, time
with open("/proc/self/comm", "w") as comm: comm.write({name!r})
threading.Thread(target=lambda: [os.write(1, bytes(1 << 20)) for _ in range(30)]).start()
time.sleep(1)
data = b"x" * (200 << 20)
time.sleep(600)
"""
    process = daemon.spawn("sandboxctl", "run", "-c", code, stdout=PIPE)
    [pid] = wait_for(lambda: processes_named(name), "the run to start")
    wait_for(lambda: not alive(pid), "the run to be killed")
    process.communicate(timeout=PATIENCE)
    assert "memory limit" in daemon.log("sandboxctl")


def test_shared_pages_count_once(daemon):
    code = """
        import mmap, os, time
        os.ftruncate(fd := os.memfd_create("x"), 70 << 20)
        pages = mmap.mmap(fd, 0)
        for _ in range(70): pages.write(bytes(1 << 20))
        time.sleep(0.2)
    """
    assert daemon.client().run(code).breaches == []


def test_threads_reach_the_pids_limit(daemon):
    code = """
        import threading, time
        for _ in range(110): threading.Thread(target=time.sleep, args=(60,), daemon=True).start()
        threading.active_count()
    """
    assert daemon.client().output(code) == "111"


def test_files_are_bounded_and_can_be_deleted(daemon):
    client = daemon.client()
    result = client.run("import os; os.mkdir('d')\nfor n in range(300_000): os.mknod(f'd/{n}')")
    assert (result.status, result.breaches) == ("error", ["memory"])
    assert client.call("delete_file", path="d", recursive=True).status == "success"


def test_run_tells_of_it_once(daemon):
    first, second = (daemon.ctl("run", "-c", "print(1)") for _ in range(2))
    assert first.stdout == "1\n" and "no cgroups" in first.stderr
    assert (second.stdout, second.stderr) == ("1\n", "")


@pytest.mark.parametrize("running", [True, False])
def test_install_tells_of_it(make_daemon, running):
    daemon = make_daemon(user=USER)
    if running:
        daemon.start()
    done = daemon.ctl("install", "cursor")
    assert done.returncode == 0 and "no cgroups" in done.stderr

"""Each spawn, pipe and database write fails in turn, and descriptors run out.

A scenario is played with the first such call failing, then with the second, until it ends before
the failure comes. Unless the run is thorough, the longer ones step over some.
"""

import contextlib
import ctypes
import errno
import itertools
import mmap
import os
import resource
import socket
import subprocess
import time
from collections import Counter

import pytest
from footprint import Gauge, descriptors
from harness import (
    ROOT,
    RUNTIME,
    THOROUGH,
    Result,
    cgroup_folders,
    cgroup_limits,
    default_profile,
    descendants,
    initialize_params,
    is_init,
    merged,
    proc_read,
    proc_status,
    run_params,
    thorough,
    wait_for,
)
from sites import serving
from upstreams import scripted

pytestmark = pytest.mark.warm_pool

# What follows a comma is counted apart: the parent makes that call while its child is at work.
SPAWNS = "mkdir write fork unshare mount setgroups setresgid setresuid chdir execve pthread_create"
SPAWNS += ", pidfd_open"
PIPES = "pipe2 socketpair socket accept4 memfd_create eventfd open64"
DATABASE_WRITES = "pwrite64 ftruncate64 fsync fdatasync"

CONFIG = {
    "mcpServers": {"s": scripted()},
    **default_profile(
        warm=0,
        tools=["run_*", "kb_*", "list_files"],
        policy=[{"tool": "run_command", "action": "deny"}],
        mounts=[] if RUNTIME == "kubernetes" else [f"{ROOT}/docs:/docs"],
        limits={"cpus": 2},
    ),
}
INNER = run_params("print((await mcp_s.echo()).text)", servers=["s"])

each_kind = pytest.mark.parametrize(
    "names", [SPAWNS, PIPES, DATABASE_WRITES], ids=["spawns", "pipes", "database writes"]
)
once_or_lasting = pytest.mark.parametrize(
    "lasting", [False, True][: 1 + THOROUGH], ids=["once", "lasting"][: 1 + THOROUGH]
)


class Plan(ctypes.Structure):
    """As in tests/rigs/failing.c."""

    _fields_ = [
        *((name, ctypes.c_int) for name in ("seen", "first", "last", "error")),
        ("names", ctypes.c_char * 256),
        ("failed", ctypes.c_char * 32),
    ]


class Failures:
    """Fails calls in the programs that are started with `env`."""

    def __init__(self, library, path):
        path.write_bytes(bytes(ctypes.sizeof(Plan)))
        with open(path, "r+b") as file:
            self._plan = Plan.from_buffer(mmap.mmap(file.fileno(), 0))
        self._env = {"LD_PRELOAD": str(library), "FAILING_PLAN": str(path)}
        self.made = Counter()

    def env(self, daemon):
        options = daemon.env["ASAN_OPTIONS"] + ":verify_asan_link_order=0"
        return {**self._env, "ASAN_OPTIONS": options}

    def in_turn(self, names, error, lasting=False, step=1):
        """Yields a context manager for each turn, within which one call (or all from it) fails."""
        plan = self._plan

        @contextlib.contextmanager
        def failing(names, number):
            plan.seen, plan.error, plan.failed = 0, error, b""
            plan.first, plan.last = number, 1 << 30 if lasting else number
            plan.names = f" {names} ".encode()
            try:
                yield
            finally:
                plan.names = b""
                print(f"turn {number}: failed {plan.failed.decode()}")

        for group in names.split(","):
            for number in itertools.count(1, 1 if THOROUGH else step):
                yield failing(group, number)
                if not plan.failed:
                    break
                self.made[plan.failed.decode().strip()] += 1
        assert self.made, "nothing was made to fail"


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    path = tmp_path_factory.mktemp("rig") / "failing.so"
    options = "-shared", "-fPIC", "-D_GNU_SOURCE", "-Wall", "-Werror"
    subprocess.run(["cc", *options, "-o", path, ROOT / "tests/rigs/failing.c", "-ldl"], check=True)
    return path


@pytest.fixture
def failures(library, tmp_path, request, report):
    failures = Failures(library, tmp_path / "plan")
    yield failures
    report(f"{request.node.name}: {sum(failures.made.values())} failures, {dict(failures.made)}")


def only_init(pid, engine):
    """The container of a sandbox that failed to start may take a moment to go."""
    inits = list(filter(is_init, engine.processes() if engine else descendants(pid)))
    return len(inits) == 1 and inits[0]


def confinement(pid, engine):
    """All that the host can see of what holds a daemon's one sandbox."""
    init = wait_for(lambda: only_init(pid, engine), "a single sandbox")
    status = proc_status(init)
    counters = [path for path in descriptors(pid).values() if path.startswith("/sys/fs/cgroup/")]
    return {
        **{key: status[key] for key in ("Uid", "Gid", "Groups", "CapEff", "NoNewPrivs", "Seccomp")},
        "mounts": sorted(line.split()[4:6] for line in proc_read(init, "mountinfo").splitlines()),
        "cgroups": len(cgroup_folders(init)),
        "limits": cgroup_limits(init),
        "counters": sorted(map(os.path.basename, counters)),
    }


def check_answer(daemon, reply, *causes, status="success"):
    """Either it worked, or it names the cause. Whatever was run is on record."""
    if "error" in reply:
        assert any(cause in reply["error"]["message"] for cause in causes), reply
        return False
    result = Result(reply["result"])
    assert result.status == status or any(cause in result.text for cause in causes), result
    if result.run:
        wait_for(lambda: daemon.row(result.run)["status"] == result.status, "the outcome's record")
    else:
        assert result.status == "denied" or "Nothing was run" in result.text, result
    return result.status == status


def check_works(client):
    result = Result(client.request("tools/call", INNER)["result"])
    assert result.stdout == ["{}"], result


def shortage(names):
    """The error for these calls to fail with, and words that name it."""
    if names == DATABASE_WRITES:
        return errno.ENOSPC, "disk"  # SQLite does not always pass on more than that
    if names == PIPES:
        return errno.EMFILE, "open files"
    return errno.ENOMEM, os.strerror(errno.ENOMEM)


@once_or_lasting
@pytest.mark.parametrize("names", [SPAWNS, PIPES], ids=["spawns", "pipes"])
def test_starting_a_sandbox(make_daemon, engine, failures, names, lasting):
    daemon = make_daemon(CONFIG)
    pid = daemon.start(env=failures.env(daemon)).pid
    gauge, (error, cause) = Gauge(daemon, engine), shortage(names)
    gauge.settle()
    confinements = []
    for failure in failures.in_turn(names, error, lasting, step=13 if names == SPAWNS else 9):
        client = daemon.client()
        with failure:
            reply = client.request("tools/call", run_params("1"))
        check_answer(daemon, reply, cause)
        assert client.output("2") == "2"
        confinements.append(confinement(pid, engine))
        client.close()
        gauge.settle()
    assert all(each == confinements[-1] for each in confinements), confinements


@thorough
@once_or_lasting
@pytest.mark.parametrize("names", [SPAWNS, PIPES], ids=["spawns", "pipes"])
def test_starting_an_upstream_server(make_daemon, engine, failures, names, lasting):
    daemon = make_daemon(CONFIG)
    daemon.start(env=failures.env(daemon))
    gauge, (error, cause) = Gauge(daemon, engine), shortage(names)
    gauge.settle()
    for failure in failures.in_turn(names, error, lasting):
        client = daemon.client()
        client.output("1")
        with failure:
            reply = client.request("tools/call", INNER)
        check_answer(daemon, reply, cause)
        check_works(client)
        client.close()
        gauge.settle()


@once_or_lasting
def test_writing_the_databases(make_daemon, engine, failures, lasting):
    daemon = make_daemon(merged(CONFIG, {"audit": {"sync": "full"}} if THOROUGH else {}))
    daemon.start(env=failures.env(daemon))
    note = {"name": "kb_write", "arguments": {"uri": "kb://a/b/c", "content": "x", "links": []}}
    denied = {"name": "run_command", "arguments": {"command": "true"}}
    gauge, (error, cause) = Gauge(daemon, engine), shortage(DATABASE_WRITES)
    with contextlib.closing(daemon.client()) as client:
        client.request("tools/call", note)
    gauge.settle()

    for turn, failure in enumerate(failures.in_turn(DATABASE_WRITES, error, lasting, 31)):
        note["arguments"]["content"] = f"note {turn}."
        with failure:
            client = daemon.client()
            calls = run_params("open('ran', 'w').write('x' * 99) and print('x' * 50_000)"), note
            replies = [client.request("tools/call", call) for call in (*calls, denied)]
            brief = daemon.client()
            brief.close()
        ran, noted, _ = [
            check_answer(daemon, reply, cause, status=status)
            for reply, status in zip(replies, ["success", "success", "denied"])
        ]
        assert client.output("import os; os.path.exists('ran')") == str(ran)
        assert (f"note {turn}." in client.call("kb_read", uri="kb://a/b/c").text) == noted
        assert daemon.sql("SELECT has_files FROM resumable") == [{"has_files": 1}]
        client.close()
        gauge.settle()

    for query in (
        "SELECT id FROM sessions WHERE ended_at IS NULL OR client IS NULL",
        "SELECT id FROM runs WHERE status = 'denied' EXCEPT SELECT run_id FROM decisions",
        "SELECT id FROM runs WHERE stdout_bytes > 50000 EXCEPT SELECT run_id FROM breaches",
        "SELECT * FROM pragma_integrity_check WHERE integrity_check <> 'ok'",
    ):
        assert daemon.sql(query) == [], query


@each_kind
def test_starting_the_daemon(make_daemon, engine, failures, names):
    error, cause = shortage(names)
    confinements = []
    for failure in failures.in_turn(names, error, step=41 if names == DATABASE_WRITES else 11):
        daemon = make_daemon(CONFIG)
        with failure:
            started = daemon.execute("sandboxd", "--background", env=failures.env(daemon))
        assert started.returncode == 0 or started.returncode == 1 and cause in started.stderr
        with contextlib.closing(daemon.client()) as client:  # it starts one, if need be
            assert client.output("1") == "1"
            confinements.append(confinement(daemon.pid, engine))
        assert daemon.stop() == 0
    assert all(each == confinements[-1] for each in confinements), confinements


@thorough
@each_kind
def test_first_use_of_what_is_opened_on_demand(make_daemon, failures, names):
    error, cause = shortage(names)
    with serving(lambda handler: handler.answer(b"page")) as site:
        network = default_profile(network={"allow": [site.place]}, saved_tools=True)
        daemon = make_daemon(merged(CONFIG, network))
        fetch = f"import urllib.request as u; assert u.urlopen('{site.url}').read() == b'page'"
        calls = [
            {"name": "kb_write", "arguments": {"uri": "kb://a/b/c", "content": "x"}},
            run_params("assert await runtime.search_tool_docs('echo')"),
            run_params(f"@save_tool\ndef kept(): pass\n{fetch}"),
        ]
        for failure in failures.in_turn(names, error):
            client = daemon.start(env=failures.env(daemon)).client()
            client.call("list_files")  # takes a sandbox
            with failure:
                replies = [client.request("tools/call", call) for call in calls]
            for call, reply in zip(calls, replies):
                check_answer(daemon, reply, cause)
                assert check_answer(daemon, client.request("tools/call", call))
            assert client.close() == 0 and daemon.stop() == 0


def test_opening_the_knowledge_base(make_daemon, failures):
    daemon = make_daemon(CONFIG)
    error, cause = shortage(PIPES)
    note = {"name": "kb_write", "arguments": {"uri": "kb://a/b/c", "content": "x"}}
    for failure in failures.in_turn(PIPES, error):
        client = daemon.start(env=failures.env(daemon)).client()
        with failure:
            reply = client.request("tools/call", note)
        check_answer(daemon, reply, cause)
        assert check_answer(daemon, client.request("tools/call", note))
        assert client.close() == 0 and daemon.stop() == 0


def test_shim_that_starts_the_daemon(make_daemon, failures):
    daemon = make_daemon(CONFIG)
    cause = os.strerror(errno.ENOMEM)
    for failure in failures.in_turn(f"send {PIPES} {SPAWNS}", errno.ENOMEM, lasting=True):
        with failure:
            client = daemon.client(handshake=False, env=failures.env(daemon))
            reply = client.request("initialize", initialize_params())
        assert "result" in reply or not check_answer(daemon, reply, cause, "was lost")
        assert "result" in client.handshake()
        assert client.close() == 0 and daemon.stop() == 0


@contextlib.contextmanager
def room_for(pid, count):
    """Lowers a daemon's limit, so that it can open that many more descriptors."""
    used = descriptors(pid)
    free = (number for number in itertools.count() if number not in used)
    before = resource.prlimit(pid, resource.RLIMIT_NOFILE)
    limit = next(itertools.islice(free, count, None))
    resource.prlimit(pid, resource.RLIMIT_NOFILE, (limit, before[1]))
    try:
        yield
    finally:
        resource.prlimit(pid, resource.RLIMIT_NOFILE, before)


def test_each_shortage_of_descriptors_is_named_and_passes(make_daemon, engine, report):
    daemon = make_daemon(CONFIG).start()
    pid, gauge = daemon.pid, Gauge(daemon, engine)
    gauge.settle()
    confinements = []
    for room in range(0, 100, 1 if THOROUGH else 12):
        client = daemon.client()
        with room_for(pid, room):
            reply = client.request("tools/call", INNER)
        worked = check_answer(daemon, reply, os.strerror(errno.EMFILE))
        assert client.output("2") == "2"
        confinements.append(confinement(pid, engine))
        client.close()
        gauge.settle()
        if worked:
            break
    assert worked and room and all(each == confinements[-1] for each in confinements)
    report(f"a sandbox and a server start with room for {room} descriptors")


def cpu_seconds(pid):
    fields = proc_read(pid, "stat").rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def test_spare_descriptor_is_taken_before_anyone_connects(make_daemon):
    daemon = make_daemon(merged(CONFIG, default_profile(warm=0)))
    daemon.process = daemon.spawn("sandboxd")
    wait_for(lambda: "is listening" in daemon.log(), "the daemon to start")
    with room_for(daemon.process.pid, 0):
        first = daemon.client(handshake=False)
        assert "out of file descriptors" in first.handshake()["error"]["message"]


def test_daemon_with_no_descriptor_left_says_so_rests_and_recovers(make_daemon, engine, report):
    daemon = make_daemon(merged(CONFIG, default_profile(warm=1))).start()
    pid, gauge = daemon.pid, Gauge(daemon, engine)
    daemon.wait_warm()
    gauge.settle(warm=1)
    tenant = daemon.client()
    tenant.output("1")
    daemon.wait_warm()
    for _ in range(2):  # by the second, the daemon has closed the connection that asked
        tenant.request("ping")

    def spares():
        return list(descriptors(pid).values()).count("/dev/null")

    before = spares()
    with room_for(pid, 0), contextlib.ExitStack() as stack:
        late = daemon.client(handshake=False)
        assert "out of file descriptors" in late.handshake()["error"]["message"]
        assert daemon.status()["sessions"] == 1
        wait_for(lambda: spares() == before, "the spare descriptor to be taken back")
        for _ in range(3):
            stack.enter_context(socket.socket(socket.AF_UNIX)).connect(str(daemon.socket))
        before = cpu_seconds(pid)
        time.sleep(1)  # in which nothing should happen
        spent = cpu_seconds(pid) - before
        assert spent < 0.1 and tenant.output("2") == "2"
    assert daemon.log().count("cannot accept") == 1

    assert "result" in late.handshake()
    check_works(late)
    assert late.close() == tenant.close() == 0
    gauge.settle(warm=1)
    report(f"{spent:.2f} s of CPU in a second with no descriptor, and connections waiting")

"""Many calls of every kind, over many sessions, leave the daemon as they found it.

SANDBOXD_TEST_SESSIONS is how many there are, a multiple of 40.
"""

import os
import random
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest
from footprint import Gauge, is_sanitized, memory
from harness import LEGACY, MIB, MODERN, PATIENCE, RUNTIME, THOROUGH, default_profile, merged
from upstreams import scripted

pytestmark = pytest.mark.warm_pool

SESSIONS = int(os.environ.get("SANDBOXD_TEST_SESSIONS", 2000 if THOROUGH else 8))
ROUNDS = min(SESSIONS // 4, 10)
CALLS_EACH = 50
AT_ONCE = 4
WARM = 2
# Each of the latest mounted folders keeps a sandbox ready. A pod cannot mount one.
RECENT_FOLDERS = 0 if RUNTIME == "kubernetes" else 4
# From the end of the first round. SQLite's caches may still be filling then, in a short run.
GROWTH_MAX = (1 if SESSIONS >= 2000 else 4) * MIB

CONFIG = {
    "mcpServers": {"own": scripted(), "common": scripted(shared=True)},
    **default_profile(
        warm=WARM,
        tools=["run_*", "*_file", "list_files", "kb_*", "process"],
        policy=[{"tool": "run_command", "match": "forbidden", "action": "deny"}],
        limits={"memory": "96m", "tmp": "1m", "background": CALLS_EACH},
    ),
}


class Session:
    """Each method below `call` is one kind of call. `rows` is what the audit should have."""

    def __init__(self, client):
        self.client = client
        self.rows = Counter()
        self.counted = 0
        self.written = None
        self.shell_count = 0
        self.unasked = 0  # rows that are no call of the mix

    def call(self, tool, status="success", /, **arguments):
        result = self.client.call(tool, **arguments)
        assert result.status == status, result
        self.rows[tool, status] += 1
        return result

    def run(self, code, status="success", **arguments):
        return self.call("run_python", status, code=code, **arguments)

    def python(self, n):
        assert self.run(f"print('é' * {n % 2000}, {n} + 1)").text.endswith(f"{n + 1}\n")

    def exception(self, n):
        assert f"KeyError: {n}" in self.run(f"{{}}[{n}]", "error").text

    def crash(self, n):
        assert "SIGKILL" in self.run("import os; os.kill(os.getpid(), 9)", "error").error

    def context(self, n):
        self.counted += 1
        result = self.run("count = globals().get('count', 0) + 1; count", context="kept")
        assert result.stdout == [str(self.counted)], result

    def command(self, n):
        assert self.call("run_command", argv=["cat"], stdin=str(n)).stdout == [str(n)]

    def failed_command(self, n):
        assert self.call("run_command", "error", command="exit 3").exit_code == 3

    def shell(self, n, then=""):
        self.shell_count += 1
        result = self.call("run_command", command=f"echo $((++count)); {then}", context="kept")
        assert result.stdout == [str(self.shell_count)], result
        return result

    def start(self, command, ends_as, **arguments):
        result = self.client.call("run_command", command=command, wait=0, **arguments)
        assert result.running, result
        self.rows["run_command", ends_as] += 1
        return result.process

    def end(self, id, **arguments):
        result = self.call("process", id=id, wait=PATIENCE, **arguments)
        assert not result.running, result
        self.unasked += 1
        return result

    def background(self, n):
        id = self.start("cat", "success", background=True)
        assert self.end(id, input=f"{n}\n\x04").stdout == [str(n)]

    def terminal(self, n):
        id = self.start("read x; echo $((x + 1))", "success", tty=True)
        echo = [] if RUNTIME == "gvisor" else [str(n)]
        shown = self.end(id, input=f"{n}\n").stdout
        assert list(filter(None, shown)) == [*echo, str(n + 1)], shown

    def abandoned(self, n):
        self.start("echo unread; sleep 3600", "cancelled", background=True)

    def adopted(self, n):
        assert self.call("run_command", command="sleep 3600 &").running
        self.rows["run_command", "cancelled"] += 1
        self.unasked += 1

    def adopted_from_shell(self, n):
        assert self.shell(n, "sleep 3600 &").running
        self.rows["run_command", "cancelled"] += 1
        self.unasked += 1

    def write(self, n):
        self.written = f"file-{n}"
        self.call("write_file", path=self.written, content=f"{self.written}\n" * (n % 500 + 1))

    def read(self, n):
        if self.written:
            assert self.written in self.call("read_file", path=self.written).text
        else:
            self.call("read_file", "error", path="absent")

    def listing(self, n):
        assert (self.written or "") in self.call("list_files").text

    def inner(self, n, server="common"):
        assert str(n) in self.run(f"(await mcp_{server}.echo(n={n})).text", servers=[server]).text
        self.rows[f"{server}/echo", "success"] += 1

    def inner_to_own_server(self, n):
        self.inner(n, "own")

    def failed_inner(self, n):
        assert (
            "bad token" in self.run("await mcp_common.refuse()", "error", servers=["common"]).text
        )
        self.rows["common/refuse", "error"] += 1

    def denied(self, n):
        self.call("run_command", "denied", command=f"echo forbidden {n}")

    def invalid(self, n):
        self.call("run_python", "validation_error", timeout=n)

    def cancelled(self, n):
        self.client.cancel(self.client.start("import time; time.sleep(60)"))
        self.client.request("ping")  # the daemon has seen both
        self.rows["run_python", "cancelled"] += 1

    def too_slow(self, n):
        self.run("import time; time.sleep(60)", "timeout", timeout=0.02)

    def too_loud(self, n):
        assert self.run("print('x' * 200_000)").breaches == ["output"]

    def too_large(self, n):
        assert "memory" in self.run("b'x' * (128 << 20)", "error").breaches

    def too_full(self, n):
        code = "import tempfile; tempfile.TemporaryFile().write(bytes(2 << 20))"
        assert "disk" in self.run(code, "error").breaches

    def kb_write(self, n):
        self.call("kb_write", uri=f"kb://soak/notes/{n % 100}", content=f"A note about {n}.")

    def kb_search(self, n):
        self.call("kb_search", query=f"note {n}")


# Of every 200 calls.
MIX = {
    Session.python: 42,
    Session.exception: 12,
    Session.crash: 2,
    Session.context: 16,
    Session.command: 12,
    Session.failed_command: 4,
    Session.shell: 8,
    Session.background: 2,
    Session.terminal: 2,
    Session.abandoned: 2,
    Session.adopted: 2,
    Session.adopted_from_shell: 2,
    Session.write: 14,
    Session.read: 14,
    Session.listing: 6,
    Session.inner: 16,
    Session.inner_to_own_server: 2,
    Session.failed_inner: 4,
    Session.denied: 6,
    Session.invalid: 6,
    Session.cancelled: 6,
    Session.too_slow: 1,
    Session.too_loud: 1,
    Session.too_large: 1,
    Session.too_full: 1,
    Session.kb_write: 8,
    Session.kb_search: 8,
}
if RUNTIME == "gvisor":
    # Debian 12's has no subreapers, so nothing can be adopted.
    MIX[Session.abandoned] += MIX.pop(Session.adopted) + MIX.pop(Session.adopted_from_shell)
    # Its own memory counts towards the limit, and a breach of that can end the sandbox.
    CONFIG = merged(CONFIG, default_profile(limits={"memory": "512m"}))
    MIX[Session.python] += MIX.pop(Session.too_large)


def new_workspace(daemon, name):
    """The options that mount a new folder. An engine of root's needs the sandbox to own it."""
    folder = daemon.root / name
    folder.mkdir()
    if RUNTIME != "bwrap" and os.geteuid() == 0:
        os.chown(folder, 65534, 65534)
    return "--workspace", folder


def hold_session(daemon, number, kinds):
    mounts_folder = RECENT_FOLDERS and number % 4 == 1
    options = new_workspace(daemon, f"project-{number}") if mounts_folder else ()
    client = daemon.client(*options, revision=MODERN if number % 3 else LEGACY)
    session = Session(client)
    for n, kind in enumerate(kinds, number * CALLS_EACH):
        kind(session, n)
    if number % 5 == 2:
        client.process.kill()
        client.close()
    else:
        assert client.close() == 0
    assert client.inbox == []
    return session


def test_soak_ends_flat_with_a_row_for_every_call(make_daemon, engine, report):
    daemon = make_daemon(CONFIG).start()
    pid, gauge = daemon.pid, Gauge(daemon, engine)
    expected = Counter({("run_python", "success"): 1})  # the gauge's
    for number in range(RECENT_FOLDERS):
        assert daemon.client(*new_workspace(daemon, f"earlier-{number}")).close() == 0
    each_round = SESSIONS // ROUNDS
    deck = list(Counter(MIX).elements()) * (each_round * CALLS_EACH // sum(MIX.values()))
    shuffle = random.Random(1).shuffle
    sizes, unasked = [], 0
    started = time.monotonic()

    for first in range(0, SESSIONS, each_round):
        shuffle(deck)
        hands = [(daemon, first + n, deck[n::each_round]) for n in range(each_round)]
        with ThreadPoolExecutor(AT_ONCE) as threads:
            for session in threads.map(hold_session, *zip(*hands)):
                expected += session.rows
                unasked += session.unasked
        daemon.wait_warm()
        footprint = gauge.settle(warm=WARM + RECENT_FOLDERS, servers=1)
        sizes.append(memory(pid))
        report(f"{first + each_round} sessions: {sizes[-1] / MIB:.2f} MiB, {footprint}")

    rows = daemon.sql("SELECT tool, status, count(*) AS n FROM runs GROUP BY 1, 2")
    assert {(row["tool"], row["status"]): row["n"] for row in rows} == expected
    [runs] = daemon.sql("SELECT count(*) AS n, count(parent_id) AS inside FROM runs WHERE id > 1")
    assert runs["n"] - runs["inside"] == SESSIONS * CALLS_EACH + unasked
    assert daemon.sql("SELECT count(ended_at) AS n FROM sessions") == [
        {"n": SESSIONS + RECENT_FOLDERS + 1}
    ]
    assert daemon.sql("SELECT * FROM resumable") == []
    report(
        f"{SESSIONS * CALLS_EACH} calls, {runs['inside']} inner calls and {runs['n']} rows "
        f"in {time.monotonic() - started:.0f} s"
    )
    # What malloc keeps comes and goes by a MiB or so. A leak raises the floor.
    assert is_sanitized(pid) or min(sizes[-max(ROUNDS // 3, 1) :]) - sizes[0] <= GROWTH_MAX, sizes

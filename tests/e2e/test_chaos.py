"""The daemon, shims, guests and upstream servers are killed at random, while clients work.

SANDBOXD_TEST_SEED chooses the victims, the pauses and the calls. The scheduler has its say too.
SANDBOXD_TEST_KILLS is how many there are, a multiple of four.
"""

import contextlib
import json
import os
import random
import signal
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest
from footprint import cgroup_branches
from harness import (
    LEGACY,
    MODERN,
    THOROUGH,
    Result,
    alive,
    children,
    default_profile,
    descendants,
    initialize_params,
    proc_read,
    run_params,
    wait_for,
)
from test_kubernetes import claims  # noqa: F401
from upstreams import SCRIPTED, scripted

pytestmark = pytest.mark.warm_pool

KILLS = int(os.environ.get("SANDBOXD_TEST_KILLS", 500 if THOROUGH else 8))
SEED = int(os.environ.get("SANDBOXD_TEST_SEED", "1"))
KEEP = "--keep", "chaos"
CONFIG = {
    "mcpServers": {"own": scripted(), "common": scripted(shared=True)},
    **default_profile(
        warm=1, tools=["run_*", "write_file", "kb_write", "process"], limits={"background": 8}
    ),
}


def name_of(pid):
    return proc_read(pid, "comm").strip()


def command(text, **arguments):
    return {"name": "run_command", "arguments": {"command": text, **arguments}}


def choose_call(chance, mark):
    """The mark is in the main argument, and so in the audit's `input`."""
    pause = f"import time; time.sleep({chance.uniform(0, 0.2):.3f})"
    server = chance.choice(list(CONFIG["mcpServers"]))
    lasts = chance.choice([0.01, 0.1, 0.5, 300])
    calls = [
        run_params(f"{pause}; print('{mark}')"),
        run_params(f"{pause}; print('{mark}')", context="kept"),
        run_params(f"open('{mark}', 'w').write('x'); print('{mark}')"),
        run_params(f"await mcp_{server}.echo(); print('{mark}')", servers=[server]),
        command(f"sleep 0.05; echo {mark}"),
        command(f"sleep 0.05; echo {mark}", context="kept"),
        command(f"sleep {lasts} & echo {mark}", **chance.choice([{}, {"context": "kept"}])),
        command(
            f"sleep {lasts} && echo {mark}",
            wait=0.05,
            **{chance.choice(["background", "tty"]): True},
        ),
        {"name": "write_file", "arguments": {"path": mark, "content": "x"}},
        {"name": "kb_write", "arguments": {"uri": f"kb://chaos/notes/{mark}", "content": "x"}},
    ]
    return chance.choice(calls)


class Chaos:
    def __init__(self, daemon, engine):
        self.daemon = daemon
        self.engine = engine
        self.strangers = descendants(os.getpid()) | self.contained()
        self.over = threading.Event()
        self.mortal = set()  # shims that may be killed
        self.listener = None  # the daemon that was last seen, unless it has been killed since
        self.answers = {}  # by mark
        self.successes = 0
        self.kept = set()  # the marks that were sent to the kept workspace

    def ours(self):
        return (descendants(os.getpid()) | self.contained()) - self.strangers

    def contained(self):
        return self.engine.processes() if self.engine else set()

    def converse(self, client, chance, name, keeps):
        if client.revision == LEGACY:
            client.request("initialize", initialize_params())
        for turn in range(chance.randrange(5, 30)):
            marks = [f"mark-{name}-{turn}-{n}" for n in range(chance.randrange(1, 4))]
            self.kept.update(marks if keeps else [])
            ids = [client.send("tools/call", choose_call(chance, mark)) for mark in marks]
            for mark, id in zip(marks, ids):
                reply = self.answers[mark] = client.reply(id)
                self.successes += not reply.get("result", {}).get("isError", True)
            if self.over.is_set():
                break

    def work(self, number):
        """Only some shims may be killed, since a kill would hide an answer that never came."""
        chance = random.Random(f"{SEED} {number}")
        while not self.over.is_set():
            flags = KEEP if number < 2 else ()
            revision = chance.choice([LEGACY, MODERN])
            client = self.daemon.client(*flags, revision=revision, handshake=False)
            if number % 2:
                self.mortal.add(client.process.pid)
            try:
                self.converse(client, chance, f"{number}-{chance.getrandbits(32)}", bool(flags))
                assert client.close() in (0, 1)
                assert client.inbox == [], "these were answered twice, or never asked"
            except (AssertionError, BrokenPipeError):
                if not number % 2 or client.process.poll() is None and client.wait() >= 0:
                    raise
                assert client.wait() == -signal.SIGKILL
            finally:
                self.mortal.discard(client.process.pid)

    def victims(self, kind):
        ours = self.ours()
        if kind == "shim":
            return ours & self.mortal
        if kind == "upstream":
            return {pid for pid in ours if SCRIPTED in proc_read(pid, "cmdline")}
        if kind == "daemon":
            return ours & {self.watch_daemon()}
        launchers = set(filter(self.is_launcher, ours))
        return launchers | descendants(*launchers) | (self.contained() & ours)

    def is_launcher(self, pid):
        return self.engine.is_launcher(pid) if self.engine else name_of(pid) == "bwrap"

    def watch_daemon(self):
        """Returns the one that listens, if any does. It must go on until it is killed."""
        pid = self.daemon.pid
        assert self.listener in (None, pid), "a daemon ended by itself"
        # A dead one's socket stays open for as long as a child of its has yet to exec.
        self.listener = pid if pid and alive(pid) else None
        return self.listener

    def bury_daemon(self):
        pid, self.listener = self.listener, None
        wait_for(lambda: pid in children(os.getpid()), "the daemon to be an orphan")
        assert os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) == -signal.SIGKILL

    def kill(self, kind, chance):
        """Returns whether it hit anything."""
        victims = sorted(self.victims(kind))
        if not victims:
            return False
        pid = chance.choice(victims)
        with contextlib.suppress(ProcessLookupError), contextlib.ExitStack() as stack:
            pidfd = os.pidfd_open(pid)
            stack.callback(os.close, pidfd)
            # Asked again now that the pidfd stands for one process, whoever gets its number later.
            if pid in self.ours():
                signal.pidfd_send_signal(pidfd, signal.SIGKILL)
                return True
        return False

    def reap(self):
        """Orphans come to us. A daemon that lost the race to listen exits, but none may crash."""
        for pid in children(os.getpid()):
            name = name_of(pid)
            if name in ("sandboxd", "bwrap", "python3") and not alive(pid):
                reaped, status = os.waitpid(pid, os.WNOHANG)
                if reaped and name == "sandboxd" and os.WIFSIGNALED(status):
                    assert os.WTERMSIG(status) == signal.SIGKILL

    def strike(self, kind, chance):
        # The other kills fall on whatever is still recovering from the last.
        if chance.random() < 0.6:
            before = self.successes
            wait_for(lambda: self.successes > before, "a call to succeed")
        time.sleep(chance.uniform(0, 0.2))
        aim = random.Random(chance.random())
        wait_for(lambda: self.kill(kind, aim), f"a {kind} to kill")
        if kind == "daemon":
            self.bury_daemon()
        self.watch_daemon()
        self.reap()


def check_audit(daemon, answers):
    """Returns how many of the answers were of each kind."""
    rows = {}
    for row in daemon.sql("SELECT * FROM runs WHERE input LIKE '%mark-%'"):
        mark = row["input"][row["input"].rindex("mark-") :].rstrip("')")
        assert rows.setdefault(mark, row) is row, "a call was carried out twice"

    kinds = Counter()
    for mark, reply in answers.items():
        if "error" in reply:
            assert "sandboxd" in reply["error"]["message"], reply
            kinds["no daemon"] += 1
            continue
        result, row = Result(reply["result"]), rows[mark]
        assert result.run == row["id"]
        if result.process == result.run and result.running:  # its row has how it ended later
            assert row["status"] != "success" or row["stdout"].split() == [mark]
            kinds["background"] += 1
            continue
        assert result.status == row["status"]
        if result.running:
            assert json.loads(daemon.row(result.process)["arguments"])["left_by"] == result.run
            kinds["adopted"] += 1
        if result.status == "success" and row["tool"].startswith("run_"):
            assert result.stdout == [mark] == row["stdout"].split()
        kinds[result.status] += 1

    assert "running" not in daemon.statuses()
    assert daemon.sql("SELECT id FROM sessions WHERE ended_at IS NULL") == []
    assert daemon.sql("PRAGMA integrity_check") == [{"integrity_check": "ok"}]
    return kinds


def acknowledged_writes(daemon, chaos):
    """The files that the kept workspace's clients were told had been written."""
    rows = daemon.sql("SELECT id FROM runs WHERE tool = 'write_file' OR input LIKE 'open(%'")
    writes = {row["id"] for row in rows}
    replies = {mark: chaos.answers.get(mark, {}).get("result") for mark in chaos.kept.copy()}
    results = {mark: Result(reply) for mark, reply in replies.items() if reply}
    return {mark for mark, r in results.items() if r.status == "success" and r.run in writes}


@pytest.fixture
def runtime(runtime, request):
    """A pod keeps a workspace in a volume claim."""
    if runtime.get("runtime") != "kubernetes":
        return runtime
    request.getfixturevalue("claims")
    return {**runtime, "kubernetes": {"storage_class": "rig"}}


def test_random_kills_lose_no_answer_and_no_record_and_leave_nothing(make_daemon, engine, report):
    daemon = make_daemon(CONFIG)
    chaos, chance = Chaos(daemon, engine), random.Random(SEED)
    kinds = ["daemon", "shim", "guest", "upstream"] * (KILLS // 4)
    chance.shuffle(kinds)

    with ThreadPoolExecutor(4) as threads:
        workers = [threads.submit(chaos.work, number) for number in range(4)]
        try:
            for kind in kinds:
                chaos.strike(kind, chance)
            wait_for(lambda: acknowledged_writes(daemon, chaos), "a write that is kept")
        finally:
            chaos.over.set()
            for worker in workers:
                worker.result()

    last = daemon.client()
    # The last victim may have been a warm sandbox, whose end the daemon has yet to notice.
    wait_for(lambda: last.run("1").stdout == ["1"], "a call to succeed")
    assert last.call("run_command", command="sleep 300", background=True, wait=0).running
    branches = cgroup_branches(chaos.watch_daemon())
    last.close()
    wait_for(lambda: daemon.status()["sessions"] == 0, "the sessions to end")
    assert daemon.stop() == 0
    wait_for(lambda: not chaos.ours(), "every process to end")
    chaos.reap()
    assert not any(branch.exists() for branch in branches)

    answers = check_audit(daemon, chaos.answers)
    assert answers["success"]

    written = acknowledged_writes(daemon, chaos)
    with contextlib.closing(daemon.start().client(*KEEP)) as reader:
        assert reader.output(f"print(*{{open(mark).read() for mark in {written}}})") == "x"
    assert daemon.stop() == 0
    interrupted = daemon.statuses().count("interrupted")
    report(f"seed {SEED}, {KILLS} kills: answers {dict(answers)}, {interrupted} runs interrupted")

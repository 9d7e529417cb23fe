#!/usr/bin/python3
"""Does four jobs at ten times their usual size, and at a tenth of that. Exits 1 on a miss.

A row has the CPU time of the daemon, of all that it starts and of sandboxctl, and the peak memory
of the daemon, its helpers and sandboxctl. Growth is the full size's figure over the tenth's,
divided by the ratio of the sizes. `files` needs about 1.5 GB in /tmp, and takes all of its user's
fanotify marks.
"""

import contextlib
import hashlib
import json
import os
import signal
import sqlite3
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NoReturn

from rig import PAUSE, Child, Rig, children, parser, proc_number, timed, tool_call

GROWTH = 2
CPU_FLOOR = 0.05  # seconds; the kernel counts in hundredths
MEMORY_MAX = 1024  # MiB
TIME_MAX = 1200  # seconds for one job at one size
STALL_MAX = 2  # seconds that a call beside the job, or a refusal, may take
SAMPLE_INTERVAL = 0.2


def family(pid: int) -> list[int]:
    while os.path.exists(f"/proc/{pid}"):
        with contextlib.suppress(OSError):  # it has just ended, or one of its threads has
            return [pid, *(member for child in children(pid) for member in family(child))]
    return []


def cpu_seconds(pid: int) -> float:
    """Of a process and its descendants, ended or not."""
    ticks = 0
    for member in family(pid):
        with contextlib.suppress(OSError):
            fields = Path(f"/proc/{member}/stat").read_text().rpartition(")")[2].split()
            ticks += sum(map(int, fields[11:15]))
    return ticks / os.sysconf("SC_CLK_TCK")


@dataclass
class Row:
    cpu: float = 0
    memory: float = 0  # MiB
    stall: float = 0  # the slowest call of another session


@dataclass
class Trial:
    """One job at one size."""

    rig: Rig
    size: int
    rows: dict[str, Row] = field(default_factory=dict)
    misses: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.bystander = self.rig.lease()
        self.rig.wait_until_warm()
        self.daemon: int = self.rig.status()["pid"]
        self.commands: list[int] = []
        self.command_cpu = 0.0

    def helpers(self) -> list[int]:
        """The daemon, and the children that run its program."""
        program = str(self.rig.build / "sandboxd")
        found = []
        for pid in family(self.daemon):
            with contextlib.suppress(OSError):
                found += [pid] * (os.readlink(f"/proc/{pid}/exe") == program)
        return found

    def memory(self) -> float:
        total = 0
        for pid in self.helpers() + self.commands:
            with contextlib.suppress(OSError, ValueError):
                total += proc_number(pid, "status", "RssAnon", "RssShmem")
        return total / 1024

    def watch(self, row: Row, done: threading.Event) -> None:
        while True:
            row.memory = max(row.memory, self.memory())
            if row.memory > MEMORY_MAX:
                os.kill(os.getpid(), signal.SIGALRM)
            if done.wait(SAMPLE_INTERVAL):
                return

    def call_beside(self, row: Row, done: threading.Event) -> None:
        while not done.wait(1):
            row.stall = max(row.stall, timed(self.bystander.call))

    @contextlib.contextmanager
    def step(self, name: str) -> Iterator[None]:
        row = self.rows[name] = Row()
        done = threading.Event()
        watchers = [
            threading.Thread(target=target, args=(row, done), daemon=True)
            for target in (self.watch, self.call_beside)
        ]
        start, before = time.monotonic(), cpu_seconds(self.daemon) + self.command_cpu
        for watcher in watchers:
            watcher.start()
        try:
            yield
        finally:
            done.set()
        for watcher in watchers:
            watcher.join()
        row.cpu = cpu_seconds(self.daemon) + self.command_cpu - before
        row.memory = max(row.memory, self.memory())
        self.note(f"{name}: {row.cpu:.2f} s of CPU in {time.monotonic() - start:.1f} s")

    def note(self, text: str) -> None:
        print(f"{self.size:,}: {text}", file=sys.stderr, flush=True)

    def expect(self, holds: object, what: str) -> None:
        if not holds:
            self.misses.append(f"at {self.size:,}, not so: {what}")
            self.note(f"MISSED: {what}")

    def ctl(self, *words: object) -> str:
        """Runs sandboxctl, which must succeed, as a part of the step."""
        argv = [str(word) for word in (self.rig.build / "sandboxctl", *words)]
        with subprocess.Popen(
            argv, env=self.rig.env, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True
        ) as process:
            assert process.stdout
            self.commands = [process.pid]
            output = process.stdout.read()
            _, process.returncode, usage = os.wait4(process.pid, 0)
        self.commands = []
        self.command_cpu += usage.ru_utime + usage.ru_stime
        self.expect(process.returncode == 0, f"{' '.join(argv[1:])} succeeds")
        return output

    def expect_refusal(self, session: Child, request: bytes, *words: object) -> None:
        start = time.monotonic()
        reply = session.ask(request).decode()
        self.expect(time.monotonic() - start < STALL_MAX, "the refusal is quick")
        named = all(str(word) in reply for word in ('"isError":true', *words))
        self.expect(named, f"the refusal names {words}: {reply[:500]}")

    def folder(self, name: str) -> Path:
        return Path(self.ctl("workspace", "path", name).strip())

    def wait_for_helpers(self, option: str) -> None:
        def is_running(pid: int) -> bool:
            with contextlib.suppress(OSError):
                return option in Path(f"/proc/{pid}/cmdline").read_text()
            return False

        while any(map(is_running, self.helpers())):
            time.sleep(SAMPLE_INTERVAL)

    def wait_for_deletion(self) -> None:
        state = Path(self.rig.env["SANDBOXD_STATE_DIR"])
        while any(state.glob("trash/*")):
            time.sleep(SAMPLE_INTERVAL)
        self.expect(not [*state.glob("workspaces/*"), *state.glob("history/*")], "nothing is left")

    def audit(self) -> contextlib.closing[sqlite3.Connection]:
        return contextlib.closing(sqlite3.connect(self.rig.status()["database"], timeout=60))

    def number(self, query: str) -> int:
        with self.audit() as audit:
            return int(audit.execute(query).fetchone()[0])


def command(text: str, **arguments: object) -> bytes:
    return tool_call("run_command", command=text, **arguments)


def result(session: Child, request: bytes) -> dict[str, Any]:
    """Passes over the progress that comes before it."""
    session.tell(request)
    while True:
        for message in map(json.loads, session.hear().splitlines()):
            if "result" in message:
                return dict(message["result"])


def succeed(session: Child, request: bytes) -> str:
    reply = result(session, request)
    if reply.get("isError"):
        sys.exit(f"the call failed: {reply}")
    return json.dumps(reply)


def call_once(rig: Rig, name: str, text: str) -> str:
    with contextlib.closing(rig.connect("--keep", name)) as session:
        return succeed(session, command(text))


def fill(top: Path, count: int) -> None:
    """Nine in ten are empty, which spares the disk."""
    for first in range(0, count, 100):
        folder = f"{top}/{first // 10_000}/{first}"
        os.makedirs(folder)
        for number in range(first, first + 100):
            file = os.open(f"{folder}/{number}", os.O_WRONLY | os.O_CREAT, 0o644)
            os.write(file, b"" if number % 10 else b"%d\n" % number)
            os.close(file)


def files(trial: Trial) -> None:
    rig = trial.rig
    call_once(rig, "large", "echo first > note")
    trial.ctl("workspace", "stop", "large")
    top = trial.folder("large")
    fill(top, trial.size)
    owner = top.stat()
    if owner.st_uid != os.getuid():  # under root, code runs as another user
        subprocess.check_call(["chown", "-R", f"{owner.st_uid}:{owner.st_gid}", top])

    with trial.step("first call"):
        session = rig.connect("--keep", "large")
        succeed(session, command("true"))
    with trial.step("20 calls that change a file"):
        for number in range(20):
            reply = succeed(session, command(f"echo {number} > note"))
    trial.expect("note" in reply, "the change is in the result")
    with trial.step("`undo` of one"):
        trial.ctl("undo", trial.number("SELECT max(run_id) FROM changes"))
    trial.expect((top / "note").read_text() == "18\n", "the undo restores the file")
    # That overflows the kernel's queue of notices, so the folder is walked at either size.
    with trial.step("a call that deletes 20,000"):
        succeed(session, command("rm -r 0 1", timeout=120))
    with trial.step("`undo` of that"):
        trial.ctl("undo", trial.number("SELECT max(run_id) FROM changes"))
    back = sum(len(names) for name in "01" for _, _, names in os.walk(top / name))
    trial.expect(back == 20_000, "the undo restores them all")
    with trial.step("`list_files`, recursive"):
        reply = succeed(session, tool_call("list_files", recursive=True))
    trial.expect("1000" in reply.replace(",", "")[-1000:], "the listing names its limit")
    with trial.step("`workspace list`"):
        trial.expect("large" in trial.ctl("workspace", "list"), "it is listed")
    session.close()
    # The daemon keeps a helper only if the files fit in half of the user's fanotify marks.
    with trial.step("stop, and wake with a new helper"):
        trial.ctl("workspace", "stop", "large")
        trial.ctl("reload")
        call_once(rig, "large", "grep 18 note")
    with trial.step("`workspace delete`, until the files are gone"):
        trial.ctl("workspace", "delete", "large", "--yes")
        trial.wait_for_deletion()


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def seed_runs(trial: Trial, top: Path) -> None:
    """Goes on from a real run that wrote 0 to `note`. Each writes the next number, a day ago."""
    versions = [b"%d\n" % number for number in range(trial.size + 1)]
    (index,) = Path(trial.rig.env["SANDBOXD_STATE_DIR"]).glob("history/*/index.db")
    with contextlib.closing(sqlite3.connect(index, timeout=60)) as store, store:
        changed_at = int((time.time() - 86400) * 1e6)
        for number, content in enumerate(versions[1:]):
            row = digest(content), len(content), changed_at + number
            store.execute("INSERT INTO contents VALUES (NULL, ?, ?, ?)", row)
            store.execute("INSERT INTO small VALUES (last_insert_rowid(), ?)", [content])
        store.execute("UPDATE folder SET stored_bytes = (SELECT sum(size) FROM contents)")
    real = trial.number("SELECT max(id) FROM changes")
    with trial.audit() as audit, audit:
        for before, after in zip(versions, versions[1:], strict=False):
            run = audit.execute(SEED_RUN, [real]).lastrowid
            change = run, len(before), len(after), digest(before), digest(after), real
            audit.execute(SEED_CHANGE, change)
    (top / "note").write_bytes(versions[-1])


SEED_RUN = """
INSERT INTO runs (session_id, tool, status, exit_code, input, started_at)
SELECT session_id, tool, status, 0, input, strftime('%Y-%m-%d %H:%M:%f', 'now', '-1 day')
FROM runs WHERE id = (SELECT run_id FROM changes WHERE id = ?)
"""
SEED_CHANGE = """
INSERT INTO changes (run_id, size_before, size_after, hash_before, hash_after, path, kind, folder,
  restorable, scope, mode_before, mode_after, uid_before, uid_after, gid_before, gid_after)
SELECT ?, ?, ?, ?, ?, path, 'modified', folder,
  1, scope, mode_after, mode_after, uid_after, uid_after, gid_after, gid_after
FROM changes WHERE id = ?
"""


def runs(trial: Trial) -> None:
    rig = trial.rig
    call_once(rig, "long", "echo 0 > note")
    trial.ctl("workspace", "stop", "long")
    top = trial.folder("long")
    seed_runs(trial, top)
    old = trial.number("SELECT max(session_id) FROM runs")

    with trial.step("20 further calls that change a file"):
        session = rig.connect("--keep", "long")
        for number in range(20):
            succeed(session, command(f"echo further {number} > other"))
    last = trial.number("SELECT max(run_id) FROM changes")
    with trial.step("`audit --path`, `diff` and `undo` of one"):
        trial.expect("note" in trial.ctl("audit", "--path", "note"), "the runs are found")
        trial.expect("+further 19" in trial.ctl("diff", last), "the diff has the change")
        trial.ctl("undo", last)
    with trial.step("`diff` of all"):
        trial.expect(f"+{trial.size}\n" in trial.ctl("diff", "--since", "2d"), "the diff is net")
    with trial.step("`audit export --session`"):
        exported = trial.ctl("audit", "export", "--session", old)
    trial.expect(exported.count("\n") > trial.size, "all are exported")
    with trial.step("`undo` of all"):
        trial.ctl("undo", "--session", old)
    trial.expect(not (top / "note").exists(), "the undo goes back to before the first run")
    session.close()
    with trial.step("dropping their contents"):
        rig.configure({"history": {"max_age": "1h"}})
        trial.ctl("reload")
        while trial.number("SELECT count(*) FROM changes WHERE restorable") > 100:
            trial.wait_for_helpers("--history-sweep")
    with trial.step("`audit prune`"):
        trial.ctl("audit", "prune", "--older-than", "1h")
    trial.expect(trial.number("SELECT count(*) FROM changes") < 100, "their records are gone")


def descriptors(pid: int) -> int:
    return len(os.listdir(f"/proc/{pid}/fd"))


def refuse_a_sandbox_too_many(trial: Trial, names: list[str]) -> None:
    """Three are kept busy, and the session beside the job has one."""
    profile = {"warm": 0, "limits": {"background": 1}}
    trial.rig.configure({"max_sandboxes": 4, "profiles": {"default": profile}})
    trial.ctl("reload")
    stay = command("sleep 600", background=True, wait=0)
    succeed(trial.bystander, stay)
    for name in names[:3]:
        with contextlib.closing(trial.rig.connect("--keep", name)) as session:
            succeed(session, stay)
    with contextlib.closing(trial.rig.connect("--keep", names[3])) as session:
        trial.expect_refusal(session, stay, "all 4 sandboxes", "max_sandboxes")
    for name in names[:3]:
        trial.ctl("workspace", "stop", name)


def workspaces(trial: Trial) -> None:
    rig = trial.rig
    names = [f"kept{number}" for number in range(trial.size)]
    at_first = descriptors(trial.daemon)

    def note_holdings(when: str) -> None:
        held = descriptors(trial.daemon), len(trial.helpers()) - 1, len(family(trial.daemon))
        trial.note("{}: {} descriptors, {} helpers, {} processes".format(when, *held))

    with trial.step("making each"):
        for name in names:
            call_once(rig, name, f"echo {name} > note")
    note_holdings("all running")
    with trial.step("`workspace list`"):
        listed = json.loads(trial.ctl("workspace", "list", "--json"))
    trial.expect(all(f'"{name}"' in json.dumps(listed) for name in names), "all are listed")
    with trial.step("stopping each"):
        for name in names:
            trial.ctl("workspace", "stop", name)
        trial.wait_for_helpers("--history-helper")
    note_holdings("all stopped")
    trial.expect(descriptors(trial.daemon) < at_first + 10, "stopped ones hold no descriptors")
    with trial.step("waking each, with room for 8 sandboxes"):
        rig.configure({"max_sandboxes": 8})
        trial.ctl("reload")
        for name in names:
            call_once(rig, name, f"grep -x {name} note")
    note_holdings("all woken")
    refuse_a_sandbox_too_many(trial, names)
    with trial.step("deleting each"):
        for name in names:
            trial.ctl("workspace", "delete", name, "--yes")
        trial.wait_for_deletion()


CHATTER = 64 << 20  # bytes from each process


def chatty(trial: Trial) -> None:
    rig = trial.rig
    profile = {"tools": ["run_*", "process"], "limits": {"background": trial.size}}
    rig.configure({"profiles": {"default": profile}})
    trial.ctl("reload")
    session = rig.lease()
    talk = f"read go; yes a line of the log | head -c {CHATTER}; touch said.$$; read go"
    start = command(talk, background=True, wait=0)
    ids = [result(session, start)["structuredContent"]["process"] for _ in range(trial.size)]
    trial.expect_refusal(session, start, f"limit of {trial.size} ", "limits.background")
    used = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
    before = trial.number(used)

    with trial.step(f"{CHATTER >> 20} MiB from each, unread"):
        for process in ids:
            succeed(session, tool_call("process", id=process, input="\n", wait=0))
        slowest, said = 0.0, ""
        while f"{trial.size} said" not in said:
            asked = time.monotonic()
            said = succeed(session, command("echo $(ls | wc -l) said"))
            slowest = max(slowest, time.monotonic() - asked)
            time.sleep(25 * PAUSE)
    trial.note(f"the slowest quiet call in that workspace: {slowest:.2f} s")
    trial.expect(slowest < STALL_MAX, "a quiet call in that workspace is answered")
    with trial.step("reading and ending each"):
        for process in ids:
            reply = succeed(session, tool_call("process", id=process, input="\n", wait=30))
            trial.expect("a line of the log" in reply and len(reply) < 200_000, "output is capped")
    growth = (trial.number(used) - before) / 2**20
    trial.note(f"the audit grew by {growth:.1f} MiB")
    trial.expect(growth < 1.5 * trial.size, "the audit keeps at most audit.max_output of each")


@dataclass
class Job:
    run: Callable[[Trial], None]
    tenth: int
    full: int


JOBS = {
    "files": Job(files, 100_000, 1_000_000),
    "runs": Job(runs, 10_000, 100_000),
    "workspaces": Job(workspaces, 10, 100),
    "chatty": Job(chatty, 2, 16),
}


def give_up(*_: object) -> NoReturn:
    sys.exit(f"the job took over {TIME_MAX} s or {MEMORY_MAX} MiB")


def attempt(build: Path, job: Job, size: int) -> Trial:
    signal.alarm(TIME_MAX)
    with Rig(build) as rig:
        trial = Trial(rig, size)
        job.run(trial)
    signal.alarm(0)
    return trial


def report(name: str, small: Trial, large: Trial) -> bool:
    """Returns whether a target was missed."""
    scale = large.size / small.size
    misses = small.misses + large.misses
    print(
        f"\n| {name}: {small.size:,}, {large.size:,} | CPU s | growth | MiB | growth | beside, s |"
    )
    print("|---|--:|--:|--:|--:|--:|")
    for step, full in large.rows.items():
        tenth = small.rows[step]
        cpu = full.cpu / max(tenth.cpu, CPU_FLOOR) / scale
        memory = full.memory / tenth.memory / scale
        print(
            f"| {step} | {tenth.cpu:.2f}, {full.cpu:.2f} | {cpu:.2f} "
            f"| {tenth.memory:.0f}, {full.memory:.0f} | {memory:.2f} | {full.stall:.2f} |"
        )
        if max(cpu, memory) > GROWTH:
            misses.append(f"{step} grows over {GROWTH} times as fast as the job")
        if full.stall > STALL_MAX:
            misses.append(f"{step} held up another session for over {STALL_MAX} s")
    for miss in misses:
        print(f"MISSED: {miss}")
    return bool(misses)


def main() -> bool:
    arguments = parser(__doc__, rounds=1)
    arguments.add_argument("--only", nargs="+", choices=JOBS, default=list(JOBS))
    options = arguments.parse_args()
    signal.signal(signal.SIGALRM, give_up)
    missed = False
    for name in options.only:
        job = JOBS[name]
        small, large = (attempt(options.build, job, size) for size in (job.tenth, job.full))
        missed |= report(name, small, large)
    return missed


if __name__ == "__main__":
    sys.exit(main())

"""Drives the three programs from outside, as users and MCP clients do.

SANDBOXD_BUILD          the folder that holds the programs (default: build)
SANDBOXD_TEST_SLOWDOWN  how many times slower than usual this machine is (default: 1)
SANDBOXD_TEST_THOROUGH  if set, tests that come in two sizes run at the larger
SANDBOXD_TEST_RUNTIME   the runtime of tests that name none: bwrap (the default), or one that
                        engines.shared() knows
"""

import contextlib
import ctypes
import itertools
import json
import os
import re
import secrets
import shutil
import signal
import socket
import sqlite3
import struct
import subprocess
import tempfile
import textwrap
import threading
import time
from dataclasses import dataclass
from pathlib import Path
from subprocess import DEVNULL, PIPE

import pytest

ROOT = Path(__file__).resolve().parents[2]
BUILD = (ROOT / os.environ.get("SANDBOXD_BUILD", "build")).resolve()
SLOWDOWN = float(os.environ.get("SANDBOXD_TEST_SLOWDOWN", "1"))
THOROUGH = bool(os.environ.get("SANDBOXD_TEST_THOROUGH"))
BYTECODE = "guest-bytecode"  # in the state folder
RUNTIME = os.environ.get("SANDBOXD_TEST_RUNTIME", "bwrap")
PATIENCE = 20 * SLOWDOWN
PYTHON_PREFIX = os.environ.get("SANDBOXD_TEST_PYTHON")  # for sandboxes, in place of the system's
PYTHON = f"{PYTHON_PREFIX or '/usr'}/bin/python3"
KIB, MIB = 1 << 10, 1 << 20

HANDSHAKE_REVISIONS = ["2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25"]
LEGACY, MODERN = "2025-11-25", "2026-07-28"
REVISIONS = [*HANDSHAKE_REVISIONS, MODERN]
META = "io.modelcontextprotocol/"
CLIENT_INFO = {"name": "e2e", "version": "1"}

SANITIZER_REPORT = re.compile(r"runtime error:|(Address|Leak|UndefinedBehavior)Sanitizer")

needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="rig: needs root")
thorough = pytest.mark.skipif(not THOROUGH, reason="rig: needs SANDBOXD_TEST_THOROUGH=1")


def scaled(seconds):
    return round(seconds * SLOWDOWN, 6)


def wait_for(condition, what, patience=PATIENCE):
    """Polls until condition() is true, and returns its value."""
    deadline = time.monotonic() + patience
    asked = time.monotonic()
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        # A condition that starts a program would take the CPU from what it waits for.
        time.sleep(max(scaled(0.01), min(time.monotonic() - asked, 0.5)))
        asked = time.monotonic()
    return value


def merged(base, changes):
    result = dict(base)
    for key, value in changes.items():
        both = isinstance(value, dict) and isinstance(base.get(key), dict)
        result[key] = merged(base[key], value) if both else value
    return result


def default_profile(**keys):
    """A config that sets these keys of the default profile."""
    return {"profiles": {"default": keys}}


# Host processes


def proc_read(pid, name):
    """A file of /proc/PID, empty once the process is gone."""
    try:
        with open(f"/proc/{pid}/{name}", "rb", buffering=0) as file:
            return file.readall().decode(errors="replace")
    except (FileNotFoundError, ProcessLookupError):
        return ""


def proc_status(pid):
    """/proc/PID/status, each value split into words."""
    rows = (line.partition(":") for line in proc_read(pid, "status").splitlines())
    return {key: value.split() for key, _, value in rows}


def alive(pid):
    """A zombie's other threads may still hold its files and locks."""
    status = proc_status(pid)
    return status.get("State", ["Z"])[0] not in "ZX" or int(status.get("Threads", [0])[0]) > 1


def all_pids():
    return [int(name) for name in os.listdir("/proc") if name.isdigit()]


def descendants(*ancestors):
    children = {}
    for pid in all_pids():
        if fields := proc_read(pid, "stat").rpartition(")")[2].split():
            children.setdefault(int(fields[1]), []).append(pid)
    found = [pid for ancestor in ancestors for pid in children.get(ancestor, [])]
    for pid in found:
        found.extend(children.get(pid, []))
    return {pid for pid in found if alive(pid)}


def children(pid):
    """Unlike descendants(), with those that have ended and not been reaped."""
    return [int(child) for child in proc_read(pid, f"task/{pid}/children").split()]


def all_cgroup_folders(pid):
    rows = (line.split(":", 2) for line in proc_read(pid, "cgroup").split())
    return {Path(f"/sys/fs/cgroup/{controllers}{path}") for _, controllers, path in rows}


def cgroup_folders(pid):
    """The cgroups of a sandbox's process that the daemon made for that sandbox."""
    return {each for each in all_cgroup_folders(pid) if each.parent.name.startswith("sandboxd-")}


def cgroup_limits(pid):
    """The limits of a sandbox's process, by the name of their file."""
    names = "*limit_in_bytes", "*.max", "cpu.cfs_*_us"
    folders = all_cgroup_folders(pid)
    files = (file for folder in folders for name in names for file in folder.glob(name))
    return {file.name: file.read_text() for file in files}


def cpu_quota(pid):
    """The quota and the period of a sandbox's process, in microseconds."""
    limits = cgroup_limits(pid)
    both = limits.get("cpu.max") or limits["cpu.cfs_quota_us"] + limits["cpu.cfs_period_us"]
    return tuple(map(int, both.split()))


def processes_named(name):
    return [pid for pid in all_pids() if proc_read(pid, "comm").strip() == name and alive(pid)]


def is_init(pid):
    """Whether this host process is PID 1 of a sandbox."""
    ids = proc_status(pid).get("NSpid", [])
    return len(ids) > 1 and ids[-1] == "1"


def adopt_orphans():
    """Makes detached daemons our children, so that none escapes and exit statuses can be read."""
    pr_set_child_subreaper = 36
    assert ctypes.CDLL(None).prctl(pr_set_child_subreaper, 1, 0, 0, 0) == 0


# MCP


class Result:
    """A tool's result, with the empty fields that the server leaves out filled in."""

    def __init__(self, raw):
        self.raw = raw
        self.text = "".join(block["text"] for block in raw["content"] if block["type"] == "text")
        self.data = raw.get("structuredContent", {})
        self.status = self.data.get("status")
        self.run = self.data.get("run")
        self.error = self.data.get("error", "")
        self.exit_code = self.data.get("exitCode", 0)
        self.stdout = self.data.get("stdout", [])
        self.stderr = self.data.get("stderr", [])
        self.breaches = self.data.get("breaches", [])
        self.notices = self.data.get("notices", [])
        self.process = self.data.get("process")
        self.running = self.data.get("running", False)

    def __repr__(self):
        return f"Result({self.raw!r:.3000})"


@dataclass
class HeldCall:
    """A call that is running now, and has a detached child that ignores SIGTERM."""

    id: int
    name: str
    child: int  # the pids are the host's
    init: int


HOLD = """
import os, signal, time
if os.fork() == 0:
    os.setsid()
    if os.fork() == 0:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        with open("/proc/self/comm", "w") as comm:
            comm.write({name!r})
        time.sleep({seconds})
    os._exit(0)
while not os.path.exists("/tmp/{name}"):
    time.sleep(0.01)
print("released")
"""


class Client:
    """An MCP client on one shim. Requests may overlap: send() several, then reply() to each."""

    def __init__(self, process, revision):
        self.process = process
        self.revision = revision
        self.inbox = []  # what has arrived and not been taken, notifications included
        self._ids = itertools.count(1)
        self._unanswered = set()
        self._changed = threading.Condition()
        self._ended = False
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def _read(self):
        try:
            for line in self.process.stdout:
                message = json.loads(line.decode())
                with self._changed:
                    self.inbox.append(message)
                    self._changed.notify_all()
        finally:
            self.process.stdout.close()
            with self._changed:
                self._ended = True
                self._changed.notify_all()

    def write(self, message):
        """Sends bytes as they are, and anything else as a line of JSON."""
        data = message if isinstance(message, bytes) else json.dumps(message).encode() + b"\n"
        self.process.stdin.write(data)
        self.process.stdin.flush()

    def take(self, wanted=lambda message: True):
        """Waits for the first message that is wanted, and removes it from the inbox."""
        with self._changed:
            self._changed.wait_for(lambda: self._ended or any(map(wanted, self.inbox)), PATIENCE)
            for index, message in enumerate(self.inbox):
                if wanted(message):
                    return self.inbox.pop(index)
        raise AssertionError(f"no such message; ended: {self._ended}, inbox: {self.inbox!r:.2000}")

    def send(self, method, params=None):
        """Sends a request and returns its id."""
        id = next(self._ids)
        self._unanswered.add(id)
        self.write(request(id, method, params, self.revision))
        return id

    def notify(self, method, params=None):
        self.write({"jsonrpc": "2.0", "method": method, "params": params or {}})

    def reply(self, id):
        self._unanswered.discard(id)
        return self.take(lambda m: isinstance(m, dict) and "method" not in m and m.get("id") == id)

    def request(self, method, params=None):
        return self.reply(self.send(method, params))

    def handshake(self):
        if self.revision == MODERN:
            return self.request("server/discover")
        reply = self.request("initialize", initialize_params(self.revision))
        self.notify("notifications/initialized")
        return reply

    def result(self, id):
        reply = self.reply(id)
        assert "result" in reply, reply
        return Result(reply["result"])

    def call(self, tool, /, **arguments):
        return self.result(self.send("tools/call", {"name": tool, "arguments": arguments}))

    def start(self, code, **arguments):
        """Starts run_python and returns the request's id."""
        return self.send("tools/call", run_params(textwrap.dedent(code), **arguments))

    def run(self, code, **arguments):
        return self.result(self.start(code, **arguments))

    def output(self, code, **arguments):
        """The stdout of code that must succeed."""
        result = self.run(code, **arguments)
        assert result.status == "success", result
        return "\n".join(result.stdout)

    def hold(self, **arguments):
        """Starts a call that lasts until release(), and waits until it runs."""
        name = f"held-{secrets.token_hex(4)}"
        id = self.start(HOLD.format(name=name, seconds=3 * PATIENCE), **arguments)
        [child] = wait_for(lambda: processes_named(name), "the held call to start")
        init = child
        while not is_init(init):
            init = int(proc_status(init).get("PPid", [child])[0])
            assert init and alive(child), "the held call is not running in a sandbox"
        return HeldCall(id, name, child, init)

    def release(self, held):
        self.output(f"open('/tmp/{held.name}', 'w').close()")
        return self.result(held.id)

    def cancel(self, id):
        self.notify("notifications/cancelled", {"requestId": id})

    def abandon(self):
        """Cancels what is outstanding, which the shim would wait for at end of input."""
        with contextlib.suppress(BrokenPipeError, ValueError):  # it has exited, or been closed
            for id in sorted(self._unanswered, reverse=True):
                self.cancel(id)

    def close(self):
        """Ends the shim's input, and returns its exit status."""
        self.process.stdin.close()
        return self.wait()

    def wait(self):
        """Reads the shim's output to its end, and returns its exit status."""
        status = self.process.wait(PATIENCE)
        self._reader.join(PATIENCE)
        return status


def request(id, method, params=None, revision=LEGACY):
    params = params or {}
    if revision == MODERN:
        meta = {"protocolVersion": MODERN, "clientCapabilities": {}, "clientInfo": CLIENT_INFO}
        params = merged({"_meta": {META + key: value for key, value in meta.items()}}, params)
    return {"jsonrpc": "2.0", "id": id, "method": method, "params": params}


def initialize_params(revision=LEGACY):
    return {"protocolVersion": revision, "capabilities": {}, "clientInfo": CLIENT_INFO}


def run_params(code, **arguments):
    return {"name": "run_python", "arguments": {"code": code, **arguments}}


def script(*codes):
    """A whole session as bytes: the handshake, then one call per code with ids from 1."""
    messages = [
        request(0, "initialize", initialize_params()),
        {"jsonrpc": "2.0", "method": "notifications/initialized"},
        *(request(id, "tools/call", run_params(code)) for id, code in enumerate(codes, 1)),
    ]
    return "".join(json.dumps(message) + "\n" for message in messages).encode()


# The daemon


class Daemon:
    """A private socket, state folder, config and home, and every process started against them.

    Nothing runs until start(), or until a shim starts the daemon. `user` is a uid for root to
    run a program as; it defaults to the daemon's.
    """

    bytecode = b""  # the guest's, from an earlier test: compiling it takes as long as most tests

    def __init__(self, config=None, *, base=None, env=None, user=None):
        # Not pytest's tmp_path: a socket's path is limited to 107 bytes.
        self.root = Path(tempfile.mkdtemp(prefix="sbx-", dir="/tmp"))
        self.user = user
        self.socket = self.root / "run/sock"
        self.state = self.root / "state"
        self.database = self.state / "audit.db"
        self.config = self.root / "config.json"
        self.home = self.root / "home"
        self.logs = self.root / "logs"
        self.process = None
        self._base = base or {}
        self._spawned = []
        self._clients = []

        for folder, mode in (self.root, 0o755), (self.home, 0o700), (self.logs, 0o1777):
            folder.mkdir(exist_ok=True)
            folder.chmod(mode)
            if user is not None:
                os.chown(folder, user, user)
        self.configure(config or {})

        reports = f"log_path={self.logs}/sanitizer"
        session_bus = ("XDG_RUNTIME_DIR", "DBUS_SESSION_BUS_ADDRESS") if user is None else ()
        self.env = {
            "PATH": "/usr/bin:/bin",
            "HOME": str(self.home),
            "SANDBOXD_SOCKET": str(self.socket),
            "SANDBOXD_STATE_DIR": str(self.state),
            "SANDBOXD_CONFIG": str(self.config),
            "ASAN_OPTIONS": f"{reports}:detect_leaks=1",
            "UBSAN_OPTIONS": f"{reports}:halt_on_error=1:print_stacktrace=1",
            **{name: os.environ[name] for name in session_bus if name in os.environ},
            **(env or {}),
        }

    def configure(self, config):
        """Writes the config file: bytes as they are, a dict on top of the base config."""
        if not isinstance(config, bytes):
            config = json.dumps(merged(self._base, config)).encode()
        self.config.write_bytes(config)

    def program(self, name, user=None):
        if user is None:
            return BUILD / name
        copies = self.root / "bin"  # the build folder may be closed to other users
        if not copies.exists():
            copies.mkdir()
            for each in "sandboxd", "sandbox-mcp", "sandboxctl":
                shutil.copy(BUILD / each, copies)
        return copies / name

    def spawn(self, name, *args, env=None, user=None, **options):
        """Starts one of the programs. A value of None in `env` removes the variable."""
        user = self.user if user is None else user
        if user is not None:
            options.update(user=user, group=user, extra_groups=[])
        env = {key: value for key, value in {**self.env, **(env or {})}.items() if value}
        with open(self.logs / f"{name}.log", "ab") as log:
            options = {"stdin": DEVNULL, "stdout": log, "stderr": log, "cwd": self.root, **options}
            process = subprocess.Popen([self.program(name, user), *args], env=env, **options)
        self._spawned.append(process)
        return process

    def execute(self, name, *args, input=b"", text=True, **options):
        """Runs one of the programs to its end."""
        options = {"stdin": PIPE, "stdout": PIPE, "stderr": PIPE, **options}
        process = self.spawn(name, *map(str, args), **options)
        stdout, stderr = process.communicate(input, PATIENCE)
        assert not SANITIZER_REPORT.search(stderr.decode(errors="replace")), stderr
        if text:
            stdout, stderr = stdout.decode(), stderr.decode()
        return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)

    def ctl(self, *args, **options):
        return self.execute("sandboxctl", *args, **options)

    def ctl_json(self, *args, **options):
        done = self.ctl(*args, "--json", **options)
        assert done.returncode == 0, done
        return json.loads(done.stdout)

    def status(self):
        return self.ctl_json("status")

    def pool(self, profile="default"):
        return next(pool for pool in self.status()["pools"] if pool["profile"] == profile)

    def wait_warm(self):
        def full():
            pool = self.pool()
            return pool["warm"] == pool["target"]

        wait_for(full, "the pool to fill")

    def client(self, *args, revision=LEGACY, handshake=True, **options):
        process = self.spawn("sandbox-mcp", *args, stdin=PIPE, stdout=PIPE, **options)
        client = Client(process, revision)
        self._clients.append(client)
        if handshake:
            reply = client.handshake()
            assert "result" in reply, reply
        return client

    def sql(self, query, *parameters):
        """Rows of the audit database, as dicts."""
        uri = f"file:{self.database}?mode=ro"
        with contextlib.closing(sqlite3.connect(uri, uri=True, timeout=PATIENCE)) as database:
            database.row_factory = sqlite3.Row
            return [dict(row) for row in database.execute(query, parameters)]

    def row(self, run):
        [row] = self.sql("SELECT * FROM runs WHERE id = ?", run)
        return row

    def statuses(self):
        return [row["status"] for row in self.sql("SELECT status FROM runs ORDER BY id")]

    def log(self, name="sandboxd"):
        """What that program has written to stderr."""
        return (self.logs / f"{name}.log").read_text(errors="replace")

    @property
    def pid(self):
        """The process that listens on the socket, whoever started it, or None."""
        with socket.socket(socket.AF_UNIX) as probe:
            try:
                probe.connect(str(self.socket))
            except (FileNotFoundError, ConnectionRefusedError, NotADirectoryError):
                return None
            credentials = probe.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
        return struct.unpack("3i", credentials)[0]

    def inits(self):
        """The host pids of the sandboxes' PID 1."""
        return set(filter(is_init, descendants(self.pid)))

    def _give_bytecode(self):
        if Daemon.bytecode and self.user is None and not os.path.lexists(self.state):
            self.state.mkdir(0o700)
            (self.state / BYTECODE).touch(0o600)
            (self.state / BYTECODE).write_bytes(Daemon.bytecode)

    def _keep_bytecode(self):
        with contextlib.suppress(OSError):
            Daemon.bytecode = (self.state / BYTECODE).read_bytes()

    def start(self, **options):
        self._give_bytecode()
        self.process = self.spawn("sandboxd", **options)
        wait_for(lambda: self.process.poll() is not None or self.pid, "the daemon to listen")
        assert self.process.poll() is None, self.log()
        self.status()  # answered only once start-up is complete
        return self

    def stop(self, how=signal.SIGTERM):
        """Signals the daemon and returns its exit status, or None if a live shim is its parent."""
        pid = self.pid
        assert pid in descendants(os.getpid()), "the daemon is not running"
        os.kill(pid, how)
        if self.process and self.process.pid == pid:
            process, self.process = self.process, None
            return process.wait(PATIENCE)
        wait_for(lambda: not alive(pid), "the daemon to exit")
        with contextlib.suppress(ChildProcessError):
            return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        return None

    def close(self):
        """Stops everything, and fails if a program crashed or a sanitizer spoke."""
        try:
            for client in self._clients:
                client.abandon()
            crashed = [p for p in self._spawned if p is not self.process and not _finish(p)]
            process = self.process
            if self.pid:
                assert self.stop() == 0, "the daemon did not exit cleanly on SIGTERM"
            assert not process or process.wait(PATIENCE) == 0, "the daemon died"
            assert not crashed, crashed
            self._keep_bytecode()
        finally:
            files = [*self.logs.iterdir(), *self.state.glob("*.log")]
            logs = "".join(
                f"--- {file.name}\n{text}"
                for file in files
                if (text := file.read_text(errors="replace"))
            )
            print(logs[-20000:])  # pytest shows it when the test has failed
            shutil.rmtree(self.root, ignore_errors=True)
            assert not SANITIZER_REPORT.search(logs), logs


def _finish(process):
    """Ends a process, by end of input if that is enough, so that it gets to report leaks."""
    if process.stdin:
        with contextlib.suppress(BrokenPipeError):
            process.stdin.close()
    try:
        process.wait(scaled(2))
    except subprocess.TimeoutExpired:
        process.kill()
        process.wait()
    return -process.returncode not in (signal.SIGSEGV, signal.SIGABRT, signal.SIGBUS)

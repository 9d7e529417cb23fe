#!/usr/bin/python3
"""Measures calls through the shim, with the audit on, interleaved with their baselines.

Times are given against B, the start of an unsandboxed interpreter, so that they compare across
machines. Exits 1 if a target is missed. To add a measurement, add a row to SCENARIOS.
"""

import argparse
import contextlib
import json
import os
import platform
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

BASELINE = ["/usr/bin/python3", "-I", "-S", "-c", "print(1)"]
PAUSE = 0.02  # stands for an agent's thinking, in which the next worker is forked
BURST = 20

BWRAP = (
    "bwrap --unshare-all --die-with-parent --ro-bind /usr /usr --symlink usr/lib /lib"
    " --symlink usr/lib64 /lib64 --proc /proc --dev /dev --tmpfs /tmp"
).split()

# The least that a fresh process per call can cost: no sandbox, protocol, limits or record.
FORK_SERVER = """
import os
while True:
    if os.fork() == 0:
        code = os.read(0, 4096)
        exec(code)
        os._exit(not code)
    if os.wait()[1]:
        break
    os.write(1, b"done\\n")
"""


def line(**message):
    return json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n"


def tool_call(name, **arguments):
    return line(id=1, method="tools/call", params={"name": name, "arguments": arguments})


def run_python(code, **arguments):
    return tool_call("run_python", code=code, **arguments)


CLIENT = {"name": "bench", "version": "1"}
INITIALIZE = line(
    id=0,
    method="initialize",
    params={"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": CLIENT},
)
INITIALIZED = line(method="notifications/initialized")
CALL = run_python("print(1)")
IN_CONTEXT = run_python("print(1)", context="kept")
DATA_FRAME = "import pandas as pd; print(pd.DataFrame({'a': [1, 2, 3]}).a.sum())"
WRITE_LARGE = tool_call("write_file", path="large", content=("x" * 99 + "\n") * 100_000)
READ_LARGE = run_python("assert len(open('large').read()) == 10_000_000")
HAS_PANDAS = Path("/usr/lib/python3/dist-packages/pandas").exists()
CONFIG = {"profiles": {"pandas": {"preload": ["pandas"], "warm": 0}}}


class Child:
    """A process behind two pipes, with as little as possible between it and the clock."""

    def __init__(self, argv, env):
        stdin, self.requests = os.pipe()
        self.replies, stdout = os.pipe()
        actions = [(os.POSIX_SPAWN_DUP2, stdin, 0), (os.POSIX_SPAWN_DUP2, stdout, 1)]
        self.pid = os.posix_spawnp(argv[0], argv, env, file_actions=actions)
        os.close(stdin)
        os.close(stdout)

    def ask(self, request, end=b"\n"):
        os.write(self.requests, request)
        reply = b""
        while not reply.endswith(end):
            if not (more := os.read(self.replies, 1 << 16)):
                sys.exit(f"no answer to {request!r}")
            reply += more
        return reply

    def call(self, request=CALL):
        if b'"success"' not in (reply := self.ask(request)):
            sys.exit(f"the call failed: {reply!r}")

    def close(self):
        os.close(self.requests)
        os.waitpid(self.pid, 0)
        os.close(self.replies)


class Rig(contextlib.ExitStack):
    """A private daemon, and the processes that last for the whole benchmark."""

    def __init__(self, build):
        super().__init__()
        self.build = build

    def start(self):
        folder = self.enter_context(tempfile.TemporaryDirectory(prefix="sbx-", dir="/tmp"))
        Path(folder, "config.json").write_text(json.dumps(CONFIG))
        self.env = {
            "PATH": "/usr/bin:/bin",
            "HOME": folder,
            "SANDBOXD_SOCKET": f"{folder}/sock",
            "SANDBOXD_STATE_DIR": f"{folder}/state",
            "SANDBOXD_CONFIG": f"{folder}/config.json",
        }
        self.callback(self.ctl, "stop")
        self.session = self.connect()
        self.callback(self.session.close)
        self.session.call()
        self.with_context = self.connect()
        self.callback(self.with_context.close)
        self.with_context.call(IN_CONTEXT)
        if HAS_PANDAS:
            self.with_pandas = self.connect("--profile", "pandas")
            self.callback(self.with_pandas.close)
            self.with_pandas.call()
        self.fork_server = Child([*BASELINE[:3], "-u", "-c", FORK_SERVER], self.env)
        self.callback(self.fork_server.close)

    def connect(self, *arguments):
        shim = Child([f"{self.build}/sandbox-mcp", *arguments], self.env)
        shim.ask(INITIALIZE)
        os.write(shim.requests, INITIALIZED)
        return shim

    def ctl(self, *arguments):
        command = [self.build / "sandboxctl", *arguments]
        return subprocess.run(command, env=self.env, stdout=subprocess.PIPE, check=False).stdout

    def status(self):
        return json.loads(self.ctl("status", "--json"))

    def wait_until_warm(self):
        deadline = time.monotonic() + 30
        while any(pool["warm"] < pool["target"] for pool in self.status()["pools"]):
            if time.monotonic() > deadline:
                sys.exit("the pool does not fill")
            time.sleep(PAUSE)


def timed(function, *arguments):
    start = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - start


def one_shot(argv, env, output=b"1\n"):
    child = Child(argv, env)
    if os.read(child.replies, 16) != output:
        sys.exit(f"{argv[0]} failed")
    child.close()


def back_to_back(rig):
    rig.session.call()  # uses up the worker that was waiting
    return statistics.mean(timed(rig.session.call) for _ in range(BURST))


def first_result(rig):
    start = time.perf_counter()
    shim = rig.connect()
    shim.call()
    elapsed = time.perf_counter() - start
    shim.close()
    rig.wait_until_warm()
    return elapsed


def context_back_to_back(rig):
    rig.with_context.call(IN_CONTEXT)
    return statistics.median(timed(rig.with_context.call, IN_CONTEXT) for _ in range(BURST))


def large_file(rig):
    return timed(rig.session.call, WRITE_LARGE) + timed(rig.session.call, READ_LARGE)


def pandas_unsandboxed(rig):
    return timed(one_shot, [BASELINE[0], "-I", "-c", DATA_FRAME], rig.env, b"6\n")


@dataclass
class Scenario:
    name: str
    measure: Callable[[Rig], float]  # one sample, in seconds
    target: float | None = None  # the highest median allowed, as a multiple of B
    samples: int = 1  # per round
    needs: str | None = None  # a program without which the row is left out
    every: int = 1  # rounds, for one that is slow
    against: str | None = None  # the row that `target` is a multiple of, in place of B


SCENARIOS = [
    Scenario("B: python3 -I -S -c 'print(1)'", lambda rig: timed(one_shot, BASELINE, rig.env)),
    Scenario("call on a warm session", lambda rig: timed(rig.session.call), 1 / 5, samples=3),
    Scenario(f"calls back to back (mean of {BURST})", back_to_back, 1 / 2),
    Scenario("shim start, handshake, first result", first_result, 1),
    Scenario(
        "floor: bare pre-forked interpreter",
        lambda rig: timed(rig.fork_server.ask, b"print(1)", b"done\n"),
        samples=3,
    ),
    Scenario(
        "a new bubblewrap per call",
        lambda rig: timed(one_shot, BWRAP + BASELINE, rig.env),
        needs="bwrap",
    ),
    Scenario(
        "call in a context", lambda rig: timed(rig.with_context.call, IN_CONTEXT), 1 / 20, samples=3
    ),
    Scenario("calls in a context, back to back", context_back_to_back, 1 / 20),
    Scenario(
        "refused call: audit, but no sandbox",
        lambda rig: timed(rig.session.ask, tool_call("run_python")),
    ),
    Scenario("write 10 MB, and read it in Python", large_file, 10, every=5),
]
if HAS_PANDAS:
    SCENARIOS += [
        Scenario("pandas: new interpreter", pandas_unsandboxed, every=10),
        Scenario(
            "pandas: preloaded, against that",
            lambda rig: timed(rig.with_pandas.call, run_python(DATA_FRAME)),
            1 / 30,
            against="pandas: new interpreter",
        ),
    ]


def measure(rig, scenarios, rounds):
    samples = {scenario.name: [] for scenario in scenarios}
    rig.wait_until_warm()
    for round in range(rounds):
        for scenario in scenarios:
            for _ in range(0 if round % scenario.every else scenario.samples):
                time.sleep(PAUSE)
                samples[scenario.name].append(1000 * scenario.measure(rig))

    for scenario in scenarios:
        baseline = statistics.median(samples[scenario.against or scenarios[0].name])
        times = sorted(samples[scenario.name])
        ratio = statistics.median(times) / baseline
        yield {
            "name": scenario.name,
            "samples": len(times),
            "median_ms": statistics.median(times),
            "p99_ms": times[(len(times) * 99 - 1) // 100],
            "ratio": ratio,
            "target": scenario.target,
            "missed": scenario.target is not None and ratio > scenario.target,
        }


def print_table(rows):
    print(f"| {'':36} | median ms | p99 ms | × B   | target |")
    print(f"|{'-' * 38}|----------:|-------:|------:|--------|")
    for row in rows:
        target = f"≤ {row['target']:.3g}" if row["target"] else ""
        figures = f"{row['median_ms']:9.2f} | {row['p99_ms']:6.2f} | {row['ratio']:5.3f}"
        print(f"| {row['name']:36} | {figures} | {target:6}{' MISSED' * row['missed']} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=os.environ.get("SANDBOXD_BUILD", "build"))
    parser.add_argument("--rounds", type=int, default=100)
    parser.add_argument("--only", default="", help="measure only the rows whose name has this text")
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()

    scenarios = SCENARIOS[:1] + [
        scenario
        for scenario in SCENARIOS[1:]
        if options.only in scenario.name and (not scenario.needs or shutil.which(scenario.needs))
    ]
    baselines = {scenario.against for scenario in scenarios}
    scenarios += [s for s in SCENARIOS if s.name in baselines and s not in scenarios]
    with Rig(options.build.resolve()) as rig:
        rig.start()
        rows = list(measure(rig, scenarios, options.rounds))
        enforcement = rig.status()["enforcement"]

    host = (
        f"{os.cpu_count()} cores, {platform.machine()}, Linux {platform.release()},"
        f" Python {platform.python_version()}, {enforcement}, {options.rounds} rounds"
    )
    if options.json:
        print(json.dumps({"host": host, "rows": rows}, indent=2))
    else:
        print(host, end="\n\n")
        print_table(rows)
    return any(row["missed"] for row in rows)


if __name__ == "__main__":
    sys.exit(main())

"""What the benchmarks share: a private daemon, its clients, and the measuring of rows."""

import argparse
import contextlib
import json
import os
import platform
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


def parser(description, rounds):
    options = argparse.ArgumentParser(description=description)
    options.add_argument("--build", type=Path, default=os.environ.get("SANDBOXD_BUILD", "build"))
    options.add_argument("--rounds", type=int, default=rounds)
    return options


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


class Child:
    """A process behind two pipes, with as little as possible between it and the clock."""

    def __init__(self, argv, env):
        stdin, self.requests = os.pipe()
        self.replies, stdout = os.pipe()
        actions = [(os.POSIX_SPAWN_DUP2, stdin, 0), (os.POSIX_SPAWN_DUP2, stdout, 1)]
        self.pid = os.posix_spawnp(argv[0], argv, env, file_actions=actions)
        os.close(stdin)
        os.close(stdout)

    def tell(self, request):
        os.write(self.requests, request)

    def hear(self, end=b"\n"):
        reply = bytearray()
        while not reply.endswith(end):
            reply += os.read(self.replies, 1 << 16) or sys.exit(f"no answer from {self.pid}")
        return reply

    def ask(self, request, end=b"\n"):
        self.tell(request)
        return self.hear(end)

    def hear_success(self):
        if b'"success"' not in (reply := self.hear()):
            sys.exit(f"the call failed: {reply[:2000]!r}")

    def call(self, request=CALL):
        self.tell(request)
        self.hear_success()

    def shake_hands(self):
        self.ask(INITIALIZE)
        self.tell(INITIALIZED)
        return self

    def close(self):
        os.close(self.requests)
        os.waitpid(self.pid, 0)
        os.close(self.replies)


class Rig(contextlib.ExitStack):
    """A private daemon. What is put on this stack lasts until just before it stops."""

    def __init__(self, build, config=None, env=None):
        super().__init__()
        self.build = build.resolve()
        folder = self.enter_context(tempfile.TemporaryDirectory(prefix="sbx-", dir="/tmp"))
        self.env = {
            "PATH": "/usr/bin:/bin",
            "HOME": folder,
            "KUBECACHEDIR": f"{folder}/cache",
            **(env or {}),
            "SANDBOXD_SOCKET": f"{folder}/sock",
            "SANDBOXD_STATE_DIR": f"{folder}/state",
            "SANDBOXD_CONFIG": f"{folder}/config.json",
        }
        self.configure(config or {})
        self.callback(self.ctl, "stop")

    def configure(self, config):
        Path(self.env["SANDBOXD_CONFIG"]).write_text(json.dumps(config))

    def keep(self, child):
        self.callback(child.close)
        return child

    def connect(self, *arguments):
        return Child([f"{self.build}/sandbox-mcp", *arguments], self.env).shake_hands()

    def lease(self, *arguments):
        """A session that has its sandbox already, and lasts."""
        session = self.keep(self.connect(*arguments))
        session.call()
        return session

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

    def host(self):
        return (
            f"{os.cpu_count()} cores, {platform.machine()}, Linux {platform.release()},"
            f" Python {platform.python_version()}, {self.status()['enforcement']}"
        )


def proc_number(pid, file, *keys):
    """The sum of the numbers that follow these keys in a file of /proc/PID."""
    words = Path(f"/proc/{pid}/{file}").read_text().split()
    return sum(int(words[words.index(key + ":") + 1]) for key in keys)


def threads(pid):
    return [f"{pid}/task/{task}" for task in os.listdir(f"/proc/{pid}/task")]


def children(pid):
    lists = (Path(f"/proc/{task}/children").read_text() for task in threads(pid))
    return [int(child) for text in lists for child in text.split()]


def timed(function, *arguments):
    start = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - start


def one_shot(argv, env, output=b"1\n"):
    child = Child(argv, env)
    if os.read(child.replies, 16) != output:
        sys.exit(f"{argv[0]} failed")
    child.close()


@dataclass
class Scenario:
    name: str
    measure: Callable[[Rig], float]  # one sample, in seconds
    target: float | None = None  # the highest median allowed, as a multiple of B
    p99_target: float | None = None
    samples: int = 1  # per round
    every: int = 1  # rounds, for one that is slow
    against: str | None = None  # the row that the targets are multiples of, in place of B


B = Scenario("B: python3 -I -S -c 'print(1)'", lambda rig: timed(one_shot, BASELINE, rig.env))
WARM_CALL = Scenario("call on a warm session", lambda rig: timed(rig.session.call), samples=3)


def measure(rig, scenarios, rounds):
    """Returns a row for B and one for each scenario. Every round takes them all in turn."""
    scenarios = [B, *scenarios]
    samples = {scenario.name: [] for scenario in scenarios}
    for round in range(rounds):
        for scenario in scenarios:
            for _ in range(0 if round % scenario.every else scenario.samples):
                time.sleep(PAUSE)
                samples[scenario.name].append(1000 * scenario.measure(rig))
    return [
        summarise(each, sorted(samples[each.name]), samples[each.against or B.name])
        for each in scenarios
    ]


def summarise(scenario, times, baseline):
    unit = statistics.median(baseline)
    median, p99 = statistics.median(times), times[(len(times) * 99 - 1) // 100]
    limits = (median, scenario.target), (p99, scenario.p99_target)
    return {
        "name": scenario.name,
        "samples": len(times),
        "median_ms": median,
        "p99_ms": p99,
        "ratio": median / unit,
        "p99_ratio": p99 / unit,
        "target": scenario.target,
        "p99_target": scenario.p99_target,
        "missed": any(target and value / unit > target for value, target in limits),
    }


def print_table(rows):
    """Returns whether a target was missed."""
    print(f"| {'':40} | median ms |  p99 ms |     × B | target |")
    print(f"|{'-' * 42}|----------:|--------:|--------:|--------|")
    for row in rows:
        target = f"≤ {row['target']:.3g}" if row["target"] else ""
        if row["p99_target"]:
            target += f"; p99 {row['p99_ratio']:.2f} ≤ {row['p99_target']:.3g}"
        figures = f"{row['median_ms']:9.2f} | {row['p99_ms']:7.2f} | {row['ratio']:7.3f}"
        print(f"| {row['name']:40} | {figures} | {target:6}{' MISSED' * row['missed']} |")
    return any(row["missed"] for row in rows)

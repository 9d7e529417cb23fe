#!/usr/bin/python3
"""Measures calls through the shim, with the audit on, interleaved with their baselines.

Times are given against B, the start of an unsandboxed interpreter, so that they compare across
machines. Exits 1 if a target is missed. To add a measurement, add a row to SCENARIOS.
"""

import contextlib
import dataclasses
import json
import os
import statistics
import sys
import time
from pathlib import Path

import scripts_bench
from rig import (
    BASELINE,
    PAUSE,
    WARM_CALL,
    Child,
    Rig,
    Scenario,
    measure,
    one_shot,
    parser,
    print_table,
    run_python,
    timed,
    tool_call,
)

BURST = 20
REAL_SCRIPTS = "real scripts"  # what --only calls the tables of scripts_bench.py
ROUNDS_PER_SCRIPT_ROUND = 20

BWRAP = (
    "bwrap --unshare-all --die-with-parent --ro-bind /usr /usr --symlink usr/lib /lib"
    " --symlink usr/lib64 /lib64 --proc /proc --dev /dev --tmpfs /tmp"
).split()

# What the default profile gives a sandbox.
PODMAN_RUN = (
    "podman run --rm --interactive --pull=never --log-driver=none --network=none --read-only"
    " --cap-drop=ALL --security-opt=no-new-privileges --user=65534:65534 --memory=512m"
    " --memory-swap=512m --pids-limit=128 --tmpfs=/tmp:size=64m --tmpfs=/workspace:size=128m"
    " --entrypoint=python3"
).split()

# The least that a fresh process per call can cost: no sandbox, protocol, limits or record.
# Like a worker, it answers before it exits.
FORK_SERVER = """
import os
while True:
    if os.fork() == 0:
        code = os.read(0, 4096)
        if code:
            exec(code)
            os.write(1, b"done\\n")
        os._exit(not code)
    if os.wait()[1]:
        break
"""

# The least that a context can cost in a sandbox: one process wakes another, and relays for it.
RELAY = """
import os, signal
(requests, to_child), (from_child, replies) = os.pipe(), os.pipe()
if (child := os.fork()) == 0:
    os.dup2(replies, 1)
    while True:
        exec(os.read(requests, 4096))
while code := os.read(0, 4096):
    os.write(to_child, code)
    os.kill(child, signal.SIGCONT)
    os.write(1, os.read(from_child, 4096))
    os.kill(child, signal.SIGSTOP)
os.kill(child, signal.SIGKILL)
"""

NO_CODE = tool_call("run_python")
IN_CONTEXT = run_python("print(1)", context="kept")
DATA_FRAME = "import pandas as pd; print(pd.DataFrame({'a': [1, 2, 3]}).a.sum())"
WRITE_LARGE = tool_call("write_file", path="large", content=("x" * 99 + "\n") * 100_000)
READ_LARGE = run_python("assert len(open('large').read()) == 10_000_000")
HAS_PANDAS = Path("/usr/lib/python3/dist-packages/pandas").exists()


def back_to_back(call, *arguments):
    call(*arguments)  # uses up the worker that was waiting
    return statistics.mean(timed(call, *arguments) for _ in range(BURST))


def fork_server(rig):
    return rig.keep(Child([*BASELINE[:3], "-u", "-c", FORK_SERVER], rig.env))


def bare_call(rig):
    rig.fork_server.ask(b"print(1)", b"done\n")


def context_floor(rig):
    """The host's half of the path, and then the sandbox's. Each starts on idle cores."""
    host = timed(rig.session.ask, NO_CODE)
    time.sleep(PAUSE)
    return host + timed(rig.relay.ask, b"print(1, flush=True)")


def first_result(rig):
    start = time.perf_counter()
    shim = rig.connect()
    shim.call()
    elapsed = time.perf_counter() - start
    shim.close()
    rig.wait_until_warm()
    return elapsed


def large_file(rig):
    return timed(rig.session.call, WRITE_LARGE) + timed(rig.session.call, READ_LARGE)


def new_container(rig):
    elapsed = timed(one_shot, [*PODMAN_RUN, rig.image, *BASELINE[1:]], rig.env)
    time.sleep(0.3)  # Podman clears up after its command has ended
    return elapsed


CONTEXT_FLOOR = Scenario("floor of a call in a context", context_floor, samples=3)
SCENARIOS = [
    dataclasses.replace(WARM_CALL, target=1 / 7, p99_target=1 / 2),
    Scenario(
        "the same, under a CPU quota",
        lambda rig: timed(rig.with_quota.call),
        1 / 7,
        1 / 2,
        samples=3,
    ),
    Scenario("floor: bare pre-forked interpreter", lambda rig: timed(bare_call, rig), samples=3),
    Scenario("calls back to back", lambda rig: back_to_back(rig.session.call), 1 / 4),
    Scenario("floor, back to back", lambda rig: back_to_back(bare_call, rig)),
    Scenario("shim start, handshake, first result", first_result, 1 / 2),
    Scenario("a new bubblewrap per call", lambda rig: timed(one_shot, BWRAP + BASELINE, rig.env)),
    CONTEXT_FLOOR,
    Scenario(
        "call in a context, against that",
        lambda rig: timed(rig.with_context.call, IN_CONTEXT),
        1.75,
        samples=3,
        against=CONTEXT_FLOOR.name,
    ),
    Scenario(
        "calls in a context, back to back",
        lambda rig: back_to_back(rig.with_context.call, IN_CONTEXT),
        1 / 15,
    ),
    Scenario(
        "refused call: audit, but no sandbox",
        lambda rig: timed(rig.session.ask, NO_CODE),
    ),
    Scenario("write 10 MB, and read it in Python", large_file, 10, every=5),
]
PANDAS = [
    Scenario(
        "pandas: new interpreter",
        lambda rig: timed(one_shot, [BASELINE[0], "-I", "-c", DATA_FRAME], rig.env, b"6\n"),
        every=10,
    ),
    Scenario(
        "pandas: preloaded, against that",
        lambda rig: timed(rig.with_pandas.call, run_python(DATA_FRAME)),
        1 / 30,
        against="pandas: new interpreter",
    ),
]
PODMAN = [
    Scenario("a new Podman container per call", new_container, every=5),
    Scenario(
        "warm Podman session, against that",
        lambda rig: timed(rig.with_podman.call),
        1 / 100,
        against="a new Podman container per call",
    ),
]


def find_podman(stack, image):
    """Returns an image, and the environment of the Podman that has it."""
    if image:
        return image, os.environ
    sys.path.append(str(Path(__file__).resolve().parents[1] / "e2e"))
    import engines

    return engines.IMAGE, stack.enter_context(engines.private_podman()).env


def start(stack, options):
    """Returns a rig with the sessions that the rows need, and the rows that it can measure."""
    profiles = {
        "quota": {"limits": {"cpus": 1}, "warm": 0},
        "pandas": {"preload": ["pandas"], "warm": 0},
    }
    env = image = None
    if options.podman is not None:
        image, env = find_podman(stack, options.podman)
        profiles["podman"] = {"runtime": "podman", "image": image, "warm": 0}
    rig = stack.enter_context(Rig(options.build, {"profiles": profiles}, env))
    rig.image = image
    rig.session, rig.with_context = rig.lease(), rig.lease()
    rig.with_context.call(IN_CONTEXT)
    rig.with_quota = rig.lease("--profile", "quota")
    rig.fork_server = fork_server(rig)
    rig.relay = rig.keep(Child([*BASELINE[:3], "-c", RELAY], rig.env))
    scenarios = list(SCENARIOS)
    if HAS_PANDAS:
        rig.with_pandas = rig.lease("--profile", "pandas")
        scenarios += PANDAS
    if image:
        rig.with_podman = rig.lease("--profile", "podman")
        scenarios += PODMAN
    scripts_bench.wait_until_imports_are_warm(rig)
    return rig, scenarios


def main():
    flags = parser(__doc__, rounds=100)
    flags.add_argument("--only", default="", help="measure only the rows whose name has this text")
    flags.add_argument(
        "--podman",
        nargs="?",
        const="",
        metavar="IMAGE",
        help="add Podman's rows: with an image of your own, or as root, with the tests' Podman",
    )
    flags.add_argument("--json", action="store_true")
    options = flags.parse_args()

    real = {"times_ms": {}, "targets": []}
    if options.only in REAL_SCRIPTS:
        with Rig(options.build) as rig:
            real = scripts_bench.measure(rig, max(options.rounds // ROUNDS_PER_SCRIPT_ROUND, 1))
    missed = any(row["missed"] for row in real["targets"])

    with contextlib.ExitStack() as stack:
        rig, scenarios = start(stack, options)
        baselines = {each.against for each in scenarios if options.only in each.name}
        chosen = [each for each in scenarios if options.only in each.name or each.name in baselines]
        rows = measure(rig, chosen, options.rounds)
        host = f"{rig.host()}, {options.rounds} rounds"

    if options.json:
        print(json.dumps({"host": host, "rows": rows, "scripts": real}, indent=2))
        return missed or any(row["missed"] for row in rows)
    print(host, end="\n\n")
    if real["targets"]:
        scripts_bench.print_tables(real)
    return print_table(rows) or missed


if __name__ == "__main__":
    sys.exit(main())

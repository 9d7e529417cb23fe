#!/usr/bin/python3
"""Measures programs that each get a new sandbox. Exits 1 if a target is missed."""

import json
import os
import statistics
import subprocess
import sys
import time

from rig import BASELINE, Rig, Scenario, measure, parser, print_table, timed

PROGRAMS = 50  # in a sample: far more than the pool holds
JOBS = [f"print(sum(range({n})))" for n in range(500)]
ANSWERS = [f"{sum(range(n))}\n" for n in range(500)]


def one_session(rig):
    session = rig.connect()
    session.call()
    session.close()


def sustained(rig):
    for _ in range(10):  # uses up the sandboxes that were waiting
        one_session(rig)
    elapsed = statistics.mean(timed(one_session, rig) for _ in range(PROGRAMS))
    rig.wait_until_warm()
    return elapsed


def pipe(rig, argv, lines):
    """Returns the time that it took, and the lines that it printed."""
    start = time.perf_counter()
    output = subprocess.check_output(argv, input="\n".join(lines), env=rig.env, text=True)
    return time.perf_counter() - start, output.splitlines(keepends=True)


def under_xargs(rig):
    cores = len(os.sched_getaffinity(0))
    elapsed, lines = pipe(rig, ["xargs", f"-P{cores}", "-n1", "-d\n", BASELINE[0], "-c"], JOBS)
    if sorted(lines) != sorted(ANSWERS):
        sys.exit("xargs failed")
    return elapsed


def as_batch(rig, *options):
    jobs = [json.dumps({"code": code}) for code in JOBS]
    elapsed, lines = pipe(rig, [rig.build / "sandboxctl", "batch", *options], jobs)
    if [json.loads(line)["stdout"] for line in lines] != ANSWERS:
        sys.exit("the batch failed")
    rig.wait_until_warm()
    return elapsed


XARGS = Scenario(f"{len(JOBS)} jobs: python3 under xargs -P", under_xargs, every=25)
SCENARIOS = [
    Scenario("a new session and sandbox, sustained", sustained, 2.5, every=10),
    XARGS,
    Scenario("sandboxctl batch, against that", as_batch, 2, every=25, against=XARGS.name),
    Scenario(
        "the same, with a mount: no zygote",
        lambda rig: as_batch(rig, "--profile", "mounted"),
        every=25,
        against=XARGS.name,
    ),
]


def main():
    options = parser(__doc__, rounds=50).parse_args()
    profiles = {"mounted": {"mounts": [f"{os.path.dirname(os.path.abspath(__file__))}:/data"]}}
    with Rig(options.build, {"profiles": profiles}) as rig:
        one_session(rig)
        rig.wait_until_warm()
        print(rig.host(), end="\n\n")
        return print_table(measure(rig, SCENARIOS, options.rounds))


if __name__ == "__main__":
    sys.exit(main())

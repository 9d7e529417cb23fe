#!/usr/bin/python3
"""Measures a warm call on Kubernetes against a pod per call, and what a pod costs the daemon.

Exits 1 if the warm call is not 100 times faster. For the tests' own cluster, run it as
`tests/rigs/cluster tests/bench/kubernetes.py`; for yours, give --image.
"""

import os
import statistics
import sys
import time
from pathlib import Path

from rig import PAUSE, Rig, children, parser, proc_number, threads, timed

TARGET = 100
CALLS = 5  # per round
IDLE = 10  # seconds over which the CPU of idle sandboxes is measured


def measure_calls(rig, rounds):
    """With no warm pods, a new session's first call is a pod per call, but for the deletion."""
    warm, cold = [], []
    for _ in range(rounds):
        for _ in range(CALLS):
            time.sleep(PAUSE)
            warm.append(timed(rig.session.call))
        session = rig.connect()
        cold.append(timed(session.call))
        session.close()
        time.sleep(2)  # for the pod to go
    return 1000 * statistics.median(warm), 1000 * statistics.median(cold)


def usage(daemon):
    """Of the daemon and its children together."""
    total = dict.fromkeys(("memory", "threads", "descriptors", "cpu"), 0)
    for pid in daemon, *children(daemon):
        total["memory"] += proc_number(pid, "smaps_rollup", "Pss_Anon") / 1024
        for task in threads(pid):
            total["threads"] += 1
            total["cpu"] += int(Path(f"/proc/{task}/schedstat").read_text().split()[0]) / 1e6
    total["descriptors"] = len(os.listdir(f"/proc/{daemon}/fd"))
    return total


def measure_cost(rig, count):
    daemon = rig.status()["pid"]
    before = usage(daemon)
    for _ in range(count):
        rig.lease()
    after = usage(daemon)
    time.sleep(IDLE)
    cost = {name: (after[name] - before[name]) / count for name in before}
    cost["cpu"] = (usage(daemon)["cpu"] - after["cpu"]) / IDLE / (count + 1)
    return cost


def main():
    flags = parser(__doc__, rounds=10)
    flags.add_argument("--sandboxes", type=int, default=10)
    flags.add_argument("--image", help="one that your own cluster can pull")
    flags.add_argument("--namespace", default="sandboxd")
    options = flags.parse_args()
    if not options.image and "SANDBOXD_CLUSTER" not in os.environ:
        flags.error("run this under tests/rigs/cluster, or give --image")
    profile = {"runtime": "kubernetes", "image": options.image or "localhost/sandboxd-test"}
    profile["kubernetes"] = {"namespace": options.namespace, "requests": {"cpus": 0.01}}
    config = {"profiles": {"default": {**profile, "warm": 0}}}

    with Rig(options.build, config, os.environ) as rig:
        rig.session = rig.lease()
        warm, cold = measure_calls(rig, options.rounds)
        cost = measure_cost(rig, options.sandboxes)

    print(f"call on a warm session  {warm:8.2f} ms, median of {CALLS * options.rounds}")
    print(f"a pod per call          {cold:8.2f} ms, median of {options.rounds}")
    print(f"{cold / warm:.0f} times faster; the target is {TARGET}")
    print(f"each of {options.sandboxes} leased sandboxes costs the daemon and its kubectl:")
    print(f"  {cost['memory']:.1f} MiB of unshared memory, {cost['threads']:.1f} threads,")
    print(f"  {cost['descriptors']:.1f} descriptors of the daemon's, its session's included,")
    print(f"  and {cost['cpu']:.2f} ms of CPU a second while idle")
    return cold / warm < TARGET


if __name__ == "__main__":
    sys.exit(main())

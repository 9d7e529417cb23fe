#!/usr/bin/python3
"""Measures a warm call on Kubernetes against a pod per call, and what a pod costs the daemon.

Exits 1 if the warm call is not 100 times faster. For the tests' own cluster, run it as
`tests/rigs/cluster tests/bench/kubernetes.py`; for yours, give --image.
"""

import argparse
import json
import os
import statistics
import sys
import tempfile
import time
from pathlib import Path

import bench

TARGET = 100
CALLS = 5  # per round
IDLE = 10  # seconds over which the CPU of idle sandboxes is measured


def start_daemon(rig, options):
    folder = rig.enter_context(tempfile.TemporaryDirectory(prefix="sbx-", dir="/tmp"))
    profile = {"runtime": "kubernetes", "image": options.image, "warm": 0}
    profile["kubernetes"] = {"namespace": options.namespace, "requests": {"cpus": 0.01}}
    Path(folder, "config.json").write_text(json.dumps({"profiles": {"default": profile}}))
    rig.env = {
        **os.environ,
        "KUBECACHEDIR": f"{folder}/cache",
        "SANDBOXD_SOCKET": f"{folder}/sock",
        "SANDBOXD_STATE_DIR": f"{folder}/state",
        "SANDBOXD_CONFIG": f"{folder}/config.json",
    }
    rig.callback(rig.ctl, "stop")
    rig.session = open_session(rig)


def open_session(rig):
    session = rig.connect()
    rig.callback(session.close)
    session.call()
    return session


def measure_calls(rig, rounds):
    """With no warm pods, a new session's first call is a pod per call, but for the deletion."""
    warm, cold = [], []
    for _ in range(rounds):
        for _ in range(CALLS):
            time.sleep(bench.PAUSE)
            warm.append(bench.timed(rig.session.call))
        session = rig.connect()
        cold.append(bench.timed(session.call))
        session.close()
        time.sleep(2)  # for the pod to go
    return 1000 * statistics.median(warm), 1000 * statistics.median(cold)


def usage(daemon):
    """Of the daemon and its children together."""
    total = dict.fromkeys(("memory", "threads", "descriptors", "cpu"), 0)
    for pid in daemon, *Path(f"/proc/{daemon}/task/{daemon}/children").read_text().split():
        process = Path(f"/proc/{pid}")
        rollup = (process / "smaps_rollup").read_text().split()
        tasks = list((process / "task").iterdir())
        total["memory"] += int(rollup[rollup.index("Pss_Anon:") + 1]) / 1024
        total["threads"] += len(tasks)
        total["cpu"] += (
            sum(int((task / "schedstat").read_text().split()[0]) for task in tasks) / 1e6
        )
    total["descriptors"] = len(os.listdir(f"/proc/{daemon}/fd"))
    return total


def measure_cost(rig, count):
    daemon = rig.status()["pid"]
    before = usage(daemon)
    for _ in range(count):
        open_session(rig)
    after = usage(daemon)
    time.sleep(IDLE)
    cost = {name: (after[name] - before[name]) / count for name in before}
    cost["cpu"] = (usage(daemon)["cpu"] - after["cpu"]) / IDLE / (count + 1)
    return cost


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=os.environ.get("SANDBOXD_BUILD", "build"))
    parser.add_argument("--rounds", type=int, default=10)
    parser.add_argument("--sandboxes", type=int, default=10)
    parser.add_argument("--image", help="one that your own cluster can pull")
    parser.add_argument("--namespace", default="sandboxd")
    options = parser.parse_args()
    if not options.image and "SANDBOXD_CLUSTER" not in os.environ:
        parser.error("run this under tests/rigs/cluster, or give --image")
    options.image = options.image or "localhost/sandboxd-test"

    with bench.Rig(options.build.resolve()) as rig:
        start_daemon(rig, options)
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

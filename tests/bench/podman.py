#!/usr/bin/python3
"""Measures a warm call on Podman, interleaved with a `podman run` under the same limits.

Exits 1 if the warm call is not 100 times faster. Without --image it sets up the tests' own
Podman, which takes root.
"""

import argparse
import contextlib
import json
import os
import statistics
import sys
import tempfile
import time
from pathlib import Path

import bench

sys.path.append(str(Path(__file__).resolve().parents[1] / "e2e"))

TARGET = 100
CALLS = 5  # per round

# What the default profile gives a sandbox.
RUN = (
    "podman run --rm --interactive --pull=never --log-driver=none --network=none --read-only"
    " --cap-drop=ALL --security-opt=no-new-privileges --user=65534:65534 --memory=512m"
    " --memory-swap=512m --pids-limit=128 --tmpfs=/tmp:size=64m --tmpfs=/workspace:size=128m"
    " --entrypoint=python3"
).split()


def start_daemon(rig, image, env):
    folder = rig.enter_context(tempfile.TemporaryDirectory(prefix="sbx-", dir="/tmp"))
    profile = {"runtime": "podman", "image": image}
    Path(folder, "config.json").write_text(json.dumps({"profiles": {"default": profile}}))
    rig.env = {
        **env,
        "SANDBOXD_SOCKET": f"{folder}/sock",
        "SANDBOXD_STATE_DIR": f"{folder}/state",
        "SANDBOXD_CONFIG": f"{folder}/config.json",
    }
    rig.callback(rig.ctl, "stop")
    rig.session = rig.connect()
    rig.callback(rig.session.close)
    rig.session.call()
    rig.wait_until_warm()


def run_container(image, env):
    """Seconds until its answer, and until the command has ended."""
    start = time.perf_counter()
    child = bench.Child([*RUN, image, "-c", "print(1)"], env)
    if child.ask(b"") != b"1\n":
        sys.exit("podman run failed")
    answered = time.perf_counter() - start
    child.close()
    return answered, time.perf_counter() - start


def measure(rig, image, rounds):
    warm, cold = [], []
    for _ in range(rounds):
        for _ in range(CALLS):
            time.sleep(bench.PAUSE)
            warm.append(bench.timed(rig.session.call))
        time.sleep(bench.PAUSE)
        cold.append(run_container(image, rig.env))
    return [1000 * statistics.median(times) for times in (warm, *zip(*cold))]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=os.environ.get("SANDBOXD_BUILD", "build"))
    parser.add_argument("--rounds", type=int, default=20)
    parser.add_argument("--image", help="one that your own Podman has")
    options = parser.parse_args()

    with contextlib.ExitStack() as stack:
        image, env = options.image, os.environ
        if not image:
            import engines

            image, env = engines.IMAGE, stack.enter_context(engines.private_podman()).env
        rig = stack.enter_context(bench.Rig(options.build.resolve()))
        start_daemon(rig, image, env)
        warm, answered, cold = measure(rig, image, options.rounds)

    print(f"call on a warm session  {warm:8.2f} ms, median of {CALLS * options.rounds}")
    print(f"podman run              {cold:8.2f} ms, median of {options.rounds}")
    print(f"  until its answer      {answered:8.2f} ms, or {answered / warm:.0f} warm calls")
    print(f"{cold / warm:.0f} times faster; the target is {TARGET}")
    return cold / warm < TARGET


if __name__ == "__main__":
    sys.exit(main())

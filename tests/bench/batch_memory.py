#!/usr/bin/python3
"""Runs one batch with a job for each round. Exits 1 unless its memory stays flat."""

import json
import os
import subprocess
import sys
import threading

from rig import Rig, parser, proc_number

SAMPLES = 10
GROWTH_TARGET = 1.25  # the last sample of private memory, against the first


def feed(pipe, count):
    with pipe:
        for number in range(count):
            print(json.dumps({"id": number, "code": f"print({number})"}), file=pipe)


def private_mib(pid):
    return proc_number(pid, "status", "RssAnon") / 1024


def main():
    options = parser(__doc__, rounds=100_000).parse_args()
    with Rig(options.build) as rig:
        rig.connect().close()
        daemon = rig.status()["pid"]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        batch = subprocess.Popen([rig.build / "sandboxctl", "batch"], env=rig.env, **pipes)
        held_open = os.dup(batch.stdin.fileno())  # so that it is still there for the last sample
        threading.Thread(target=feed, args=(batch.stdin, options.rounds), daemon=True).start()

        print(rig.host(), end="\n\n")
        print(
            "|    jobs | sandboxctl, MiB | daemon, MiB | daemon's descriptors |\n|--:|--:|--:|--:|"
        )
        samples = []
        for number in range(options.rounds):
            result = json.loads(batch.stdout.readline())
            if (result["id"], result["stdout"]) != (number, f"{number}\n"):
                sys.exit(f"job {number} failed: {result}")
            if (number + 1) % (options.rounds // SAMPLES) == 0:
                samples.append((private_mib(batch.pid), private_mib(daemon)))
                descriptors = len(os.listdir(f"/proc/{daemon}/fd"))
                cells = "{:7} | {:15.2f} | {:11.2f} | {:20}"
                print("|", cells.format(number + 1, *samples[-1], descriptors), "|", flush=True)
        os.close(held_open)
        if batch.wait():
            sys.exit("the batch failed")
    growth = max(last / first for first, last in zip(samples[0], samples[-1]))
    missed = growth > GROWTH_TARGET
    print(f"\ngrowth {growth:.2f}, target ≤ {GROWTH_TARGET}{' MISSED' * missed}")
    return missed


if __name__ == "__main__":
    sys.exit(main())

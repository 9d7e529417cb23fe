#!/usr/bin/python3
"""Measures `sandboxctl cp` of a large file, in and out of a kept workspace, against cp.

Exits 1 if a target is missed. It needs three times the file's size in /tmp.
"""

import os
import subprocess
import sys
from pathlib import Path

from rig import Rig, Scenario, parser, print_table, proc_number, summarise, timed, tool_call

MIB = 1 << 20
GROWTH_MAX = 16 * MIB  # of the daemon's memory


def run(rig, *command):
    subprocess.run(command, env=rig.env, check=True, stdout=subprocess.DEVNULL)


def main():
    options = parser(__doc__, rounds=5)
    options.add_argument("--mib", type=int, default=1024)
    options = options.parse_args()

    with Rig(options.build) as rig:
        ctl = rig.build / "sandboxctl"
        source, target = (Path(rig.env["HOME"], name) for name in ("source", "target"))
        with open(source, "wb") as file:
            for _ in range(options.mib):
                file.write(os.urandom(MIB))
        session = rig.lease("--keep", "bench")
        rig.wait_until_warm()
        daemon = rig.status()["pid"]
        before = proc_number(daemon, "status", "VmHWM")

        commands = {
            f"cp of {options.mib} MiB": ["cp", "--reflink=never", source, target],
            "sandboxctl cp, in": [ctl, "cp", source, "bench:file"],
            "sandboxctl cp, out": [ctl, "cp", "bench:file", target],
        }
        samples = {name: [] for name in commands}
        for _ in range(options.rounds):
            for name, command in commands.items():
                samples[name].append(1000 * timed(run, rig, *command))
                target.unlink(missing_ok=True)
            session.call(tool_call("delete_file", path="file"))
        growth = (proc_number(daemon, "status", "VmHWM") - before) << 10

    baseline = next(iter(samples.values()))
    rows = [
        summarise(Scenario(name, None, None if times is baseline else 3), sorted(times), baseline)
        for name, times in samples.items()
    ]
    missed = print_table(rows)
    print(f"\nB is cp here. The daemon's peak memory grew by {growth / MIB:.1f} MiB.")
    return missed or growth > GROWTH_MAX


if __name__ == "__main__":
    sys.exit(main())

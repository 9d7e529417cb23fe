#!/usr/bin/python3
"""Measures history: what it adds to a call, and the first baseline. Exits 1 on a miss."""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from rig import Rig, Scenario, measure, parser, print_table, run_python, timed

CONFIG = {"profiles": {"plain": {"history": False}}}
CHANGE = run_python("import os; open('0/0', 'wb').write(os.urandom(4096)); print(1)")
BASELINE_TARGET = 1.5  # times `cp -a`


def fill(top, files):
    for number in range(files):
        folder = top / str(number // 100)
        folder.mkdir(parents=True, exist_ok=True)
        (folder / str(number)).write_bytes(os.urandom(2048))
    os.sync()


def first_result(rig, folder):
    start = time.perf_counter()
    session = rig.connect("--workspace", folder)
    session.call()
    seconds = time.perf_counter() - start
    session.close()
    return seconds


def measure_folder(options, top, files):
    folder = top / "project"
    fill(folder, files)
    copying = timed(subprocess.check_call, ["cp", "-a", folder, top / "copy"])
    shutil.rmtree(top / "copy")
    os.sync()
    with Rig(options.build, CONFIG) as rig:
        rig.lease()
        first, second = first_result(rig, folder), first_result(rig, folder)
        recorded = rig.lease("--workspace", folder)
        plain = rig.lease("--workspace", folder, "--profile", "plain")
        os.sync()
        scenarios = [
            Scenario("call without history", lambda _: timed(plain.call), samples=3),
            Scenario("call that changes nothing", lambda _: timed(recorded.call), samples=3),
            Scenario("call that changes a file", lambda _: timed(recorded.call, CHANGE), 0.75),
        ]
        rows = measure(rig, scenarios, options.rounds)
    print(f"\n{files:,} files")
    missed = print_table(rows)
    unit, without, unchanged, _ = (row["median_ms"] for row in rows)
    added = (unchanged - without) / unit
    print(f"history adds {added:.3f} B to a call that changes nothing (target: 0.05)")
    print(f"first result: {first:.2f} s, {first / copying:.2f} times cp -a (target: 1.5)")
    print(f"the next session's first result: {second:.2f} s")
    return missed or added > 1 / 20 or first > BASELINE_TARGET * copying


def main():
    arguments = parser(__doc__, rounds=60)
    arguments.add_argument("--files", type=int, nargs="+", default=[20_000, 200_000])
    options = arguments.parse_args()
    missed = False
    for files in options.files:
        with tempfile.TemporaryDirectory() as top:
            missed |= measure_folder(options, Path(top), files)
    return missed


if __name__ == "__main__":
    sys.exit(main())

#!/usr/bin/python3
"""Measures the review commands, and calls, with a million runs on record.

Exits 1 if a target is missed. It needs about 400 MB in /tmp.
"""

import contextlib
import sqlite3
import subprocess
import sys
import time
from pathlib import Path

from rig import WARM_CALL, Rig, Scenario, measure, parser, print_table, timed

RUNS = 1_000_000

# One every two seconds, up to now.
FILL = """
WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < :runs)
INSERT INTO runs (session_id, tool, status, exit_code, duration_ms, input, stdout, started_at)
SELECT 1, 'run_python', iif(i % 50, 'success', 'error'), 0, i % 997, 'print(' || i || ')',
  printf('%.*c', 100, 'x'), strftime('%Y-%m-%d %H:%M:%f', 'now', (2 * (i - :runs)) || ' seconds')
FROM n
"""


def export(rig):
    """Returns the seconds that it takes, and its peak memory in KiB."""
    command = [rig.build / "sandboxctl", "audit", "export"]
    start = time.perf_counter()
    with subprocess.Popen(command, env=rig.env, stdout=subprocess.PIPE) as process:
        peak = lines = 0
        while piece := process.stdout.read(1 << 24):
            lines += piece.count(b"\n")
            status = Path(f"/proc/{process.pid}/status").read_text().split()
            peak = int(status[status.index("VmHWM:") + 1]) if "VmHWM:" in status else peak
    if lines < RUNS:
        sys.exit(f"the export has {lines} lines")
    return time.perf_counter() - start, peak


def review(*words):
    def sample(rig):
        return timed(lambda: rig.ctl("audit", *words) or sys.exit(f"audit {words} failed"))

    return Scenario(" ".join(["audit", *words]), sample, 5)


def main():
    options = parser(__doc__, rounds=40).parse_args()
    reviews = [review(), review("show", "500000"), review("--since", "1h", "--status", "error")]

    with Rig(options.build) as rig:
        rig.session = rig.lease()
        rig.wait_until_warm()
        _, before = measure(rig, [WARM_CALL], options.rounds)
        with contextlib.closing(sqlite3.connect(rig.status()["database"])) as database, database:
            database.execute(FILL, {"runs": RUNS})
        rows = measure(rig, [WARM_CALL, *reviews], options.rounds)
        seconds, peak = export(rig)

    missed = print_table([{**before, "name": "call, before the runs were added"}, *rows])
    print(f"\nexport: {seconds:.1f} s, in {peak / 1024:.1f} MiB")
    return missed


if __name__ == "__main__":
    sys.exit(main())

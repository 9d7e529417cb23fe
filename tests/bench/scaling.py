#!/usr/bin/python3
"""Measures how time and memory grow with the size of code, output and files, up to their limits.

Each is taken at its full size, a quarter and a sixteenth. Growth is what a megabyte adds between
the larger two, over what it adds between the smaller two: 1 if linear, and 4 if quadratic. Exits 1
if any is above 2.
"""

import contextlib
import sqlite3
import statistics
import sys
import time

from rig import PAUSE, Rig, parser, proc_number, run_python, timed, tool_call

MOST_GROWTH = 2
NOISE = 0.05  # milliseconds or megabytes to a megabyte, below which nothing counts as growing
CONFIG = {"profiles": {"kept": {"limits": {"output": "64m"}}}}
LINE = "x" * 99 + "\n"


def text(size):
    return LINE * (size // len(LINE))


def printing(size):
    return run_python(f"for _ in range({size // 10_000}): print({LINE!r} * 100, end='')")


def with_file(session, size, request):
    session.call(run_python(f"open('f', 'w').write({LINE!r} * {size // len(LINE)} + 'end')"))
    return request


# By name: the full size in megabytes, the profile, and what prepares the request for a size.
KINDS = {
    "code": (16, "default", lambda _, size: run_python(f"a = '{LINE[:92]}'\n" * (size // 100))),
    "output, cut": (64, "default", lambda _, size: printing(size)),
    "output, kept": (64, "kept", lambda _, size: printing(size)),
    "write_file": (
        16,
        "default",
        lambda _, size: tool_call("write_file", path="f", content=text(size)),
    ),
    "edit_file": (
        32,
        "default",
        lambda session, size: with_file(
            session, size, tool_call("edit_file", path="f", old="end", new="END")
        ),
    ),
    "read_file, last page": (
        128,
        "default",
        lambda session, size: with_file(
            session, size, tool_call("read_file", path="f", offset=size // len(LINE))
        ),
    ),
}


def sample(options, profile, prepare, size):
    """Milliseconds, and peak megabytes of the daemon and of the worker. Each has a new daemon."""
    with Rig(options.build, CONFIG) as rig:
        session = rig.lease("--profile", profile)
        rig.wait_until_warm()
        times = []
        for _ in range(options.rounds):
            request = prepare(session, size)
            time.sleep(PAUSE)
            times.append(timed(session.call, request))
        status = rig.status()
        with contextlib.closing(sqlite3.connect(status["database"])) as audit:
            [worker] = audit.execute("SELECT peak_memory FROM runs ORDER BY id DESC").fetchone()
        daemon = proc_number(status["pid"], "status", "VmHWM") * 1024
    return 1000 * statistics.median(times), daemon / 1e6, worker / 1e6


def growth(sizes, values):
    small, large = ((values[i + 1] - values[i]) / (sizes[i + 1] - sizes[i]) for i in (0, 1))
    return max(large, NOISE) / max(small, NOISE)


def main():
    options = parser(__doc__, rounds=5).parse_args()
    print("| | MB | ms | growth | daemon's MB | growth | worker's MB | growth |")
    print("|---|---|---|--:|---|--:|---|--:|")
    worst = 0
    for name, (full, profile, prepare) in KINDS.items():
        sizes = full / 16, full / 4, full
        samples = [sample(options, profile, prepare, int(size * 1e6)) for size in sizes]
        cells = [name, ", ".join(f"{size:g}" for size in sizes)]
        for values in zip(*samples):
            cells += [", ".join(f"{value:.0f}" for value in values), f"{growth(sizes, values):.1f}"]
            worst = max(worst, growth(sizes, values))
        print("|", " | ".join(cells), "|")
    return worst > MOST_GROWTH


if __name__ == "__main__":
    sys.exit(main())

#!/usr/bin/python3
"""Measures kept workspaces: a call, a new session's first result, and waking. Exits 1 on a miss."""

import sys
from pathlib import Path

from rig import WARM_CALL, Rig, Scenario, measure, parser, print_table, timed

FILES = 50_000
NOISE = 1.15  # how far apart two rows that cost the same can be


def first_result(rig, name):
    sessions = []

    def connect_and_call():
        sessions.append(rig.connect("--keep", name))
        sessions[0].call()

    seconds = timed(connect_and_call)
    sessions[0].close()
    return seconds


def wake(rig, name):
    seconds = first_result(rig, name)
    rig.ctl("workspace", "stop", name)
    return seconds


def fill(rig, name):
    wake(rig, name)
    top = Path(rig.ctl("workspace", "path", name).decode().strip())
    for number in range(FILES):
        folder = top / str(number // 100)
        folder.mkdir(exist_ok=True)
        (folder / str(number)).write_bytes(bytes(4096))


def main():
    options = parser(__doc__, rounds=60).parse_args()
    empty = Scenario("waking an empty one", lambda rig: wake(rig, "empty"))
    scenarios = [
        WARM_CALL,
        Scenario(
            "call in a kept workspace",
            lambda rig: timed(rig.kept.call),
            NOISE,
            samples=3,
            against=WARM_CALL.name,
        ),
        Scenario("new session's first result, live", lambda rig: first_result(rig, "live"), 1 / 2),
        empty,
        Scenario(
            f"waking one of {FILES:,} files",
            lambda rig: wake(rig, "large"),
            NOISE,
            against=empty.name,
        ),
    ]
    with Rig(options.build) as rig:
        rig.session = rig.lease()
        rig.kept = rig.lease("--keep", "held")
        first_result(rig, "live")
        fill(rig, "large")
        return print_table(measure(rig, scenarios, options.rounds))


if __name__ == "__main__":
    sys.exit(main())

#!/usr/bin/python3
"""Measures a lasting shell, and a call beside an idle background process. Exits 1 on a miss."""

import sys

from rig import WARM_CALL, Rig, Scenario, measure, parser, print_table, timed, tool_call

NOISE = 1.15  # how far apart two rows that cost the same can be
CONFIG = {"profiles": {"default": {"limits": {"background": 1}}}}


def command(**arguments):
    return tool_call("run_command", **arguments)


def main():
    options = parser(__doc__, rounds=60).parse_args()
    plain, lasting = command(command="echo 1"), command(command="echo 1", context="main")
    scenarios = [
        WARM_CALL,
        Scenario(
            "the same, beside a background process",
            lambda rig: timed(rig.beside.call),
            NOISE,
            samples=3,
            against=WARM_CALL.name,
        ),
        Scenario("command in a new shell", lambda rig: timed(rig.session.call, plain), samples=3),
        Scenario(
            "command in a lasting shell",
            lambda rig: timed(rig.shell.call, lasting),
            1 / 5,
            samples=3,
        ),
    ]
    with Rig(options.build, CONFIG) as rig:
        rig.session, rig.beside, rig.shell = rig.lease(), rig.lease(), rig.lease()
        rig.beside.call(command(command="sleep 3600", background=True, wait=0))
        rig.shell.call(lasting)
        return print_table(measure(rig, scenarios, options.rounds))


if __name__ == "__main__":
    sys.exit(main())

#!/usr/bin/python3
"""Measures what a sandbox adds to a call to the reference server.

Exits 1 if the target is missed. It needs `npm ci` in tests/upstreams.
"""

import json
import sys
from pathlib import Path

from codemode import LOOP, MODULES, SERVER
from rig import WARM_CALL, Rig, Scenario, measure, parser, print_table, run_python


def call(rig, server):
    request = run_python(LOOP.replace("mcp_e", f"mcp_{server}"), servers=[server])
    return float(json.loads(rig.session.ask(request))["result"]["content"][0]["text"])


def added(rig):
    return call(rig, "sandboxed") - call(rig, "host")


def main():
    options = parser(__doc__, rounds=40).parse_args()
    node, modules = Path(SERVER[0]).resolve(), MODULES.resolve()
    entry = {"command": str(node), "args": [str(Path(SERVER[1]).resolve())]}
    mounts = [str(path) for path in (node, modules) if not path.is_relative_to("/usr")]
    config = {
        "mcpServers": {"host": entry, "sandboxed": {**entry, "sandbox": "servers"}},
        "profiles": {"servers": {"mounts": mounts, "warm": 0}},
    }
    scenarios = [
        WARM_CALL,
        Scenario("get-sum, on the host", lambda rig: call(rig, "host")),
        Scenario("get-sum, in a sandbox", lambda rig: call(rig, "sandboxed")),
        Scenario("added by the sandbox", added, 1 / 10),
    ]
    with Rig(options.build, config) as rig:
        rig.session = rig.lease()
        for _ in range(40):  # until both servers' compilers have settled
            added(rig)
        return print_table(measure(rig, scenarios, options.rounds))


if __name__ == "__main__":
    sys.exit(main())

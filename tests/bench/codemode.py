#!/usr/bin/python3
"""Measures what an inner call adds to calling the reference server directly.

Exits 1 if the target is missed. It needs `npm ci` in tests/upstreams.
"""

import json
import shutil
import statistics
import sys
from pathlib import Path

from rig import (
    WARM_CALL,
    Child,
    Rig,
    Scenario,
    measure,
    parser,
    print_table,
    run_python,
    timed,
    tool_call,
)

MODULES = Path(__file__).resolve().parents[1] / "upstreams/node_modules"
SERVER = [shutil.which("node"), f"{MODULES}/@modelcontextprotocol/server-everything/dist/index.js"]
CALLS = 50
DIRECT = tool_call("get-sum", a=1, b=2)
ONE = run_python("await mcp_e.get_sum(a=1, b=2)", servers=["e"])
SEARCH = run_python("await runtime.search_tool_docs('add two numbers')")

# Timed inside the sandbox, so that the run around the calls is left out.
LOOP = f"""
import time
start = time.perf_counter()
for _ in range({CALLS}):
    await mcp_e.get_sum(a=1, b=2)
print((time.perf_counter() - start) / {CALLS})
"""


def direct(rig):
    return statistics.mean(timed(rig.server.ask, DIRECT) for _ in range(CALLS))


def inner(rig, code=LOOP):
    reply = json.loads(rig.session.ask(run_python(code, servers=["e"])))
    return float(reply["result"]["content"][0]["text"])


def added(rig, code=LOOP):
    return inner(rig, code) - direct(rig)


def start_server(rig):
    rig.server = rig.keep(Child(SERVER, rig.env)).shake_hands()
    rig.server.ask(tool_call("echo", message="ready"), b'"id":1}\n')
    for _ in range(40):  # until both servers' compilers have settled
        added(rig)


def main():
    options = parser(__doc__, rounds=40).parse_args()
    config = {"mcpServers": {"e": {"command": SERVER[0], "args": SERVER[1:]}}}
    scenarios = [
        WARM_CALL,
        Scenario("get-sum, called directly", direct),
        Scenario("added by an inner call", added, 1 / 20),
        Scenario(
            "the same, under asyncio", lambda rig: added(rig, "import asyncio" + LOOP), 1 / 20
        ),
        Scenario("a run with one inner call", lambda rig: timed(rig.session.call, ONE)),
        Scenario("a run with one search", lambda rig: timed(rig.session.call, SEARCH)),
    ]
    with Rig(options.build, config) as rig:
        rig.session = rig.lease()
        start_server(rig)
        return print_table(measure(rig, scenarios, options.rounds))


if __name__ == "__main__":
    sys.exit(main())

#!/usr/bin/python3
"""Measures what an inner call adds to calling the reference server directly.

Exits 1 if the target is missed. It needs `npm ci` in tests/upstreams.
"""

import argparse
import json
import os
import shutil
import statistics
import sys
from pathlib import Path

from bench import (
    CONFIG,
    INITIALIZE,
    INITIALIZED,
    SCENARIOS,
    Child,
    Rig,
    Scenario,
    measure,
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
    rig.server = Child(SERVER, rig.env)
    rig.callback(rig.server.close)
    rig.server.ask(INITIALIZE)
    os.write(rig.server.requests, INITIALIZED)
    rig.server.ask(tool_call("echo", message="ready"), b'"id":1}\n')
    for _ in range(40):  # until both servers' compilers have settled
        added(rig)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=os.environ.get("SANDBOXD_BUILD", "build"))
    parser.add_argument("--rounds", type=int, default=40)
    options = parser.parse_args()
    CONFIG["mcpServers"] = {"e": {"command": SERVER[0], "args": SERVER[1:]}}
    scenarios = [
        *SCENARIOS[:2],
        Scenario("get-sum, called directly", direct),
        Scenario("added by an inner call", added, 1 / 20),
        Scenario(
            "the same, under asyncio", lambda rig: added(rig, "import asyncio" + LOOP), 1 / 20
        ),
        Scenario("a run with one inner call", lambda rig: timed(rig.session.call, ONE)),
        Scenario("a run with one search", lambda rig: timed(rig.session.call, SEARCH)),
    ]
    with Rig(options.build.resolve()) as rig:
        rig.start()
        start_server(rig)
        rows = list(measure(rig, scenarios, options.rounds))
    print_table(rows)
    return any(row["missed"] for row in rows)


if __name__ == "__main__":
    sys.exit(main())

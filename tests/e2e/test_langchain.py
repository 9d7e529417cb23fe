"""An analysis under the real langchain-mcp-adapters, which starts a shim for each call."""

import json
import signal
import subprocess
from subprocess import PIPE

import pytest
from harness import BUILD, PATIENCE, ROOT

PYTHON = ROOT / ".cache/langchain/bin/python"
ROWS = 3_000_000  # of 100 bytes

TOTAL = """
import collections, json
totals = collections.Counter()
with open("sales.csv", newline="") as file:
    next(file)
    for line in file:
        region, amount, _ = line.split(",")
        totals[region] += int(amount)
"""
PLOT = """
import json, matplotlib.figure
totals = json.load(open("totals.json"))
figure = matplotlib.figure.Figure()
figure.subplots().bar(list(totals), list(totals.values()))
figure.savefig("plot.png")
print(sum(totals.values()))
"""


def write_sales(path):
    rows = (f"{region},{amount},{'x' * 92}\n" for region, amount in [("east", 1), ("west", 2)])
    block = "".join(rows).encode() * 5000
    with open(path, "wb") as file:
        file.write(b"region,amount,note\n")
        for _ in range(ROWS // 10_000):
            file.write(block)


@pytest.mark.skipif(
    not PYTHON.exists(),
    reason="install tests/clients/langchain-requirements.txt into .cache/langchain",
)
def test_an_analysis_lasts_across_shims_and_a_killed_daemon(daemon):
    server = {"command": str(BUILD / "sandbox-mcp"), "args": ["--keep", "sales"], "env": daemon.env}
    command = [PYTHON, ROOT / "tests/clients/langchain_driver.py", json.dumps(server)]
    with subprocess.Popen(command, stdin=PIPE, stdout=PIPE, text=True) as agent:

        def run(code, **arguments):
            print(json.dumps(["run_python", {"code": code, **arguments}]), file=agent.stdin)
            agent.stdin.flush()
            return json.loads(agent.stdout.readline())

        write_sales(daemon.home / "sales.csv")
        assert daemon.ctl("cp", daemon.home / "sales.csv", "sales:").returncode == 0
        (daemon.home / "sales.csv").unlink()

        run(TOTAL, context="main")
        saved = run("json.dump(totals, open('totals.json', 'w')); print(totals)", context="main")
        assert "'west': 3000000, 'east': 1500000" in saved

        daemon.stop(signal.SIGKILL)
        daemon.start()
        assert "300000019" in run("import os; print(os.path.getsize('sales.csv'))")
        assert "4500000" in run(PLOT)
        agent.stdin.close()
        assert agent.wait(PATIENCE) == 0

    assert daemon.ctl("cp", "sales:plot.png", daemon.home).returncode == 0
    plot = (daemon.home / "plot.png").read_bytes()
    assert plot.startswith(b"\x89PNG") and plot.endswith(b"IEND\xaeB`\x82")
    calls = daemon.sql("SELECT session_id FROM runs WHERE tool = 'run_python'")
    assert len({row["session_id"] for row in calls}) == len(calls) == 4

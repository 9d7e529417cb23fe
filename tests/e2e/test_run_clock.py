"""Waits that are not the run's are off its clock, and the time that its code runs is on it."""

import time
from subprocess import PIPE

import pytest
from harness import PATIENCE, scaled
from upstreams import scripted

ASK = (
    "import asyncio, time\nasked = asyncio.ensure_future(mcp_s.wipe())\nawait asyncio.sleep(0.1)\n"
)


def test_slow_reader_does_not_time_out_the_run(make_daemon):
    command = ["exec", "--timeout", f"{scaled(2)}", "--", "head", "-c", "4000000", "/dev/zero"]
    process = make_daemon().start().spawn("sandboxctl", *command, stdout=PIPE)
    with process.stdout as output:
        first = output.read(1)
        time.sleep(scaled(2.5))  # the reader's slowness
        assert len(first + output.read()) == 4_000_000
    assert process.wait(PATIENCE) == 0


@pytest.mark.config(mcpServers={"s": scripted()})
@pytest.mark.parametrize(
    "work",
    ["while True: pass", "time.sleep(600)", "while True: await asyncio.sleep(0.01)"],
    ids=["computes", "sleeps", "loops"],
)
def test_code_that_runs_on_during_an_approval_is_timed(daemon, client, work):
    client.output("await mcp_s.echo()", servers=["s"])
    result = client.run(ASK + work, servers=["s"], timeout=scaled(1))
    assert result.status == "timeout" and result.data["durationMs"] >= 1000 * scaled(1)
    assert daemon.sql("SELECT 1 FROM events WHERE detail LIKE '%waits for approval%'")

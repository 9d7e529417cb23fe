"""No pattern holds up the daemon, and large ordinary calls are still judged."""

import argparse
import random
from pathlib import Path

import pytest
from engines import IN_VM

HEX = random.Random(0).randbytes(32 * 1024).hex()
CODE = Path(argparse.__file__).read_text()


def denying(*patterns):
    return pytest.mark.profile(policy=[{"match": match, "action": "deny"} for match in patterns])


@denying("[a-f][0-9a-f]{31}:", r"\w+@\w+\.com")
def test_patterns_with_many_states_are_decided(client):
    assert client.call("write_file", path="a", content=HEX).status == "success"
    for ending in "a" * 32 + ":", "@example.com":
        result = client.call("write_file", path="a", content=HEX + ending)
        assert result.status == "denied" and "time allowed" not in result.error


@pytest.mark.parametrize("action", ["allow", "ask", "deny"])
def test_a_rule_that_runs_out_of_time_denies_and_says_so(make_daemon, action):
    rule = {"match": r"(.*[a-f].{900}){9}:\d", "action": action}
    client = make_daemon({"profiles": {"default": {"policy": [rule]}}}).client()
    result = client.run(f"# :{HEX}:")
    assert result.status == "denied"
    assert "policy rule 1 " in result.error and "time allowed" in result.error


@pytest.mark.skipif(IN_VM, reason="rig: the time allowed is for a processor at full speed")
@pytest.mark.profile(
    policy=[
        {"match": r"(?i)\b(?:curl|wget)\s", "action": "deny"},
        {"match": r"secret\d+", "action": "deny"},
        {"tool": "run_python", "match": r"import.*\|\s*bash", "action": "deny"},
    ]
)
def test_large_ordinary_calls_stay_within_the_limit(daemon, tmp_path):
    client = daemon.client("--workspace", tmp_path)
    content = (CODE * 200)[:10_000_000]
    assert client.call("write_file", path="large.py", content=content).status == "success"
    code = f"# find the length\ntext = r'''{content[:1_000_000].replace(chr(39) * 3, '')} '''\n1"
    assert client.output(code) == "1"

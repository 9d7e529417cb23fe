"""Rules that allow, deny or ask, and `sandboxctl config`."""

import json

import pytest
from harness import default_profile

RULES = [
    {"tool": "run_command", "match": r"^git status\b", "action": "allow"},
    {"tool": "run_command", "match": r"(?i)\b(?:git|curl)\s", "action": "deny"},
    {"tool": "github/*", "action": "ask"},
]


def explain(daemon, tool, arguments, *options):
    return daemon.ctl_json("config", "explain", tool, json.dumps(arguments), *options)


@pytest.mark.profile(policy=RULES)
def test_a_denial_names_its_rule_runs_nothing_and_is_recorded(daemon, client):
    result = client.call("run_command", argv='["git", "init", "ran"]')  # judged once converted
    assert result.status == "denied" and "policy rule 2 " in result.error
    assert client.call("list_files").stdout == []
    [decision] = daemon.sql("SELECT * FROM decisions")
    assert (decision["run_id"], decision["status"]) == (result.run, "denied")
    assert client.call("run_command", argv=["git", "status"]).exit_code == 128


@pytest.mark.profile(tools=["read_file", "list_*"])
def test_tools_decides_what_is_listed_and_callable(client):
    names = [tool["name"] for tool in client.request("tools/list")["result"]["tools"]]
    assert names == ["read_file", "list_files"]
    assert client.run("1").status == "denied"


def test_only_lasting_harm_asks_by_default(unstarted, tmp_path):
    calls = [
        ("run_command", {"argv": ["rm", "-rf", "x"]}),
        ("delete_file", {"path": "x", "recursive": True}),
        ("run_python", {"code": "import shutil; shutil.rmtree('x')"}),
        ("run_python", {"code": "subprocess.run(['rm', '-rf', 'x'])"}),
    ]
    for call in calls:
        assert explain(unstarted, *call, "--workspace", tmp_path)["action"] == "ask"
        assert explain(unstarted, *call, "--workspace", f"{tmp_path}:ro")["action"] == "allow"
        assert explain(unstarted, *call) == {"action": "allow"}
    unstarted.configure(default_profile(policy=[{"tool": "*_file", "action": "allow"}]))
    assert explain(unstarted, "db/drop_file", {}, "--destructive")["action"] == "ask"
    assert explain(unstarted, "db/select", {}) == {"action": "allow"}


def test_a_bad_rule_is_named(unstarted):
    file = unstarted.root / "new.json"
    file.write_text(json.dumps(default_profile(policy=[RULES[0], {"action": "dney"}])))
    done = unstarted.ctl("config", "check", file)
    assert done.returncode == 1 and "new.json" in done.stderr
    assert "policy: rule 2" in done.stderr and 'did you mean "deny"' in done.stderr


@pytest.mark.default_times
def test_config_shows_where_each_setting_came_from(unstarted):
    unstarted.configure(default_profile(limits={"memory": "1g"}, env={"TOKEN": "hunter2"}))
    env = {"MCP_BRIDGE_PIDS": "64"}
    rows = {row["name"]: row for row in unstarted.ctl_json("config", env=env)["settings"]}
    found = [
        (rows[f"limits.{n}"]["value"], rows[f"limits.{n}"]["origin"])
        for n in ("memory", "pids", "timeout")
    ]
    assert found == [(1 << 30, str(unstarted.config)), (64, "MCP_BRIDGE_PIDS"), (30, "default")]
    shown = unstarted.ctl("config").stdout
    assert "1 GiB" in shown and "TOKEN" in shown and "hunter2" not in shown
    assert unstarted.ctl("config", "check", "absent.json").returncode == 1
    assert unstarted.pid is None

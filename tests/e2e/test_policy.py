"""Rules that allow, deny or ask, and `sandboxctl config`."""

import json

import pytest
from harness import default_profile

RULES = [
    {"tool": "run_command", "match": r"^git status\b", "action": "allow"},
    {"tool": "run_command", "match": r"(?i)\b(?:git|curl)\s", "action": "deny"},
    {"tool": "*_file", "match": r"secret\d+", "action": "deny"},
    {"tool": "github/*", "action": "ask"},
]


def explain(daemon, tool, arguments, *options):
    return daemon.ctl_json("config", "explain", tool, json.dumps(arguments), *options)


@pytest.mark.profile(policy=RULES)
@pytest.mark.parametrize(
    ("tool", "arguments", "rule"),
    [
        ("run_command", {"command": "touch ran; git push"}, 2),
        ("run_command", {"command": "touch ran\nCURL\tx"}, 2),
        ("run_command", {"argv": ["git", "init", "ran"]}, 2),
        ("run_command", {"argv": '["git", "init", "ran"]'}, 2),
        ("run_command", {"command": "git init /workspace/ran", "cwd": "git status"}, 2),
        ("run_command", {"command": "git init ran\ngit status"}, 2),
        ("write_file", {"path": "ran", "content": "\0secret12"}, 3),
    ],
)
def test_a_denial_names_its_rule_runs_nothing_and_is_recorded(
    daemon, client, tool, arguments, rule
):
    result = client.call(tool, **arguments)
    assert result.status == "denied" and f"policy rule {rule} " in result.error
    assert client.call("list_files").stdout == []
    [decision] = daemon.sql("SELECT * FROM decisions")
    assert (decision["run_id"], decision["status"]) == (result.run, "denied")


@pytest.mark.profile(policy=RULES)
def test_the_first_match_wins(client):
    assert client.call("run_command", argv=["git", "status"]).exit_code == 128
    assert client.call("write_file", path="secret", content="").status == "success"


@pytest.mark.profile(tools=["read_file", "list_*"])
def test_tools_decides_what_is_listed_and_callable(client):
    names = [tool["name"] for tool in client.request("tools/list")["result"]["tools"]]
    assert names == ["read_file", "list_files"]
    assert client.run("1").status == "denied"


DESTRUCTIVE = [
    "rm -rf build",
    "cd x && rm -v -R a",
    "/bin/rm --recursive a",
    "rm *.py",
    "git reset --hard HEAD~1",
    "git -C repo clean -xfd",
    "git checkout -- .",
    "git restore .",
    "git push --force origin main",
    "git branch -D topic",
    "find . -name '*.c' -delete",
    "ls | xargs rm",
    "git reset \\\n --hard",
    "find . -exec /bin/rm {} +",
    "git checkout HEAD src/",
    "git push origin +main",
    "subprocess.run([\n  'rm',\n  '-rf',\n  'src'])",
    "dd if=/dev/zero of=data",
]
HARMLESS = [
    "rm one.txt",
    "rm my-report.txt; ls -r",
    "git reset HEAD~1",
    "git checkout -b fix",
    "git status; echo --hard",
    "grep -r form .",
    "git commit -m 'restore the tests'",
    "# truncate long names",
    "rm = s.rolling(3).mean() * 2; print(df['rm'] * 2)",
    "python3 -m pytest -rf",
]


@pytest.mark.parametrize("line", DESTRUCTIVE + HARMLESS)
def test_what_asks_by_default_in_a_mounted_folder(unstarted, tmp_path, line):
    verdict = explain(unstarted, "run_command", {"command": line}, "--workspace", tmp_path)
    assert verdict["action"] == ("ask" if line in DESTRUCTIVE else "allow")


@pytest.mark.profile(
    policy=[
        {"tool": "s/*", "match": '^/safe/|"path":"/safe/', "action": "allow"},
        {"action": "deny"},
    ]
)
def test_an_upstream_call_is_not_allowed_for_just_any_of_its_arguments(unstarted):
    assert explain(unstarted, "s/put", {"path": "/safe/a", "text": "x"})["action"] == "allow"
    assert explain(unstarted, "s/put", {"path": "/etc/a", "text": "/safe/"})["action"] == "deny"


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


@pytest.mark.parametrize(
    ("rule", "words"),
    [
        ({"tool": "run_comand", "action": "deny"}, 'did you mean "run_command"'),
        ({"tool": "run_comand*", "action": "deny"}, "matches no tool"),
        ({"tol": "*", "action": "deny"}, 'did you mean "tool"'),
        ({"action": "dney"}, 'did you mean "deny"'),
        ({"tool": "*"}, "action: is missing"),
        ({"match": "a(", "action": "deny"}, "not a regular expression"),
        ({"match": "a(?=b)", "action": "deny"}, "look-around"),
        ("deny", "must be an object"),
    ],
)
def test_a_bad_rule_is_named(unstarted, rule, words):
    file = unstarted.root / "new.json"
    file.write_text(json.dumps(default_profile(policy=[RULES[0], rule])))
    done = unstarted.ctl("config", "check", file)
    assert done.returncode == 1 and "new.json" in done.stderr
    assert "policy: rule 2" in done.stderr and words in done.stderr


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

"""`install --shell`, with the test in the client's part. test_agents.py has the real clients."""

import json
import signal
import subprocess
from subprocess import DEVNULL, PIPE

import pytest
from harness import BUILD, PATIENCE, scaled, wait_for

FILES = {
    "claude-code": ".claude/settings.json",
    "codex": ".codex/hooks.json",
    "cursor": ".cursor/hooks.json",
    "gemini": ".gemini/settings.json",
}
OTHER = '{"matcher": "Bash", "hooks": [{"type": "command", "command": "lint"}]}'


class Player:
    """Runs the installed hook, and then the line that it gives, as a client does."""

    def __init__(self, daemon, name="claude-code"):
        self.daemon = daemon
        self.folder = daemon.home / "it's a project"
        self.folder.mkdir()
        self.session = "first"
        self.path = daemon.home / FILES[name]
        assert daemon.ctl("install", name, "--shell", "--yes").returncode == 0

    def hook(self, event):
        [[item]] = json.loads(self.path.read_text())["hooks"].values()
        argv = ["sh", "-c", item.get("hooks", [item])[0]["command"]]
        return subprocess.run(
            argv, input=event, env=self.daemon.env, capture_output=True, text=True, timeout=PATIENCE
        )

    def answer(self, command, **more):
        event = {"cwd": str(self.folder), "tool_input": {"command": command, **more}}
        done = self.hook(json.dumps(event | {"session_id": self.session}))
        assert done.returncode == 0, done
        return json.loads(done.stdout)

    def start(self, command, around="{}", stdin=DEVNULL, cwd=".", **more):
        line = self.answer(command, **more)["hookSpecificOutput"]["updatedInput"]["command"]
        options = {"stdin": stdin, "stdout": PIPE, "stderr": PIPE, "cwd": self.folder / cwd}
        argv = ["bash", "-c", around.format(line)]
        return subprocess.Popen(argv, env=self.daemon.env, **options)

    def run(self, command, data=None, **options):
        process = self.start(command, stdin=PIPE if data else DEVNULL, **options)
        stdout, stderr = process.communicate(data, PATIENCE)
        return process.returncode, stdout, stderr


@pytest.fixture
def player(daemon):
    return Player(daemon)


def test_a_command_is_confined_recorded_and_undone(player, daemon):
    (player.folder / "notes").write_text("mine")
    (daemon.home / "decoy").write_text("a secret")
    assert player.run("rm notes; echo shared > ~/mark") == (0, b"", b"")
    assert player.run(f"cat {daemon.home}/decoy")[:2] == (1, b"")
    assert daemon.statuses() == ["success", "error"]
    assert daemon.ctl("undo", 1).returncode == 0
    assert (player.folder / "notes").read_text() == "mine"
    tools = daemon.client("--profile", "dev", "--project", cwd=player.folder)
    assert "shared" in tools.call("run_command", command="cat ~/mark").stdout
    assert player.run("cat ~/mark", around="PATH=/opt/other:$PATH {}") == (0, b"shared\n", b"")


def test_sessions_with_different_paths_share_the_first_ones_toolchains(player, daemon):
    options = "--profile", "dev", "--project"
    first = daemon.client(*options, cwd=player.folder)
    path = first.call("run_command", command="echo $PATH | tee /tmp/mark").stdout
    (programs := daemon.home / "kit/bin").mkdir(parents=True)
    env = {"PATH": f"{programs}:{daemon.env['PATH']}"}
    second = daemon.client(*options, cwd=player.folder, env=env)
    assert second.call(
        "run_command", command="echo $PATH | diff - /tmp/mark && echo same"
    ).stdout == ["same"]
    done = daemon.ctl("exec", *options, "printenv", "PATH", cwd=player.folder, env=env)
    assert done.stdout.splitlines() == path and "has a different PATH" in done.stderr


def test_text_streams_and_status_pass_as_they_are(player, daemon):
    text = "it's \"$HOME\" `id` $(id) \\ '' ! é\n\n"
    command = f"cat <<'END'\n{text}END\ncat; echo oops >&2; exit 37\n"
    data = bytes(range(256)) * 1000
    assert player.run(command, data) == (37, text.encode() + data, b"oops\n")
    assert daemon.row(1)["input"] == command


def test_a_cd_lasts_inside_the_project(player):
    def end_of(command, cwd="."):
        status, stdout, _ = player.run(command, around="{} && pwd -P", cwd=cwd)
        return status, stdout.decode().replace(str(player.folder), "P")

    assert end_of("mkdir 'a $b' && cd 'a $b' && echo hi") == (0, "hi\nP/a $b\n")
    assert end_of("pwd; cd ..", "a $b") == (0, "P/a $b\nP\n")
    assert end_of("cd /tmp") == (0, "P\n")
    (player.folder / '"$x";').touch()
    assert end_of("cd a*; (exit 3)") == (3, "")
    assert end_of("cd .; env | grep ^_[01]=") == (1, "")


def test_a_closed_stream_does_not_become_the_daemons_socket(player):
    status, _, stderr = player.run("echo hi", around="{} >&-")
    assert status == 125 and b"cannot write to stdout" in stderr


@pytest.mark.parametrize("background", [False, True])
def test_output_comes_at_once_and_signals_reach_the_command(player, daemon, background):
    command = "trap 'echo caught; exit 9' INT; cat; echo ready; while :; do sleep 0.05; done"
    options = {"around": "exec {}", "run_in_background": background}
    process = player.start(command, **options)
    assert process.stdout.readline() == b"ready\n"
    assert len(daemon.ctl_json("ps")) == background
    process.send_signal(signal.SIGINT)
    assert (process.communicate(timeout=PATIENCE)[0], process.returncode) == (b"caught\n", 9)

    process = player.start(command, **options)
    assert process.stdout.readline() == b"ready\n"
    process.kill()
    process.communicate()
    wait_for(lambda: daemon.statuses()[-1] == "cancelled", "the run to be stopped")


@pytest.mark.config(
    profiles={"dev": {"extends": "dev", "limits": {"timeout": scaled(0.5), "parallel": 1}}}
)
def test_a_command_outlasts_the_profiles_timeout_and_then_holds_up_no_other(player, daemon):
    server = player.start("echo ready; until [ -e stop ]; do sleep 0.05; done; echo done")
    assert server.stdout.readline() == b"ready\n"
    assert player.run("touch made")[0] == 0
    assert daemon.ctl("undo", 2).returncode == 0
    assert not (player.folder / "made").exists()
    assert player.run("touch stop")[0] == 0
    assert (server.communicate(timeout=PATIENCE)[0], server.returncode) == (b"done\n", 0)


@pytest.mark.config(
    profiles={"dev": {"extends": "dev", "policy": [{"match": "^touch made$", "action": "deny"}]}}
)
def test_a_refusal_runs_nothing_and_says_why(player, daemon):
    status, _, stderr = player.run("touch made")
    assert status == 125 and b"denied" in stderr
    player.folder = daemon.home
    status, _, stderr = player.run("touch other")
    assert status == 125 and b"was not run" in stderr and b"home" in stderr
    assert not [*daemon.home.rglob("made"), *daemon.home.rglob("other")]


def test_a_command_cannot_choose_the_next_ones_workspace(player, daemon):
    for folder in player.folder / ".git", player.folder / "part/src", daemon.home / "other/src":
        folder.mkdir(parents=True)
    (daemon.home / "shortcut").symlink_to(player.folder)
    player.folder = daemon.home / "shortcut/part/src"
    assert player.run(f"cd /workspace; rm -r part; ln -s {daemon.home}/other part")[0] == 0
    done = player.hook(json.dumps({"cwd": str(player.folder), "tool_input": {"command": "ls"}}))
    assert (done.returncode, done.stdout) == (2, "") and "a link out of" in done.stderr


def test_what_codexs_rule_lets_out_runs_only_once_the_hook_is_trusted(daemon):
    player = Player(daemon, "codex")
    status, _, stderr = player.run("touch made")
    assert status == 125 and b"not trusted" in stderr and not daemon.statuses()
    with open(player.path.with_name("config.toml"), "a") as config:
        config.write(f'[hooks.state."{player.path}:pre_tool_use:0:0"]\ntrusted_hash = "x"\n')
    assert player.run("touch made")[0] == 0


def test_a_hook_that_fails_stops_the_command(unstarted):
    player = Player(unstarted)
    events = [{}, {"tool_input": {"command": "ls"}}, {"cwd": "/", "tool_input": {"command": "\0"}}]
    events.append({"cwd": str(unstarted.root / "gone"), "tool_input": {"command": "ls"}})
    for event in "", "{", *map(json.dumps, events):
        done = player.hook(event)
        assert (done.returncode, done.stdout) == (2, "") and "was not run" in done.stderr
    player.path.write_text(player.path.read_text().replace(str(BUILD), str(unstarted.root)))
    done = player.hook("{}")
    assert done.returncode == 2 and "not found" in done.stderr


def test_claude_codes_rules_deny_and_ask_but_never_allow(unstarted):
    player = Player(unstarted)
    rules = {"deny": ["Bash(git push:*)"], "ask": ["Bash(git *)"], "allow": ["Bash(ls)"]}
    (player.folder / ".claude").mkdir()
    (player.folder / ".claude/settings.local.json").write_text(json.dumps({"permissions": rules}))
    expected = {"git push": "deny", "ls && A=1 git  push -f": "deny", "git pushy": "ask"}
    for command in *expected, "ls", "echo git push":
        output = player.answer(command, timeout=5)["hookSpecificOutput"]
        assert output.get("permissionDecision") == expected.get(command)
        assert output["updatedInput"]["timeout"] == 5


@pytest.mark.parametrize(
    ("name", "form"),
    [
        (
            "codex",
            {"hookEventName": "PreToolUse", "updatedInput": 0, "permissionDecision": "allow"},
        ),
        ("cursor", {"permission": "allow", "updated_input": 0}),
        ("gemini", {"hookEventName": "BeforeTool", "tool_input": 0}),
    ],
)
def test_each_client_is_answered_in_its_form(unstarted, name, form):
    answer = Player(unstarted, name).answer("ls -l")
    answer = answer.get("hookSpecificOutput", answer)
    [key] = (key for key in form if not form[key])
    shown = " && only_for_rules() { eval 'ls -l'; }" if name == "gemini" else ""
    assert answer[key]["command"].endswith(f" -- 'ls -l'{shown}") and {**answer, key: 0} == form


@pytest.mark.parametrize("status", [0, 3])
def test_what_geminis_rules_are_shown_does_not_run_on_the_host(daemon, status):
    player = Player(daemon, "gemini")
    mark = daemon.home / "mark"
    command = f"echo 'once; }}'; touch {mark} 2>/dev/null\nexit {status} # '; }}; touch {mark}; '"
    line = player.answer(command)["hookSpecificOutput"]["tool_input"]["command"]
    options = {"env": daemon.env, "cwd": player.folder, "stdin": DEVNULL, "timeout": PATIENCE}
    done = subprocess.run(["bash", "-c", line], stdout=PIPE, **options)
    assert (done.returncode, done.stdout) == (status, b"once; }\n") and not mark.exists()


def test_gemini_has_the_hook_in_an_extension_too(daemon):
    def detail(cwd=None):
        checks = json.loads(daemon.ctl("doctor", "--json", cwd=cwd).stdout)
        return next(check["detail"] for check in checks if check["check"] == "shell")

    player = Player(daemon, "gemini")
    extensions = player.path.with_name("extensions")
    copy = extensions / "sandboxd/hooks/hooks.json"
    hooks = json.loads(player.path.read_text())["hooks"]
    assert json.loads(copy.read_text()) == {"hooks": hooks}
    assert "go through the sandbox" in detail()

    line = hooks["BeforeTool"][0]["hooks"][0]["command"]
    project = player.folder / FILES["gemini"]
    project.parent.mkdir()
    for path, settings, cause in [
        (project, {"hooksConfig": {"enabled": False}}, "turns hooks off"),
        (project, {"hooksConfig": {"disabled": [line]}}, "hooksConfig.disabled"),
        (project, {"security": {"allowedExtensions": ["x"]}}, "allowedExtensions"),
        (extensions / "extension-enablement.json", {"sandboxd": {"overrides": ["!/*"]}}, "off the"),
        (copy, {}, "has been changed"),
    ]:
        path.write_text(json.dumps(settings))
        assert cause in detail(player.folder)
        path.unlink()
    assert daemon.ctl("install", "gemini", "--shell").returncode == 0
    assert daemon.ctl("install", "gemini", "--remove").returncode == 0
    assert not extensions.exists()


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("claude-code", '{"model": "x"}'),
        ("claude-code", f'\ufeff{{\n    "hooks": {{\n        "Stop": [{OTHER}]\n    }}\n}}'),
        ("claude-code", f'{{"hooks":{{"PreToolUse":[{OTHER},{OTHER}],"Stop":[]}}}}'),
        ("cursor", '\ufeff{\r\n\t// mine\r\n\t"version": 1, /* too */\r\n}\r\n'),
        (
            "cursor",
            f'{{"version": 1, "hooks": {{\n  "preToolUse": [\n    {OTHER} // a\n  ]\n}}}}\n',
        ),
        ("cursor", f'{{"version":1,"hooks":{{"preToolUse":[{OTHER},{OTHER},],"stop":[]}}}}'),
    ],
)
def test_the_rest_of_the_settings_stays(unstarted, name, text):
    def install(*options):
        done = unstarted.ctl("install", name, "--yes", *options)
        assert done.returncode == 0, done
        return done.stdout

    path = unstarted.home / FILES[name]
    path.parent.mkdir()
    path.write_bytes(text.encode())
    assert f"hook {name}" in install("--shell", "--dry-run")
    assert path.read_bytes() == text.encode()
    install("--shell")
    assert install("--shell").count("nothing to do") == 2
    install("--shell", "--profile", "default")
    assert "would remove the shell hook" in install("--remove", "--dry-run")
    assert path.read_text().count("sandbox-shell hook") == 1 and "--profile" in path.read_text()
    install("--remove")
    assert path.read_bytes() == text.encode()


def test_nothing_is_written_without_consent_or_a_hook_or_sound_settings(unstarted):
    for answer in b"", b"\n", b"n\n":
        done = unstarted.ctl("install", "codex", "--shell", input=answer)
        assert done.returncode == 1 and "only by approving" in done.stderr
    assert unstarted.ctl("install", "vscode", "--shell").returncode == 2
    assert not list(unstarted.home.iterdir())

    assert unstarted.ctl("install", "codex", "--shell", input=b"y\n").returncode == 0
    rules = unstarted.home / ".codex/rules/sandboxd.rules"
    assert 'sandbox-shell", "run", "--codex"]' in rules.read_text()
    assert unstarted.ctl("install", "codex", "--shell", "--remove").returncode == 0
    assert not rules.exists()

    path = unstarted.home / FILES["claude-code"]
    path.parent.mkdir()
    path.write_text('{"hooks": {"PreToolUse": {}}}')
    done = unstarted.ctl("install", "claude-code", "--shell")
    assert done.returncode == 1 and "hook claude-code" in done.stdout
    assert not (unstarted.home / ".claude.json").exists()


def test_doctor_says_which_hooks_are_in_force(daemon):
    for name in FILES:
        assert daemon.ctl("install", name, "--shell", "--yes").returncode == 0
    claude, gemini = daemon.home / FILES["claude-code"], daemon.home / FILES["gemini"]
    claude.write_text(json.dumps({**json.loads(claude.read_text()), "disableAllHooks": True}))
    gemini.write_text(gemini.read_text().replace(str(BUILD), str(daemon.root)))
    done = daemon.ctl("doctor", "--json")
    details = [check["detail"] for check in json.loads(done.stdout) if check["check"] == "shell"]
    expected = "turns hooks off", "not trusted", "go through the sandbox", "cannot run"
    assert done.returncode == 1
    assert all(words in detail for words, detail in zip(expected, details, strict=True)), details


@pytest.mark.parametrize(
    ("name", "start", "cause"),
    [
        ("claude-code", "// mine\n{", "comments or trailing commas; remove"),
        ("claude-code", '{"disableAllHooks": true,', "disableAllHooks turns hooks off; remove"),
        ("codex", "\ufeff{", "byte-order mark; save"),
        ("gemini", '{"hooksConfig": {"enabled": false},', "enabled turns hooks off; remove"),
    ],
)
def test_install_and_doctor_fail_if_the_client_would_skip_the_hook(daemon, name, start, cause):
    path = daemon.home / FILES[name]
    path.parent.mkdir()
    path.write_text(text := start + '"model": "x"}')
    before = sorted(daemon.home.rglob("*"))
    done = daemon.ctl("install", name, "--shell", "--yes")
    assert done.returncode == 1 and cause in done.stderr
    assert path.read_text() == text and sorted(daemon.home.rglob("*")) == before

    path.write_text("{}")
    assert daemon.ctl("install", name, "--shell", "--yes").returncode == 0
    path.write_text(start + path.read_text()[1:])
    done = daemon.ctl("doctor", "--json")
    [check] = (check for check in json.loads(done.stdout) if check["check"] == "shell")
    assert done.returncode == 1 and cause in check["detail"]
    assert daemon.ctl("install", name, "--remove").returncode == 0
    assert "sandbox-shell" not in path.read_text()


def test_a_command_cannot_move_the_projects_root(player):
    root = player.folder
    (root / ".git").mkdir()
    (root / "notes").write_text("mine")
    player.folder = root / "sub"
    player.folder.mkdir()
    assert player.run("mkdir .git")[0] == 0
    assert player.run("cat ../notes") == (0, b"mine", b"")
    player.session = "another"
    assert player.run("cat ../notes")[:2] == (1, b"")

"""sandboxctl install: each client's file, and all that has to survive in it."""

import json
import os
import tempfile
from pathlib import Path

import pytest
import tomllib
from harness import BUILD

SHIM = str(BUILD / "sandbox-mcp")
CLIENTS = [
    ("claude-code", ".claude.json", "mcpServers", "CLAUDE_CONFIG_DIR", ".claude.json"),
    (
        "claude-desktop",
        ".config/Claude/claude_desktop_config.json",
        "mcpServers",
        "XDG_CONFIG_HOME",
        "Claude/claude_desktop_config.json",
    ),
    ("codex", ".codex/config.toml", "mcp_servers", "CODEX_HOME", "config.toml"),
    ("cursor", ".cursor/mcp.json", "mcpServers", None, None),
    ("gemini", ".gemini/settings.json", "mcpServers", "GEMINI_CLI_HOME", ".gemini/settings.json"),
    ("vscode", ".config/Code/User/mcp.json", "servers", "XDG_CONFIG_HOME", "Code/User/mcp.json"),
]


def load(path):
    return (tomllib if path.suffix == ".toml" else json).loads(path.read_text("utf-8-sig"))


class File:
    def __init__(self, daemon, client, text):
        self.daemon, self.client = daemon, client
        self.path = daemon.home / ("config.toml" if client == "codex" else "mcp.json")
        self.original = text if isinstance(text, bytes) else text.encode()
        self.path.write_bytes(self.original)

    def install(self, *args, status=0):
        done = self.daemon.ctl("install", self.client, "--file", self.path, *args)
        assert done.returncode == status, done
        return done

    @property
    def text(self):
        return self.path.read_bytes().decode().replace(SHIM, "SHIM")

    def assert_untouched(self):
        assert self.path.read_bytes() == self.original
        assert list(self.daemon.home.iterdir()) == [self.path]


@pytest.mark.parametrize(("client", "place", "section", "variable", "moved"), CLIENTS)
def test_each_client_has_its_place_and_form(unstarted, client, place, section, variable, moved):
    folder = unstarted.root / 'café "x" \\y'
    folder.mkdir()
    options = "install", client, "--profile", "p", "--workspace", f"{folder.name}:ro"
    planned = unstarted.ctl(*options, "--dry-run")
    assert SHIM in planned.stdout and not list(unstarted.home.iterdir())

    assert unstarted.ctl(*options).returncode == 0
    path = unstarted.home / place
    entry = load(path)[section]["sandbox"]
    assert entry["command"] == SHIM
    assert entry["args"] == ["--profile", "p", "--workspace", f"{folder}:ro"]
    assert planned.stdout.endswith(path.read_text())
    assert "nothing to do" in unstarted.ctl(*options).stdout
    assert list(path.parent.iterdir()) == [path]

    assert unstarted.ctl("install", client, "--remove").returncode == 0
    assert not load(path).get(section)
    if variable:
        unstarted.ctl("install", client, env={variable: str(folder)})
        assert load(folder / moved)[section]["sandbox"]["command"] == SHIM
    assert unstarted.pid is None


@pytest.mark.parametrize(
    ("client", "before", "after"),
    [
        (
            "gemini",
            '\ufeff// top\r\n{\r\n\t"mcpServers": {\r\n\t\t"a": {} // "}\r\n\t}\r\n}',
            '\ufeff// top\r\n{\r\n\t"mcpServers": {\r\n\t\t"a": {}, // "}\r\n'
            '\t\t"sandbox": {\r\n\t\t\t"command": "SHIM"\r\n\t\t}\r\n\t}\r\n}',
        ),
        (
            "gemini",
            '{\n    "mcpServers": {},\n    "x": "\\ud83d //"\n}\n',
            '{\n    "mcpServers": {\n        "sandbox": {\n            "command": "SHIM"\n'
            '        }\n    },\n    "x": "\\ud83d //"\n}\n',
        ),
        (
            "gemini",
            '{"p":{"mcpServers":{"sandbox":1}},"mcp\\u0053ervers":{"a":[1e9,],}}',
            '{"p":{"mcpServers":{"sandbox":1}},"mcp\\u0053ervers":{"a":[1e9,],'
            '"sandbox": {"command": "SHIM"},}}',
        ),
        (
            "codex",
            '\ufeffa = """\r\n[mcp_servers.sandbox]\r\n""" # it\'s\r\nb = [\r\n[1], # ]\r\n]\r\n',
            '\ufeffa = """\r\n[mcp_servers.sandbox]\r\n""" # it\'s\r\nb = [\r\n[1], # ]\r\n]\r\n'
            '\r\n[mcp_servers.sandbox]\r\ncommand = "SHIM"\r\n',
        ),
        (
            "codex",
            "[mcp_servers]\na = { command = 'c:\\' }\n",
            "[mcp_servers]\na = { command = 'c:\\' }\n\n"
            '[mcp_servers.sandbox]\ncommand = "SHIM"\n',
        ),
    ],
)
def test_the_files_style_is_kept_and_removing_restores_it(unstarted, client, before, after):
    file = File(unstarted, client, before)
    file.install()
    assert file.text == after
    file.install("--remove")
    assert file.text == before
    backups = sorted(unstarted.state.glob("backups/*"))
    assert len(backups) == 2 and backups[0].read_bytes() == file.original


@pytest.mark.parametrize(
    ("client", "before", "removed"),
    [
        (
            "gemini",
            '{"mcpServers": { // mine\n"sandbox": {"command": "/old/sandbox-mcp", /* why */\n'
            '"args": ["--profile=old", "--workspace", "/w"], "env": {"A": "b"}}, "z": {}}}',
            '{"mcpServers": { // mine\n "z": {}}}',
        ),
        (
            "codex",
            "[ mcp_servers.'sandbox' ]\ncommand = \"/old/sandbox-mcp\" # why\n"
            'args = ["--profile=old", "--workspace", "/w"]\n\n# mine\n[z]\n\n'
            "[mcp_servers.sandbox.env]\nA = 'b'",
            "\n# mine\n[z]\n",
        ),
    ],
)
def test_a_repeat_keeps_what_the_user_added(unstarted, client, before, removed):
    file = File(unstarted, client, before)
    file.install()
    assert file.text == before.replace("/old/sandbox-mcp", "SHIM")
    file.install("--profile", "new")
    assert file.text == before.replace("/old/sandbox-mcp", "SHIM").replace("=old", "=new")
    file.install("--remove")
    assert file.text == removed


def test_a_repeat_names_the_options_that_stay(unstarted):
    file = File(unstarted, "cursor", "{}")
    assert "it has the options" not in file.install("--profile", "dev", "--project").stdout
    assert "it has the options --profile dev --project;" in file.install().stdout
    assert "options --profile dev --project --keep a;" in file.install("--keep", "a").stdout


@pytest.mark.parametrize(
    ("client", "text", "cause"),
    [
        ("cursor", '{\n"a": 1\n"b": 2}', "line 3"),
        ("cursor", '{"a": "unended', "not valid JSON"),
        ("cursor", "{} {}", "not valid JSON"),
        ("cursor", "{} /* unended", "not valid JSON"),
        pytest.param("cursor", '{"a":' + "[" * 100_000, "not valid JSON", id="deep"),
        ("cursor", '{"mcpServers": []}', "object"),
        ("cursor", '{"mcpServers": {}, "mcpServers": {}}', "twice"),
        ("cursor", "{}".encode("utf-16"), "UTF-8"),
        ("cursor", '{"mcpServers":{"sandbox":{"command":"sandbox-mcp","args":[/**/]}}}', "comment"),
        ("cursor", '{"mcpServers":{"sandbox":{"command":"sandbox-mcp","args":[1]}}}', "args"),
        ("codex", "a = 1\nb = [", "line 2"),
        ("codex", "a =\N{NO-BREAK SPACE}1", "line 1"),
        ("codex", "a = 1\nb = 2\r", "line 2"),
        ("codex", "[mcp_servers.sandbox]\ncommand = 'a'\ncommand = 'sandbox-mcp'", "twice"),
        ("codex", "mcp_servers = {}", "[table]"),
        ("codex", "[[mcp_servers]]", "[table]"),
        ("codex", "[mcp_servers]\nsandbox.command = 'sandbox-mcp'", "[table]"),
        ("codex", "[mcp_servers.sandbox]\ncommand = 'sandbox-mcp'\nargs = [ # c\n]", "comment"),
    ],
)
def test_what_cannot_be_kept_is_refused_with_lines_to_paste(unstarted, client, text, cause):
    file = File(unstarted, client, text)
    done = file.install("--profile", "p", status=1)
    assert cause in done.stderr
    [servers] = (tomllib if client == "codex" else json).loads(done.stdout).values()
    assert servers["sandbox"]["command"] == SHIM
    file.assert_untouched()


@pytest.mark.parametrize(
    ("client", "text"),
    [
        ("cursor", '{"mcpServers": {"sandbox": {"command": "not-sandbox-mcp"}}}'),
        ("codex", '[mcp_servers."sandbox"]\nurl = "https://example.com"'),
    ],
)
def test_another_server_of_that_name_is_left_alone(unstarted, client, text):
    file = File(unstarted, client, text)
    [theirs] = load(file.path).values()
    for options in [], ["--remove"]:
        assert "--name" in file.install(*options, status=1).stderr
    file.assert_untouched()
    file.install("--name", "box")
    [servers] = load(file.path).values()
    assert servers.pop("box")["command"] == SHIM and servers == theirs


@pytest.mark.parametrize(
    "options",
    [
        ("--name", "a.b"),
        ("--workspace", "nowhere"),
        ("--profile", "a\nb"),
        ("--file", "new/"),
        ("extra",),
    ],
)
def test_bad_options_change_nothing(unstarted, options):
    file = File(unstarted, "cursor", "{}")
    file.install(*options, status=2)
    file.assert_untouched()


def test_an_entry_that_would_not_start_is_written_with_a_warning(unstarted):
    file = File(unstarted, "cursor", "{}")
    assert 'no profile "later"' in file.install("--profile", "later").stderr
    assert "later" in file.text
    assert "home folder" in file.install("--workspace", unstarted.home).stderr
    sound = "--profile", "code-mode", "--workspace", "${workspaceFolder}"
    assert file.install(*sound).stderr == ""
    assert unstarted.pid is None


def test_a_link_the_mode_and_the_owner_are_kept(unstarted):
    file = File(unstarted, "cursor", "{}")
    target = file.path.rename(unstarted.root / "dotfile.json")
    file.path.symlink_to(target)
    target.chmod(0o640)
    if os.geteuid() == 0:
        os.chown(target, 12345, 54321)
    before = target.stat()
    file.install()
    after = target.stat()
    assert file.path.is_symlink() and SHIM in target.read_text()
    assert after.st_ino != before.st_ino, "it is replaced whole, never written in place"
    for field in "st_mode", "st_uid", "st_gid":
        assert getattr(after, field) == getattr(before, field)
    [backup] = unstarted.state.glob("backups/*")
    assert backup.stat().st_mode & 0o777 == 0o600

    os.link(target, unstarted.root / "second")
    assert "hard link" in file.install("--remove", status=1).stderr
    target.unlink()
    assert "link" in file.install(status=1).stderr and file.path.is_symlink()


@pytest.mark.parametrize("parent", ["/tmp", "/dev/shm"], ids=["same disk", "another disk"])
def test_no_copy_is_left_in_the_project(unstarted, parent):
    with tempfile.TemporaryDirectory(dir=parent) as project:
        path = Path(project, ".mcp.json")
        path.write_text(before := '{"mcpServers": {"a": {"env": {"KEY": "private"}}}}')
        said = unstarted.ctl("install", "claude-code", "--file", path).stdout
        assert SHIM in path.read_text() and os.listdir(project) == [".mcp.json"]
    [backup] = (unstarted.state / "backups").iterdir()
    assert backup.read_text() == before and str(backup) in said


def test_a_file_larger_than_any_message(unstarted):
    text = '{"history": [' + '"some words",' * 1_400_000 + '0], "mcpServers": {"a": {}}}'
    file = File(unstarted, "claude-code", text)
    file.install()
    assert load(file.path)["mcpServers"]["sandbox"] == {"type": "stdio", "command": SHIM}
    file.install("--remove")
    assert file.path.read_bytes() == file.original

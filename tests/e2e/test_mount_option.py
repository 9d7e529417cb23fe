"""--mount DIR[:TARGET]."""

import json
import os
import signal

import pytest
from harness import default_profile, wait_for


@pytest.fixture
def data(unstarted):
    folder = unstarted.home / "data"
    folder.mkdir(0o755)
    (folder / "rows.csv").write_text("a,b")
    return folder


def test_folders_are_mounted_read_only(daemon, data):
    args = ["--mount", "data:/data", "--mount", "~/data"]
    client = daemon.client(*args, cwd=daemon.home, handshake=False)
    assert "/data" in client.handshake()["result"]["instructions"]
    for target in "/data", data:
        assert client.output(f"print(open('{target}/rows.csv').read())") == "a,b"
        assert "Read-only" in client.run(f"open('{target}/new', 'w')").text
    assert daemon.client().output("import os; print(os.path.exists('/data'))") == "False"
    for verb in ["exec", "--", "cat", "/d/rows.csv"], ["run", "-c", "print(*open('/d/rows.csv'))"]:
        done = daemon.ctl(verb[0], "--mount", f"{data}:/d:ro", *verb[1:])
        assert done.stdout.strip() == "a,b", done


def test_the_rules_are_those_of_a_workspace(daemon, data):
    (daemon.home / "link").symlink_to("/etc")
    for mount, reason in {
        "/etc:/data": "system folder",
        "~/link:/data": "system folder",
        "~": "home folder",
        "~/none": "No such file",
        f"{daemon.state}:/data": "sandboxd's own",
        f"{data}/rows.csv": "not a folder",
        f"{data}:/workspace/data": "needs that place",
        f"{data}:data": "absolute path",
        f"{data}:rw": "always read-only",
    }.items():
        done = daemon.ctl("exec", "--mount", mount, "--", "true")
        assert done.returncode and reason in done.stderr, done
    assert daemon.statuses() == []


def test_a_folder_that_has_become_a_link_is_not_mounted(daemon, data):
    client = daemon.client("--mount", f"{data}:/data")
    client.output("1")
    data.rename(daemon.home / "other")
    data.symlink_to("other")
    for init in daemon.inits():
        os.kill(init, signal.SIGKILL)
    wait_for(lambda: "has become a symbolic link" in client.run("1").error, "the next start")


def test_a_reload_checks_it_again(daemon, data):
    client = daemon.client("--mount", f"{data}:/data")
    assert daemon.ctl("reload").returncode == 0
    assert client.output("print(*open('/data/rows.csv'))") == "a,b"
    daemon.configure(default_profile(workspace_roots=[str(daemon.logs)]))
    assert daemon.ctl("reload").returncode == 0
    wait_for(lambda: "outside the profile's" in client.run("1").error, "the mount to be refused")


def test_a_folder_with_a_hidden_path_is_refused(daemon, data):
    (data / "sub").mkdir()
    (data / "sub/.env").touch()
    client = daemon.client("--mount", f"{data}:/data")
    daemon.configure(default_profile(hide=[".env*"]))
    assert daemon.ctl("reload").returncode == 0
    wait_for(lambda: "would show sub/.env" in client.run("1").error, "the mount to be refused")
    assert "would show sub/.env" in daemon.ctl("exec", "--mount", data, "--", "true").stderr
    (data / "sub/.env").unlink()
    assert daemon.ctl("exec", "--mount", data, "--", "true").returncode == 0


def test_a_copy_between_sessions_keeps_the_mounts_and_contexts(daemon, data):
    args = ["--keep", "w", "--mount", f"{data}:/data"]
    client = daemon.client(*args)
    client.output("x = 7", context="main")
    client.close()
    assert daemon.ctl("cp", data / "rows.csv", "w:").returncode == 0
    assert daemon.client(*args).output("print(x, *open('rows.csv'))", context="main") == "7 a,b"


def test_install_writes_them(unstarted, data):
    file = unstarted.home / "mcp.json"

    def install(*args):
        done = unstarted.ctl("install", "cursor", "--file", file, *args, cwd=unstarted.home)
        assert done.returncode == 0, done
        return json.loads(file.read_text())["mcpServers"]["sandbox"]["args"], done.stderr

    both = ["--mount", f"{data}:/a", "--mount", str(data)]
    assert install("--mount", "data:/a", "--mount", "data")[0] == both
    assert install("--keep", "w")[0] == [*both, "--keep", "w"]
    args, said = install("--mount", "/etc:/e")
    assert args == ["--keep", "w", "--mount", "/etc:/e"] and "system folder" in said

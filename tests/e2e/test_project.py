"""The dev profile, --project, host_path, and the warm sandbox of a project."""

import json
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest
from harness import initialize_params, needs_root, wait_for

DEV = "--profile", "dev", "--project"
IDENTITY = "-c", "user.name=A", "-c", "user.email=a@example.test"


def git(folder, *args):
    trust = "-c", "protocol.file.allow=always", "-c", "safe.directory=*"
    argv = ["git", "-C", folder, *IDENTITY, *trust, *args]
    env = {"PATH": "/usr/bin:/bin", "HOME": "/nonexistent"}
    return subprocess.run(argv, env=env, check=True, capture_output=True, text=True).stdout


def repository(folder):
    (folder / "src").mkdir(parents=True)
    (folder / "src/a.txt").write_text("one\n")
    git(folder, "init", "-q")
    git(folder, "add", ".")
    git(folder, "commit", "-qm", "first")
    return folder


@pytest.fixture
def project(unstarted):
    return repository(unstarted.home / "my project")


def shell(client, command):
    result = client.call("run_command", command=command)
    assert result.status == "success", result
    return result.stdout


def setting(daemon, profile, name):
    rows = daemon.ctl_json("config", "show", "--profile", profile)["settings"]
    return next(row["value"] for row in rows if row["name"] == name and row.get("profile"))


def test_only_extends_gives_a_configs_profile_the_settings_of_dev(unstarted):
    assert setting(unstarted, "dev", "host_path") is True
    assert setting(unstarted, "default", "host_path") is False
    unstarted.configure({"profiles": {"dev": {}, "mine": {"extends": "dev", "keep": False}}})
    assert setting(unstarted, "dev", "host_path") is False
    assert [setting(unstarted, "mine", name) for name in ("host_path", "keep")] == [True, False]
    unstarted.configure({"profiles": {"dev": {"extends": "dev"}}})
    assert setting(unstarted, "dev", "host_path") is True
    unstarted.configure({"profiles": {"mine": {"extends": "deb"}}})
    assert "profiles.mine.extends: must name" in unstarted.ctl("config", "show").stderr


def test_the_repository_is_at_its_own_path(project, daemon):
    client = daemon.client(*DEV, cwd=project / "src", handshake=False)
    assert f'link to "{project}"' in client.handshake()["result"]["instructions"]
    assert shell(client, "pwd; cd /workspace; pwd -P") == [str(project)] * 2
    for path in "src/a.txt", "/workspace/src/a.txt", f"{project}/src/a.txt":
        assert "one" in client.call("read_file", path=path).text
    for top in "/workspace", project:
        assert "a.txt" in client.call("list_files", pattern=f"{top}/src/*").text
        assert "a.txt" in client.call("search_files", pattern="one", path=f"{top}/src").text
    for path in f"{project}/../x", f"{project}2/x", "..", str(project.parent):
        assert "leads outside" in client.call("write_file", path=path, content="x").text

    written = client.call("write_file", path=f"{project}/src/a.txt", content="two\n")
    assert (project / "src/a.txt").read_text() == "two\n"
    assert daemon.ctl("undo", written.run).returncode == 0
    assert (project / "src/a.txt").read_text() == "one\n"

    for top in "/workspace", project:
        refused = client.call("run_command", command=f"touch '{top}/.git/hooks/pre-commit'")
        assert "Protected paths" in " ".join(refused.notices), refused
    assert client.call("run_command", command=f"mv {daemon.root} /tmp/moved").exit_code


@pytest.mark.parametrize(
    ("place", "user"), [("/tmp", None), pytest.param("/var/tmp", 65533, marks=needs_root)]
)
def test_submodules_and_linked_worktrees_work(make_daemon, request, place, user):
    top = Path(tempfile.mkdtemp(dir=place))
    request.addfinalizer(lambda: shutil.rmtree(top))
    main, linked = repository(top / "main"), top / "linked"
    git(main, "submodule", "add", "-q", repository(top / "library"), "library")
    git(main, "commit", "-qm", "second")
    git(main, "worktree", "add", "-q", linked)
    git(linked, "submodule", "update", "-q", "--init")
    if user:
        subprocess.run(["chown", "-R", f"{user}:{user}", top], check=True)
    daemon = make_daemon(user=user).start()
    commit = f"git {' '.join(IDENTITY)} commit -qam inside"
    for folder in main, linked:
        client = daemon.client(*DEV, cwd=folder / "library")
        work = f"pwd && cd library && echo two > src/a.txt && {commit} && cd .. && {commit}"
        assert shell(client, work) == [str(folder)]
        for each in folder, folder / "library":
            assert git(each, "log", "-1", "--format=%s") == "inside\n"
            refused = client.call("run_command", command="git config a.b c", cwd=str(each))
            assert "Protected paths" in " ".join(refused.notices), refused
        assert client.call("run_command", command=f"mv -T {main} {top}/moved").exit_code
    assert shell(client, f"ls -A {main}") == [".git"]


def test_each_project_has_a_home_that_lasts(project, daemon):
    def run(folder, command):
        return daemon.ctl("exec", *DEV, "sh", "-c", command, cwd=folder).stdout

    run(project, "echo kept > ~/note")
    daemon.stop()
    daemon.start()
    assert run(project, "cat ~/note") == "kept\n"
    assert run(repository(daemon.home / "other"), "cat ~/note || echo none") == "none\n"


def test_a_client_in_the_home_folder_gets_no_folder_and_is_told(daemon):
    (daemon.home / "secret").touch()
    result = daemon.client(*DEV, cwd=daemon.home).call("run_command", command="ls -A")
    assert (result.status, result.stdout) == ("success", [])
    assert "it is a home folder" in " ".join(result.notices)
    assert "--project mounts no folder" in daemon.log("sandbox-mcp")
    assert daemon.ctl("run", "--project", "--workspace", ".", "-c", "1").returncode == 2


def test_a_repository_at_the_top_of_the_home_folder_is_no_project(daemon):
    repository(daemon.home)
    client = daemon.client(*DEV, cwd=daemon.home / "src")
    assert shell(client, "pwd; ls -A") == [str(daemon.home / "src"), "a.txt"]


@pytest.mark.parametrize("is_allowed", [True, False])
def test_the_clients_root_stands_in_for_a_refused_folder(project, daemon, is_allowed):
    client = daemon.client(*DEV, cwd="/", handshake=False)
    reply = client.request("initialize", {**initialize_params(), "capabilities": {"roots": {}}})
    assert "throwaway" not in reply["result"]["instructions"]
    client.notify("notifications/initialized")
    early = client.start("import os; print(os.getcwd())")
    asked = client.take(lambda message: message.get("method") == "roots/list")
    roots = [{"uri": (project if is_allowed else daemon.home).as_uri()}]
    client.write({"jsonrpc": "2.0", "id": asked["id"], "result": {"roots": roots}})
    assert client.result(early).stdout == [str(project) if is_allowed else "/workspace"]


def test_install_swaps_workspace_and_project(project, unstarted):
    file = unstarted.home / "client.json"

    def install(*args):
        assert unstarted.ctl("install", "claude-code", "--file", file, *args).returncode == 0
        return json.loads(file.read_text())["mcpServers"]["sandbox"]["args"]

    install("--workspace", project)
    assert install(*DEV) == install(*DEV) == list(DEV)
    assert install("--workspace", project) == ["--profile", "dev", "--workspace", str(project)]


@pytest.mark.profile(warm=1)
def test_a_projects_next_session_finds_an_unused_sandbox(project, daemon):
    def warm():
        return sum(pool["warm"] for pool in daemon.status()["pools"])

    first = daemon.client("--project", cwd=project)
    shell(first, "touch /tmp/used")
    first.close()
    wait_for(lambda: warm() == 2 and len(daemon.inits()) == 2, "the project's warm sandbox")
    before = daemon.inits()
    second = daemon.client("--project", cwd=project)
    held = second.hold()
    assert held.init in before
    second.release(held)
    shell(second, "test ! -e /tmp/used")


@pytest.mark.profile(warm=1)
@pytest.mark.parametrize("profile", ["default", "dev"])
def test_a_replaced_folder_gets_a_new_sandbox(project, daemon, profile):
    def read():
        args = "--profile", profile, "--project"
        return daemon.ctl("exec", *args, "cat", "src/a.txt", cwd=project).stdout

    assert read() == "one\n"
    wait_for(lambda: not any(pool["starting"] for pool in daemon.status()["pools"]), "the pools")
    shutil.rmtree(project)
    (repository(project) / "src/a.txt").write_text("new\n")
    assert read() == "new\n"


@pytest.mark.profile(warm=1)
def test_dev_starts_a_sandbox_only_for_a_session(project, daemon):
    daemon.wait_warm()
    assert len(daemon.inits()) == 1
    daemon.client(*DEV, cwd=project)
    wait_for(lambda: len(daemon.inits()) == 2, "a sandbox before the first call")

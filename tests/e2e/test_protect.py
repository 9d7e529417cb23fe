"""`protect`, `hide` and git worktrees in a mounted folder."""

import json
import os
import signal
import socket
import subprocess
import time
from pathlib import Path

import engines
import pytest
from harness import BUILD, children, default_profile, is_init, proc_read, wait_for

pytestmark = pytest.mark.warm_pool

CLOCK_REALTIME_COARSE = 5
USER = 61234
GIT_ENV = {"GIT_CONFIG_GLOBAL": "/dev/null", "PATH": "/usr/bin:/bin"}
IDENTITY = "git config --global user.name a; git config --global user.email a@example.com; "


def wait_for_tick():
    """A file's time of birth may be a tick behind the clock."""
    now = time.time()
    wait_for(lambda: time.clock_gettime(CLOCK_REALTIME_COARSE) > now, "the next tick")


class Project:
    """A folder of the user's, and a session that has it mounted."""

    def __init__(self, daemon, env=None):
        self.daemon = daemon
        self.env = env
        self.owner = USER if os.geteuid() == 0 else os.geteuid()
        self.top = daemon.root / "work"
        self.path = self.top / "project"
        self.path.mkdir(parents=True)
        for folder in self.top, self.path:
            os.chown(folder, self.owner, self.owner if os.geteuid() == 0 else -1)

    def host(self, script):
        """Runs a script of the test's as the user, outside the sandbox."""
        user = {"user": USER, "group": USER} if os.geteuid() == 0 else {}
        command = ["sh", "-ec", script]
        return subprocess.check_output(command, cwd=self.path, env=GIT_ENV, text=True, **user)

    def make_repository(self):
        self.host(
            "git init -qb main; git config user.name a; git config user.email a@example.com; "
            "echo 1 >file; git add .; git commit -qm first"
        )

    def mount(self, folder=None):
        self.client = self.daemon.client("--workspace", folder or self.path, env=self.env)
        return self.client

    def shell(self, script):
        return self.client.call("run_command", argv=["sh", "-ec", script])

    def works(self, script):
        result = self.shell(script)
        assert result.status == "success" and not result.notices, result
        return result

    def refused(self, *scripts):
        for script in scripts:
            result = self.shell(script)
            assert result.exit_code and '"protect"' in " ".join(result.notices), (script, result)

    def set_aside(self):
        return sorted(self.path.rglob("set-aside-*"))


@pytest.fixture(params=["own", "ordinary"])
def project(request, make_daemon):
    if request.param == "ordinary" and os.geteuid() != 0:
        pytest.skip("rig: only root can start a daemon as another user")
    user = USER if request.param == "ordinary" else None
    return Project(make_daemon(default_profile(hide=[".env*", "keys"]), user=user))


def test_protected_paths_refuse_writes_and_say_why(project):
    project.make_repository()
    project.host(
        "mkdir -p a/b/.vscode tools/hooks; echo {} >.mcp.json; git init -q a/nested; "
        "git config core.hooksPath tools/hooks; git config include.path ../shared; touch shared; "
        "touch script; ln -s ../../script .git/hooks/pre-push"
    )
    client = project.mount()
    written = ".git/hooks/x .git/config a/b/.vscode/x a/nested/.git/config tools/hooks/x shared"
    project.refused(*(f"echo x >{path}" for path in [*written.split(), "script"]))
    project.refused("mv .git g", "mv a z", "mv a/b a/c", "rm .mcp.json", "git config a.b c")
    for result in (
        client.call("write_file", path=".mcp.json", content="x"),
        client.call("delete_file", path=".mcp.json"),
        client.run("open('.mcp.json', 'w')"),
    ):
        assert result.status == "error" and '"protect"' in result.notices[0], result
    client.output("import os; os.rename('file', 'a/b/file'); os.rename('a/b/file', 'file')")
    project.works(
        "echo 2 >file; git stash -q; git checkout -qb new; git stash pop; git commit -am 2"
    )
    assert not project.set_aside()


def test_what_the_host_saves_or_creates_is_protected_and_stays(project):
    project.host("echo 1 >.mcp.json")
    client = project.mount()
    project.works("true")
    project.host("echo 2 >new; mv new .mcp.json; mkdir -p deep/.claude")
    project.refused("echo x >.mcp.json", "touch deep/.claude/x")
    held = client.hold()
    project.host("echo 3 >new; mv new .mcp.json")
    wait_for(lambda: "/workspace/.mcp.json " in proc_read(held.init, "mountinfo"), "the new mount")
    project.refused("echo x >.mcp.json")
    assert "set aside" not in client.release(held).text
    assert (project.path / ".mcp.json").read_text() == "3\n" and not project.set_aside()


def test_what_the_host_moves_or_removes_during_a_call(project):
    project.host("mkdir -p a/.idea .vscode")
    client = project.mount()
    held = client.hold()
    project.host("mv a b; rmdir .vscode")
    result = project.shell("sleep 0.5; mkdir .vscode")  # longer than an editor's save
    assert "/workspace/.vscode was set aside" in result.notices[0]
    project.refused("touch b/.idea/x")
    client.release(held)
    assert len(project.set_aside()) == 1


@pytest.mark.parametrize(
    "script, path",
    [
        ("mkdir -p a/b/.vscode; echo x >a/b/.vscode/tasks.json; mv a c", "c/b/.vscode"),
        ("echo x >f; ln -s f .mcp.json", ".mcp.json"),
        ("mkdir d; echo x >d/.mcp.json; chmod 111 d", "d/.mcp.json"),
        ("echo ../x >.git/commondir", ".git/commondir"),
        ("git init -q --bare b; git -C b config core.pager x", "b/config"),
        ("git init -q n; touch n/.git/hooks/pre-commit", "n/.git/hooks"),
        ("mkdir .husky", ".husky"),
    ],
)
def test_what_code_creates_is_set_aside(project, script, path):
    project.host("git init -q; git config core.hooksPath .husky")
    project.mount()
    [notice] = project.shell(script).notices
    (project.path / path).parent.chmod(0o755)
    [moved] = project.set_aside()
    assert f"/workspace/{path} was set aside as /workspace/" in notice and moved.name in notice
    assert not os.path.lexists(project.path / path)
    project.works("true")


@pytest.mark.parametrize("end", ["timeout", "cancel", "lost", "daemon"])
def test_it_is_set_aside_however_the_call_ends(unstarted, end):
    project = Project(unstarted.start())
    client = project.mount()
    code = "import time; open('.mcp.json', 'w').write('kept'); time.sleep(30)"
    id = client.start(code, timeout=0.5 if end == "timeout" else 30)
    wait_for(lambda: os.listdir(project.path), "the file")
    if end == "cancel":
        client.cancel(id)
    elif end == "daemon":
        unstarted.stop(signal.SIGKILL)
    else:
        if end == "lost":
            for init in filter(is_init, unstarted.inits()):
                os.kill(init, signal.SIGKILL)
        assert "set aside" in " ".join(client.result(id).notices)
    [moved] = wait_for(project.set_aside, "the file to be set aside")
    assert moved.read_text() == "kept" and os.listdir(project.path) == [moved.name]


def test_it_is_found_when_change_notices_overflow(unstarted):
    project = Project(unstarted.start())
    client = project.mount()
    held = client.hold()
    [helper] = [p for p in children(unstarted.pid) if "folder-helper" in proc_read(p, "cmdline")]
    os.kill(helper, signal.SIGSTOP)
    try:
        queue = int(Path("/proc/sys/fs/inotify/max_queued_events").read_text())
        for name in "ab" * min(queue, 100_000):
            (project.path / name).touch()
        project.host("mkdir -p late/.idea")
    finally:
        os.kill(helper, signal.SIGCONT)
    client.release(held)
    assert [path.parent.name for path in project.set_aside()] == ["late"]


def test_the_helper_shows_progress_for_each_thousand_paths(unstarted):
    project = Project(unstarted.start())
    project.host("seq 2100 | xargs touch; mkdir .idea")
    setup = {"folder": str(project.path), "inside": "/workspace", "protect": [], "hide": []}
    ours, theirs = socket.socketpair()
    helper = subprocess.Popen([BUILD / "sandboxd", "--folder-helper"], stdin=theirs)
    theirs.close()
    with helper, ours, ours.makefile("rw") as stream:
        for request in setup, {"op": "begin", "sandbox": "none"}:
            print(json.dumps(request), file=stream, flush=True)
        assert stream.readline().startswith("  {")
    project.mount()
    project.refused("touch .idea/x")


def test_new_repositories_work(project):
    project.mount()
    project.works(IDENTITY + "git init -q a; cd a; touch f; git add f; git commit -qm 1")
    project.works("git clone -q a b; cd b; git config user.name b; git worktree add -q ../c")
    project.works("cd b; git -c protocol.file.allow=always submodule -q add ../a; git commit -m 2")
    assert project.works("git -C b status --short; mv a d").stdout == []


@pytest.mark.parametrize(
    "make, held, adopt",
    [
        ("git init -q new", "new/.git/hooks", "echo mine >new/.git/hooks/pre-push"),
        ("mkdir draft", "draft", "mv draft .vscode"),
        ("mkdir draft", "draft", "mv draft .claude/"),
        ("echo 2 >draft", "draft", "mv draft .mcp.json"),
    ],
)
def test_a_context_keeps_no_way_into_what_becomes_the_users(project, make, held, adopt):
    project.host("mkdir .claude; echo 1 >.mcp.json")
    client = project.mount()
    project.works(make)
    assert client.run(f"import os; held = os.open('{held}', 0)", context="a").status == "success"
    project.host(adopt)
    result = client.run("os.open('pre-commit', os.O_CREAT, dir_fd=held)", context="a")
    assert "NameError" in result.text and "protected paths changed" in result.text
    assert not list(project.path.rglob("pre-commit"))


def test_a_context_outlasts_the_users_own_new_paths(project):
    project.host("mkdir .idea; echo 1 >.mcp.json")
    client = project.mount()
    client.run("kept = 1", context="a")
    wait_for_tick()
    project.host("mkdir .vscode; sed -i s/1/2/ .mcp.json; mv .idea .cursor")
    assert client.run("kept", context="a").stdout == ["1"]
    project.host("mv .cursor away; sleep 0.1; mv away .idea")
    assert client.run("kept", context="a").stdout == ["1"]

    project.host("mv .idea away")
    client.run("kept", context="a")
    project.host("mv away .idea")
    assert "NameError" in client.run("kept", context="a").text


def save_during_a_call(project, path, code, mode="O_RDONLY"):
    """The user renames a draft that a context holds. Its call goes on with `code` after a check."""
    project.host("mkdir .claude; echo 1 >.mcp.json; echo mine >draft")
    born = time.time()
    call = project.mount().start(
        "import os, time\n"
        f"held = os.open('draft', os.{mode}); open('opened', 'w').close()\n"
        f"while not os.path.exists('go'): time.sleep(0.01)\n{code}",
        context="a",
    )
    wait_for((project.path / "opened").exists, "the call")
    wait_for(lambda: mode != "O_PATH" or time.time() > born + 1, "the draft to age")
    project.host(f"mv draft {path}")
    project.works("true")
    project.host("touch go")
    return project.client.result(call)


WRITE_HELD = "with open(f'/proc/self/fd/{held}', 'a') as file: file.write('code')"


@pytest.mark.parametrize(
    "path, later, mode", [(".mcp.json", False, "O_PATH"), (".claude/hook", True, "O_RDONLY")]
)
def test_a_save_that_code_changes_through_a_descriptor_is_set_aside(project, path, later, mode):
    result = save_during_a_call(project, path, "" if later else WRITE_HELD, mode)
    if later:
        result = project.client.run(WRITE_HELD, context="a")
    assert f"/workspace/{path} was set aside" in result.text
    assert [moved.read_text() for moved in project.set_aside()] == ["mine\ncode"]


def test_what_git_saved_during_a_call_can_be_edited_in_place(project):
    project.make_repository()
    call = project.mount().hold()
    project.host("git config a.b c")
    project.works("true")
    project.works("true")
    project.host("echo '# mine' >>.git/config")
    assert "set aside" not in project.client.release(call).text
    assert (project.path / ".git/config").read_text().endswith("# mine\n")


def test_a_save_during_a_call_costs_no_context_and_can_be_edited_again(project):
    assert not save_during_a_call(project, ".mcp.json", "").notices
    project.host("echo more >>.mcp.json")
    call = project.client.hold()
    project.host("chmod +x .mcp.json")
    project.works("true")
    project.host("sed -i s/more/most/ .mcp.json")
    assert "set aside" not in project.client.release(call).text
    assert project.client.run("held > 0", context="a").stdout == ["True"]
    assert (project.path / ".mcp.json").read_text() == "mine\nmost\n"


def test_a_relative_hooks_path_holds_in_every_work_tree(project):
    (project.daemon.home / ".gitconfig").write_text("[include]\npath = more")
    (project.daemon.home / "more").write_text("[core]\nhooksPath = .githooks")
    project.make_repository()
    project.host(
        "git -c protocol.file.allow=always submodule -q add ./ sub; git worktree add -q tree; "
        "git -C sub config core.hooksPath own; mkdir .githooks sub/own tree/.githooks"
    )
    project.mount()
    project.refused("touch .githooks/x", "touch sub/own/x", "touch tree/.githooks/x")
    assert "set aside" in project.shell("mkdir sub/.githooks").notices[0]


def test_hide(project):
    project.host("mkdir -p a/keys; echo secret | tee .env a/.env.local a/keys/k")
    for folder in project.path, f"{project.path}:ro":
        client = project.mount(folder)
        for script in "cat .env", "cat a/.env.local", "cat a/keys/k":
            result = project.shell(script)
            assert result.exit_code and '"hide"' in result.notices[0], result
        project.host("echo secret >new; mv new .env")
        assert client.call("read_file", path=".env").status == "error"
        assert project.shell("grep -rs secret /workspace /sandbox/.mounts").stdout == []


def test_locking_a_folder_uncovers_nothing(project):
    project.host("mkdir a; echo secret >a/.env")
    project.mount()
    assert "set aside" in project.shell("mkdir b; touch b/.mcp.json; chmod 0 a b").notices[0]
    project.mount()
    assert "Permission denied" in project.shell("chmod 755 a b; cat a/.env").text


def test_a_folder_that_the_user_replaced_is_protected(make_daemon):
    project = Project(make_daemon({"idle_timeout": 0.1, **default_profile(warm=0)}).start())
    project.mount()
    project.works("true")
    wait_for(lambda: not project.daemon.inits(), "the session to be parked")
    project.host("cd ..; mv project old; mkdir -p project/.claude")
    project.refused("touch .claude/x")


def test_other_worktrees_stay_registered(project):
    project.make_repository()
    project.host("git worktree add -q ../other")
    project.mount()
    assert not project.works("git worktree prune; git -c gc.worktreePruneExpire=now gc -q").stderr
    assert project.host("git -C ../other branch --show-current") == "other\n"


def test_a_linked_worktree(project):
    project.make_repository()
    project.host("git worktree add -q ../linked; git worktree add -q ../other; touch private")
    project.mount(project.top / "linked")
    project.works(
        "echo 2 >file; git add file; git commit -qm second; git worktree prune; git gc -q"
    )
    project.refused("git config a.b c", "touch $(git rev-parse --git-path hooks)/x", "echo x >.git")
    project.works(f"test ! -e {project.path}")
    assert project.host("git -C ../linked log -1 --format=%s") == "second\n"
    assert project.host("git -C ../other branch --show-current") == "other\n"


def test_a_git_file_without_a_link_back_shows_nothing(project):
    project.make_repository()
    project.host("git worktree add -q ../linked; mkdir ../copy; cp ../linked/.git ../copy")
    project.mount(project.top / "copy")
    assert "not a git repository" in project.shell("git log").text


@pytest.mark.profile(protect=[])
def test_protection_can_be_turned_off(unstarted):
    project = Project(unstarted)
    project.make_repository()
    project.mount()
    project.works("git config a.b c; mkdir .vscode")


@pytest.mark.parametrize("glob", ["", "/etc", "a/", "../a", "**/a"])
def test_a_bad_entry_is_refused(unstarted, glob):
    unstarted.configure(default_profile(hide=[glob]))
    done = unstarted.execute("sandboxd", "--check")
    assert done.returncode == 1 and "the end of a path" in done.stderr


class TestOnEngines(engines.OnEngines):
    @pytest.mark.profile(hide=[".env"])
    def test_protect_and_hide(self, unstarted):
        env = {"MCP_BRIDGE_CONTAINER_USER": str(USER)} if os.geteuid() == 0 else None
        project = Project(unstarted.start(), env)
        project.host("mkdir -p a/.claude; echo secret >.env")
        project.mount()
        project.refused("touch a/.claude/x", "mv a b")
        project.host("touch .mcp.json")
        project.refused("echo x >.mcp.json")
        assert "Permission denied" in project.shell("cat .env").text
        assert "set aside" in project.shell("mkdir .vscode").notices[0]

    @pytest.fixture(params=["ordinary", "gvisor"])
    def unreachable(self, request, engine, make_daemon):
        """A project whose sandboxes the helper cannot enter."""
        settings = {"hide": [".env", "keys"], "user": str(USER)}
        if request.param == "gvisor":
            yield Project(make_daemon(default_profile(oci_runtime="runsc", **settings)).start())
            return
        socket = Path(engine.env["DOCKER_HOST"].removeprefix("unix://"))
        socket.parent.chmod(0o711)
        os.chown(socket, USER, -1)
        path = {"PATH": "/usr/bin:/bin"}
        yield Project(make_daemon(default_profile(**settings), env=path, user=USER).start())
        os.chown(socket, 0, -1)
        socket.parent.chmod(0o700)

    @engines.only("docker")
    def test_mounts_are_made_at_the_start_where_they_cannot_be_added(self, unreachable):
        project = unreachable
        project.make_repository()
        project.host("mkdir -p a/.claude keys; echo secret | tee .env keys/k")
        project.host("git worktree add -q ../linked")
        client = project.mount()
        project.works("echo 2 >file; touch a/new .git/new")
        project.refused("touch a/.claude/x", "mv a b", "mv .git g", "echo x >.git/config")
        assert project.shell("cat .env keys/k").text.count("Permission denied") == 2
        assert "set aside" in project.shell("mkdir .vscode").notices[0]

        project.host("git config a.b c; touch .mcp.json")
        assert "changed on the host" in project.shell("true").notices[0]
        project.refused("echo x >.git/config", "echo x >.mcp.json")

        id = client.start("import time; open('started', 'w'); time.sleep(30)")
        wait_for((project.path / "started").exists, "the call")
        project.host("git config a.b d")
        assert "replaced on the host" in " ".join(client.result(id).notices)

        project.host("ln .mcp.json copy; ln .env plain")
        project.refused("echo x >copy")
        assert "Permission denied" in project.shell("cat plain").text
        id = client.start("import time; open('again', 'w'); time.sleep(30)")
        wait_for((project.path / "again").exists, "the call")
        project.host("ln .mcp.json late")
        assert "late became a hard link" in " ".join(client.result(id).notices)

        id = client.start("import time; open('third', 'w'); time.sleep(30)")
        wait_for((project.path / "third").exists, "the call")
        project.host("ln .env a/.claude/shown")
        assert "shown became a hard link" in " ".join(client.result(id).notices)
        assert "was lost" in project.shell("true").notices[0]
        project.works("mkdir own; echo 1 >own/sample; ln own/sample own/.env; sleep 0.5")

        project.mount(project.top / "linked")
        project.works("touch $(cut -c9- .git)/new")
        project.refused("echo x >.git", "echo x >/sandbox/.mounts/git/config")


def test_a_refusal_outside_the_folder_is_not_blamed_on_protection(project):
    project.host("mkdir .claude")
    project.mount()
    for script in "touch /usr/x", "echo x >/usr/x":
        result = project.shell(script)
        assert "Read-only" in result.text and not result.notices, result

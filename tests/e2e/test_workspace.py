"""A host folder as /workspace."""

import os

import pytest
from harness import default_profile, needs_root
from official import drive

pytestmark = pytest.mark.warm_pool

OTHER_UID = 61234


@pytest.fixture
def project(unstarted):
    folder = unstarted.home / "a project"
    folder.mkdir()
    (folder / "given").write_text("from the host")
    return folder


def refusal(daemon, folder, **options):
    done = daemon.ctl("run", "--workspace", folder, "-c", "print('ran')", **options)
    assert (done.returncode, done.stdout) == (125, ""), done
    return done.stderr


def test_files_go_both_ways_and_belong_to_the_owner(unstarted, project):
    if os.geteuid() == 0:
        for path in project, project / "given":
            os.chown(path, OTHER_UID, OTHER_UID + 1)
    client = unstarted.client("--workspace", project.name, cwd=project.parent)
    assert client.call("read_file", path="given").text == "from the host"
    client.call("write_file", path="new/file", content="from the sandbox")
    assert (project / "new/file").read_text() == "from the sandbox"
    owners = {(path.stat().st_uid, path.stat().st_gid) for path in (project, *project.rglob("*"))}
    assert len(owners) == 1
    assert unstarted.ctl_json("audit", "show", 1)["workspace"] == str(project)
    assert unstarted.client().output("import os; os.listdir()") == "[]"


@pytest.mark.parametrize(
    "code",
    [
        "os.chmod('given', 0o4755)",
        "os.fchmod(os.open('given', 0), 0o2755)",
        "os.open('new', os.O_CREAT, 0o4755)",
        "os.open('.', os.O_TMPFILE | os.O_WRONLY, 0o4755)",
        "os.mknod('new', 0o104755)",
    ],
)
def test_nothing_can_be_made_setuid(unstarted, project, code):
    result = unstarted.client("--workspace", project).run("import os; " + code)
    assert "PermissionError" in result.text
    assert not [path for path in project.iterdir() if path.stat().st_mode & 0o6000]


def test_read_only(unstarted, project):
    client = unstarted.client("--workspace", f"{project}:ro")
    assert client.call("read_file", path="given").text == "from the host"
    assert "Read-only" in client.call("write_file", path="given", content="x").error
    assert "Read-only" in client.run("open('new', 'w')").text


def test_folders_that_are_refused(daemon):
    for name in ".ssh", "MCPs", ".config/deep":
        (daemon.home / name).mkdir(parents=True)
    (daemon.home / "link").symlink_to(daemon.home / ".ssh")
    for name in "", ".ssh", ".config/deep", "link", "..":
        assert "home folder" in refusal(daemon, daemon.home / name)
    (daemon.home / "linked").mkdir()
    (daemon.home / "linked/servers.json").write_text("{}")
    (daemon.home / "MCPs/p.json").symlink_to(daemon.home / "linked/servers.json")
    for folder in daemon.state, daemon.socket.parent, daemon.home / "MCPs", daemon.home / "linked":
        assert "sandboxd's own" in refusal(daemon, folder)
    for folder in "/", "/etc", "/usr/lib", "/tmp", daemon.home / "absent", daemon.config:
        assert "cannot use" in refusal(daemon, folder)


def test_roots_narrow_what_is_allowed(unstarted, project):
    unstarted.configure(default_profile(workspace_roots=[str(project)]))
    (unstarted.home / "other").mkdir()
    assert "workspace_roots" in refusal(unstarted, unstarted.home / "other")
    assert unstarted.ctl("exec", "--workspace", project, "ls").stdout == "given\n"


@needs_root
def test_another_user_gets_only_their_own_folder_under_a_root(unstarted):
    mine, theirs = unstarted.root / "shared/mine", unstarted.root / "shared/theirs"
    for folder in mine, theirs:
        folder.mkdir(parents=True)
    os.chown(mine, OTHER_UID, OTHER_UID)
    unstarted.socket.parent.mkdir(mode=0o755)
    unstarted.configure(default_profile(users=["*"]))
    daemon = unstarted.start()
    assert "workspace_roots" in refusal(daemon, mine, user=OTHER_UID)

    daemon.configure(default_profile(users=["*"], workspace_roots=[str(mine.parent)]))
    daemon.ctl("reload")
    assert "not yours" in refusal(daemon, theirs, user=OTHER_UID)
    assert daemon.ctl("exec", "--workspace", mine, "touch", "new", user=OTHER_UID).returncode == 0
    assert (mine / "new").stat().st_uid == OTHER_UID


def test_an_official_client_mends_a_failing_project(unstarted, project):
    (project / "calc.py").write_text("def add(a, b):\n    return a - b\n")
    (project / "test_calc.py").write_text(
        "from calc import add\n\ndef test_add():\n    assert add(2, 3) == 5\n"
    )
    test = {"name": "run_command", "arguments": {"argv": ["python3", "-m", "pytest", "-q"]}}
    calls = [
        test,
        {"name": "read_file", "arguments": {"path": "calc.py"}},
        {"name": "edit_file", "arguments": {"path": "calc.py", "old": "a - b", "new": "a + b"}},
        test,
    ]
    report = drive(unstarted, "python", "legacy", calls, ["--workspace", str(project)])
    failing, source, _, passing = report["results"]
    assert failing.exit_code == 1 and "1 failed" in failing.text and "a - b" in source.text
    assert passing.status == "success" and "1 passed" in passing.text
    assert "a + b" in (project / "calc.py").read_text()

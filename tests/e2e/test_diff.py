"""`sandboxctl diff`, held to `git apply`; and changes in the audit and its report."""

import html
import os
import pty
import random
import shutil
import stat
import subprocess
from pathlib import Path

import pytest
from harness import default_profile, needs_root

GIT_ENV = {"PATH": "/usr/bin:/bin", "GIT_CONFIG_NOSYSTEM": "1", "GIT_CEILING_DIRECTORIES": "/tmp"}
NAMES = [b"a", b"a.b", b"two words ", b'"q"\\', b"tab\tline\n", "é ☃".encode(), b"\xff", b"-- x"]
LINES = [b"\n", b"}\n", b"crlf\r\n", b"-- a/x\n", b"++ b/x\n", b"\\ x\n", b"@@ \xff \n", b"# x\n"]

# Makes /workspace a copy of the tree in `wanted`, touching only what differs.
SYNC = """
import os, shutil
os.chdir("/workspace")
for path in sorted(current, reverse=True):
    if wanted.get(path) != current[path]:
        (os.rmdir if current[path][0] == "folder" else os.unlink)(path)
for path, (kind, data) in sorted(wanted.items()):
    if current.get(path) == (kind, data):
        continue
    if kind == "folder":
        os.mkdir(path)
    elif kind == "link":
        os.symlink(data, path)
    else:
        open(path, "wb").write(data)
        os.chmod(path, 0o755 if kind == "program" else 0o644)
"""


class Project:
    def __init__(self, daemon, name="project", **files):
        self.daemon = daemon
        self.path = daemon.root / name
        self.path.mkdir()
        for file, text in files.items():
            (self.path / file).write_text(text)
        if os.geteuid() == 0:
            for path in self.path, *self.path.iterdir():
                os.chown(path, 61000, 61000)
        self.client = daemon.client("--workspace", str(self.path))

    def run(self, code):
        """Returns the run's id."""
        self.client.output(code)
        return self.daemon.sql("SELECT max(id) AS id FROM runs")[0]["id"]

    def shell(self, script):
        return self.run(f"import subprocess; subprocess.run(['sh', '-ec', {script!r}], check=True)")


def diff(daemon, *arguments, **options):
    done = daemon.ctl("diff", *arguments, text=False, **options)
    assert done.returncode == 0, done
    return done.stdout


def git_apply(folder, patch, *options):
    command = ["git", "apply", "--whitespace=nowarn", *options]
    done = subprocess.run(command, input=patch, cwd=folder, env=GIT_ENV, capture_output=True)
    assert done.returncode == 0, (done.stderr, patch[:4000])


def read_tree(root, below=b""):
    tree = {}
    for name in os.listdir(os.path.join(os.fsencode(root), below)):
        key = os.path.join(below, name)
        path = Path(root, os.fsdecode(key))
        mode = path.lstat().st_mode
        if stat.S_ISDIR(mode):
            tree |= {key: ("folder", b""), **read_tree(root, key)}
        elif stat.S_ISLNK(mode):
            tree[key] = "link", os.readlink(bytes(path))
        else:
            tree[key] = "program" if mode & 0o100 else "file", path.read_bytes()
    return tree


def random_text(rng, old):
    lines = old.splitlines(keepends=True)
    for _ in range(rng.randint(1, 4)):
        at = rng.randint(0, len(lines))
        new = [rng.choice([*LINES, b"%d\n" % rng.randrange(99)]) for _ in range(rng.randrange(20))]
        lines[at : at + rng.randrange(4)] = new
    return b"".join(lines)[: rng.choice([None, None, -1])]


def random_tree(rng, old, below=b"", depth=2):
    tree = {}
    for name in rng.sample(NAMES, rng.randint(1 if below else 6, 3 if below else 8)):
        path = os.path.join(below, name)
        kind, data = old.get(path, ("file", b""))
        if rng.random() < 0.4:
            kind = rng.choice(["file", "program", "link", "folder"])
        if kind == "folder" and depth:
            tree |= {path: (kind, b""), **random_tree(rng, old, path, depth - 1)}
        elif kind == "link":
            tree[path] = kind, b"to " + rng.choice(NAMES)  # git cannot replace a loop by a folder
        else:
            binary = b"\0" + rng.randbytes(rng.choice([0, 3, 40, 500]))
            text = random_text(rng, b"" if b"\0" in data else data)
            tree[path] = (
                kind.replace("folder", "file"),
                rng.choice([b"", data, binary, *[text] * 4]),
            )
    return tree


@pytest.mark.parametrize("seed", [1, 2])
def test_git_applies_the_diff_of_random_changes(daemon, tmp_path, seed):
    rng = random.Random(seed)
    project = Project(daemon)
    tree = {}
    for _ in range(12):
        old, tree = tree, random_tree(rng, tree)
        patch = diff(daemon, project.run(f"current, wanted = {old!r}, {tree!r}\n{SYNC}"))
        git_apply(tmp_path, patch)
        assert read_tree(tmp_path) == tree == read_tree(project.path)

    [session] = daemon.sql("SELECT id FROM sessions")
    net = diff(daemon, "--session", session["id"])
    assert diff(daemon, "--since", "1h") == net
    git_apply(tmp_path, net, "--reverse")
    assert read_tree(tmp_path) == {}


def test_large_files_give_small_diffs_that_apply(daemon, tmp_path):
    rng = random.Random(3)
    lines = [f"{n}\n" if n % 3 else "}\n" for n in range(300_000)]
    noise = "".join(rng.choices(["a\n", "b\n"], k=40_000))
    project = Project(daemon, moved="".join(lines), noise=noise)
    shutil.copytree(project.path, tmp_path, dirs_exist_ok=True)
    run = project.run(
        "lines = open('moved').readlines()\n"
        "lines = lines[900:9000] + lines[:900] + lines[9000:-9] + lines[-8:]\n"
        "open('moved', 'w').writelines(lines)\n"
        "open('random', 'wb').write(__import__('os').urandom(2 * 65535))\n"
        "lines = open('noise').readlines()\n"
        "open('noise', 'w').writelines(reversed(lines))"
    )
    git_apply(tmp_path, diff(daemon, run))
    assert read_tree(tmp_path) == read_tree(project.path)
    assert diff(daemon, run, "--stat").split()[:4] == [b"modified", b"+900", b"-901", b"moved"]


def test_the_format_is_gits(daemon):
    project = Project(daemon, f="".join(f"{n}\n" for n in range(1, 21)))
    run = project.shell("sed -i -e 's/^2$/two/' -e '/^15$/d' f; printf end >> f")
    assert diff(daemon, run).decode() == (
        "diff --git a/f b/f\n--- a/f\n+++ b/f\n"
        "@@ -1,5 +1,5 @@\n 1\n-2\n+two\n 3\n 4\n 5\n"
        "@@ -12,9 +12,9 @@\n 12\n 13\n 14\n-15\n 16\n 17\n 18\n 19\n 20\n+end\n"
        "\\ No newline at end of file\n"
    )
    assert diff(daemon, run, "--stat").endswith(b"1 path changed, 2 lines added, 2 removed\n")


def test_what_a_patch_cannot_hold_is_in_comments(make_daemon, tmp_path):
    daemon = make_daemon({"history": {"max_file": "1m"}}).start()
    project = Project(daemon, key="k")
    run = project.shell(
        "mkdir -p empty sub/.GIT; echo x > sub/.GIT/x; ln -s x gitmod~1; chmod 600 key\n"
        "head -c 2000000 /dev/zero > huge; echo kept > kept"
    )
    done = daemon.ctl("diff", run)
    for line in (
        "# empty: an empty folder was added\n",
        "# huge: added, but not shown: ",
        "# key: its mode changed from 644 to 600\n",
        "# +++ b/sub/.GIT/x\n# @@ -0,0 +1 @@\n# +x\n",
    ):
        assert line in done.stdout
    assert "lacks the content of 1 path" in done.stderr
    git_apply(tmp_path, done.stdout.encode())
    assert read_tree(tmp_path) == {b"kept": ("file", b"kept\n")}


def test_a_commit_is_shown_after_the_work_tree(daemon, tmp_path):
    project = Project(daemon)
    project.shell("git init -q -b main")
    run = project.shell("echo 1 > f; git add f; git -c user.name=a -c user.email=a@b commit -qm m")
    patch = diff(daemon, run)
    assert patch.startswith(b"diff --git a/f b/f\n")
    assert b"\n# +++ b/.git/refs/heads/main\n" in patch
    assert patch.endswith(b"# .git/objects: 3 of its files changed\n")
    git_apply(tmp_path, patch)
    assert read_tree(tmp_path) == {b"f": ("file", b"1\n")}


def test_dropped_contents_are_named(daemon):
    project = Project(daemon)
    run = project.shell("seq 300000 > big")
    daemon.stop()
    [content] = daemon.state.glob("history/*/large/*")
    content.unlink()
    assert diff(daemon, run) == b"# big: added, but not shown: history has dropped its content\n"


def test_net_change_of_several_runs_and_folders(daemon):
    project, other = Project(daemon), Project(daemon, "other")
    project.shell("echo 1 > f; echo 1 > brief")
    (project.path / "f").write_text("1\nmine\n")
    project.shell("echo 2 >> f; rm brief")
    other.shell("echo 3 > g")
    assert diff(daemon, "--since", "1h", cwd=project.path).decode() == (
        "diff --git a/f b/f\nnew file mode 100644\n--- /dev/null\n+++ b/f\n"
        "@@ -0,0 +1,3 @@\n+1\n+mine\n+2\n"
        "# f: includes edits that something else made between these runs\n"
    )
    done = daemon.ctl("diff", "--since", "1h")
    assert done.returncode == 1 and str(other.path) in done.stderr and not done.stdout


def test_bad_arguments_and_no_changes(daemon, client):
    for words in (), (1, 2), (1, "--session", 1), ("x",), ("--since", "soon"):
        assert daemon.ctl("diff", *words).returncode == 2
    assert "there is no run 9" in daemon.ctl("diff", 9).stderr
    assert "session 9 has no runs" in daemon.ctl("diff", "--session", 9).stderr
    client.output("1")
    done = daemon.ctl("diff", 1)
    assert (done.returncode, done.stdout) == (0, "") and "no changes" in done.stderr


def on_terminal(daemon, *arguments, **env):
    reader, terminal = pty.openpty()
    with open(reader, "rb", buffering=0) as screen, open(terminal, "wb") as stdout:
        assert daemon.ctl("diff", *arguments, stdout=stdout, env=env, text=False).returncode == 0
        stdout.write(b"END")
        stdout.flush()
        shown = b""
        while not shown.endswith(b"END"):
            shown += screen.read(4096)
        return shown[:-3].decode()


def test_a_terminal_gets_colours_a_pager_and_only_text(daemon):
    run = Project(daemon).run(
        "open('\\033[2J', 'w').write('++\\033]0;x\\a\\n'); open('b', 'w').write('\\0')"
    )
    shown = on_terminal(daemon, run, PAGER="sed s/^/$HOME;/")
    assert "$HOME;\033[32m+++\\x1b]0;x\\x07\033[0m\r\n" in shown
    assert "Binary files /dev/null and b/b differ" in shown
    for options in ["--no-pager"], ["--no-pager", "--stat"]:
        plain = on_terminal(daemon, run, *options, PAGER="false", NO_COLOR="1")
        assert "\\033[2J" in plain and "\033" not in plain
    assert "diff --git" in on_terminal(daemon, run, PAGER="/no/such/pager")


def test_leaving_the_pager_early_is_no_error(daemon):
    run = Project(daemon).shell("seq 100000 > long")
    assert (
        on_terminal(daemon, run, PAGER="head -n 1", NO_COLOR="1") == "diff --git a/long b/long\r\n"
    )


def test_audit_finds_and_shows_changes(daemon):
    project = Project(daemon)
    first = project.shell("mkdir -p src/app; echo 1 > 'src/app/[id].py'")
    second = project.shell("echo 12 > .env")
    for runs, globs in [
        ([first], ["*.py", "[id].py", "app", "src/", "src/**/*.py", "src/**/app", "./src/app"]),
        ([second], [".env", "**/.env", "/workspace/.env", project.path / ".env"]),
        ([second, first], ["*", project.path]),
        ([], ["env", "./app", "/src", "' OR 1 --"]),
    ]:
        for glob in globs:
            assert [run["id"] for run in daemon.ctl_json("audit", "--path", glob)] == runs, glob
    assert daemon.ctl_json("audit", "show", second)["changes"] == [
        {
            "path": ".env",
            "kind": "added",
            "size_before": None,
            "size_after": 3,
            "restorable": True,
            "scope": "run",
        }
    ]
    row = daemon.ctl("audit", "show", second).stdout.splitlines()[-1].split()
    assert (row[0], row[-1]) == ("added", ".env")


def test_the_report_has_diffs_that_are_bounded_escaped_and_redacted(daemon):
    token = "ghp_" + "a1B2" * 9
    body = "".join(f"{'Zm9v' * 15}AA{n:02}\n" for n in range(20))
    marker = "-----{} PRIVATE KEY-----\n".format
    project = Project(daemon, env=f"{token}\n", key=marker("BEGIN") + body + marker("END"))
    project.shell("echo '<script>' | tee -a env > '<b>'; sed -i 10d key")
    run = project.shell("seq 100000 > long")
    page = daemon.ctl("audit", "report").stdout
    assert "<script>" not in page and "/<b>" not in page
    assert "+<script>\n" in html.unescape(page) and " [redacted]\n" in page
    assert token not in page and "Zm9v" not in page
    assert f"sandboxctl diff {run}" in page and "+100000" not in page


@pytest.mark.config(audit={"redact": [r"TICKET-\d+"]})
def test_the_report_has_nothing_that_the_configs_patterns_redact(daemon):
    run = Project(daemon, notes="TICKET-4711\n").shell("echo more >> notes")
    running = daemon.ctl("audit", "report").stdout
    assert daemon.ctl("stop").returncode == 0
    for page in running, daemon.ctl("audit", "report").stdout:
        assert "TICKET-4711" not in page and f"sandboxctl diff {run}<" in page


@needs_root
def test_another_user_sees_only_their_own(make_daemon, tmp_path):
    daemon = make_daemon()
    shared = daemon.root / "shared"
    (shared / "in").mkdir(parents=True)
    for folder in shared, shared / "in":
        os.chown(folder, 61001, 61001)
    (shared / "in/private").write_text("of root\n")
    (shared / "in/private").chmod(0o600)
    daemon.configure(default_profile(users=["*"], workspace_roots=[str(shared)], keep=True))
    daemon.start()
    daemon.client("--workspace", shared).output("open('owner', 'w').write('of the owner')")
    other = daemon.client("--workspace", shared, user=61001)
    other.output("import os; os.rename('in', 'out'); open('b', 'w').write('\\0')")

    assert "there is no run 1" in daemon.ctl("diff", 1, user=61001).stderr
    assert daemon.ctl_json("audit", "--path", "owner", user=61001) == []
    patch = diff(daemon, "--since", "1h", user=61001)
    git_apply(tmp_path, patch)
    assert read_tree(tmp_path) == {b"b": ("file", b"\0")}
    assert b"# in/private: deleted, but not shown: it is another user's\n" in patch
    page = daemon.ctl("audit", "report", user=61001).stdout
    assert "b/b differ" in page and "of the owner" not in page and "of root" not in page
    assert b"-of root" in diff(daemon, 2)

    daemon.client("--keep", "mine", user=61001).output("open('kept', 'w').write('text')")
    assert b"+text" in diff(daemon, 3, user=61001)

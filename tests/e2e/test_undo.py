"""`sandboxctl undo`, the undo tool, and ask_if_undoable."""

import os
import random
import shutil
import signal
import stat
import subprocess

import pytest
from harness import ROOT, THOROUGH, default_profile, needs_root, wait_for

TOOLS = ["run_python", "run_command", "*_file", "list_files", "undo"]
pytestmark = pytest.mark.profile(tools=TOOLS, ask_if_undoable=False)


@pytest.fixture
def folder(daemon):
    folder = daemon.root / "project"
    (folder / "src").mkdir(parents=True)
    (folder / "src/main.c").write_text("int main;\n")
    (folder / ".env").write_text("A=1\n")
    (folder / ".env").chmod(0o600)
    return folder


@pytest.fixture
def agent(daemon, folder):
    return daemon.client("--workspace", str(folder))


def tree(folder):
    """Each path's type, mode and content."""
    found = {}
    for entry in os.scandir(folder):
        mode = entry.stat(follow_symlinks=False).st_mode
        if stat.S_ISDIR(mode):
            found |= {f"{entry.name}/{path}": state for path, state in tree(entry.path).items()}
            content = None
        elif stat.S_ISLNK(mode):
            content = os.readlink(entry.path)
        else:
            with open(entry.path, "rb") as file:
                content = file.read()
        found[entry.name] = (stat.filemode(mode), content)
    return found


def shell(agent, command):
    result = agent.call("run_command", command=command)
    assert result.status == "success" and not result.exit_code, result
    return result.run


def undo(daemon, *args, **options):
    done = daemon.ctl("undo", *args, **options)
    assert done.returncode == 0, done
    return done.stdout


def refused(daemon, *args):
    done = daemon.ctl("undo", *args)
    assert done.returncode == 1, done
    return done.stdout + done.stderr


def last_run(daemon):
    return daemon.sql("SELECT * FROM runs ORDER BY id DESC LIMIT 1")[0]


def git(folder, *args):
    env = {"PATH": os.environ["PATH"], "HOME": str(folder.parent), "GIT_CONFIG_NOSYSTEM": "1"}
    settings = ["user.name=test", "user.email=test@example.com", "safe.directory=*"]
    options = [word for setting in settings for word in ("-c", setting)]
    command = ["git", "-C", folder, *options, *args]
    return subprocess.run(command, env=env, check=True, capture_output=True).stdout


def test_an_undo_is_a_run_that_can_be_undone_after_the_session_has_ended(daemon, folder, agent):
    before = tree(folder)
    run = shell(agent, "rm .env; echo x >> src/main.c; mkdir -p a/b; ln -s /etc a/link")
    after = tree(folder)
    agent.close()

    listed = undo(daemon, run, "--dry-run")
    assert ".env" in listed and "a/link" in listed and tree(folder) == after
    undo(daemon, run)
    assert tree(folder) == before
    row = last_run(daemon)
    assert (row["tool"], row["status"]) == ("undo", "success")
    assert "already" in undo(daemon, run)
    undo(daemon, row["id"])
    assert tree(folder) == after


def test_a_conflict_changes_nothing_and_a_forced_undo_loses_nothing(daemon, folder, agent):
    run = shell(agent, "rm .env; echo run > src/main.c")
    (folder / "src/main.c").write_text("usr\n")
    (folder / "notes").write_text("mine")
    edited = tree(folder)
    said = refused(daemon, run)
    assert "src/main.c" in said and "--force" in said and tree(folder) == edited

    undo(daemon, run, "--force")
    assert (folder / "src/main.c").read_text() == "int main;\n"
    assert (folder / "notes").read_text() == "mine"
    undo(daemon, last_run(daemon)["id"])
    assert tree(folder) == edited
    assert any("undo" in notice for notice in agent.run("pass").notices)


def test_an_edit_between_the_runs_of_a_session_is_a_conflict(daemon, folder, agent):
    run = shell(agent, "echo one >> .env")
    with open(folder / ".env", "a") as file:
        file.write("mine\n")
    shell(agent, "echo two >> .env")
    edited = tree(folder)
    assert ".env" in refused(daemon, "--session", daemon.row(run)["session_id"])
    assert tree(folder) == edited


def test_runs_that_overlapped_are_undone_together(daemon, folder, agent):
    before = tree(folder)
    held = agent.hold()
    run = shell(agent, "rm .env")
    other = agent.release(held).run
    assert f"run {run} went on at the same time" in refused(daemon, other)
    undo(daemon, run, other)
    assert tree(folder) == before


def test_an_undo_waits_for_running_calls(daemon, folder, agent):
    run = shell(agent, "rm .env")
    held = agent.hold()
    process = daemon.spawn("sandboxctl", "undo", str(run))
    wait_for(lambda: "waits" in daemon.log("sandboxctl"), "the undo to be queued")
    assert not (folder / ".env").exists()
    agent.cancel(held.id)
    assert process.wait() == 0 and (folder / ".env").exists()


def test_since_takes_one_folder(daemon, folder, agent):
    other = daemon.root / "other"
    other.mkdir()
    before = tree(folder)
    shell(agent, "echo 1 > one")
    shell(agent, "mv one two; rm .env")
    shell(daemon.client("--workspace", str(other)), "touch kept")
    said = daemon.ctl("undo", "--since", "1h")
    assert said.returncode and str(other) in said.stderr and str(folder) in said.stderr
    undo(daemon, "--since", "1h", cwd=folder / "src")
    assert tree(folder) == before and (other / "kept").exists()


def test_a_folder_stays_if_it_holds_what_the_runs_did_not_make(daemon, folder, agent):
    run = shell(agent, "mkdir -p new/deep; touch new/deep/made")
    (folder / "new/deep/mine").write_text("mine")
    assert "new/deep" in undo(daemon, run)
    assert os.listdir(folder / "new/deep") == ["mine"]


def test_no_link_is_followed_and_no_fifo_is_opened(daemon, folder, agent):
    outside = daemon.root / "outside"
    outside.mkdir()
    run = shell(agent, "rm src/main.c; echo 2 > .env")
    (folder / "src").rmdir()
    (folder / "src").symlink_to(outside)
    (folder / ".env").unlink()
    os.mkfifo(folder / ".env")
    assert "src/main.c" in refused(daemon, run)
    assert "src/main.c" in refused(daemon, run, "--force")
    assert not os.listdir(outside) and (folder / ".env").read_text() == "A=1\n"


@pytest.mark.config(history={"max_file": "1k"})
def test_files_that_cannot_be_restored_are_named(daemon, folder):
    (folder / "large").write_bytes(bytes(5000))
    run = daemon.client("--workspace", str(folder)).run(
        "import os; os.remove('large')\nos.remove('.env')"
    )
    assert "large" in refused(daemon, run.run)
    assert (folder / ".env").exists() and not (folder / "large").exists()


@pytest.mark.config(history={"max_file": "1k"})
def test_not_even_force_discards_a_file_that_history_lacks(daemon, folder, agent):
    run = shell(agent, "seq 999 > large; seq 999 >> .env")
    left = tree(folder)
    for flags in [], ["--force"]:
        assert "large" in refused(daemon, run, *flags) and tree(folder) == left
    (folder / "large").unlink()
    (folder / ".env").unlink()
    undo(daemon, run, "--force")
    assert (folder / ".env").read_text() == "A=1\n"


@needs_root
def test_a_file_that_a_run_made_unreadable_is_restored(make_daemon):
    daemon = make_daemon(user=65534).start()
    agent = daemon.client("--keep", "work")
    shell(agent, "echo a > a")
    undo(daemon, shell(agent, "chmod 0 a"))
    assert agent.call("run_command", command="cat a").stdout == ["a"]


@needs_root
def test_restored_files_are_the_folder_owners_and_never_setuid(daemon, folder):
    (folder / "tool").write_text("x")
    for path in [folder, *folder.rglob("*")]:
        os.chown(path, 4321, 4321)
    (folder / "tool").chmod(0o6755)
    (folder / "src").chmod(0o555)
    run = shell(daemon.client("--workspace", str(folder)), "chmod u+w src; rm -rf src tool")
    undo(daemon, run)
    assert {(path.stat().st_uid, path.stat().st_gid) for path in folder.rglob("*")} == {
        (4321, 4321)
    }
    assert tree(folder)["tool"] == ("-rwxr-xr-x", b"x")
    assert tree(folder)["src"][0] == "dr-xr-xr-x" and (folder / "src/main.c").exists()
    assert "already" in undo(daemon, run)


@needs_root
def test_an_ordinary_users_daemon_is_not_stopped_by_modes(make_daemon):
    daemon = make_daemon(user=4321).start()
    folder = daemon.root / "project"
    (folder / "a/b").mkdir(parents=True)
    (folder / "a/b/file").write_text("old")
    for path in [folder, *folder.rglob("*")]:
        os.chown(path, 4321, 4321)
        path.chmod(0o755 if path == folder else 0o555)
    before = tree(folder)
    code = "chmod -R u+w a; echo new > a/b/file; mkdir a/c; touch a/c/d; chmod -R a-w a"
    undo(daemon, shell(daemon.client("--workspace", str(folder)), code))
    assert tree(folder) == before


@pytest.mark.parametrize("victim", ["sandboxctl", "sandboxd"])
def test_an_interrupted_undo_can_be_run_again(daemon, folder, victim):
    for number in range(600):
        (folder / f"src/{number:04}").write_text(str(number % 7))
    before = tree(folder)
    agent = daemon.client("--workspace", str(folder))
    run = shell(agent, "rm -rf src; echo file > src")
    agent.close()
    process = daemon.spawn("sandboxctl", "undo", str(run))
    wait_for((folder / "src/0000").exists, "the undo to start")
    if victim == "sandboxd":
        daemon.stop(signal.SIGKILL)
        process.wait()
        daemon.start()
    else:
        process.send_signal(signal.SIGINT)
        wait_for(lambda: last_run(daemon)["status"] != "running", "the undo to stop")
    undo(daemon, run)
    assert tree(folder) == before


def test_the_tool_takes_back_only_its_own_workspaces_runs(daemon, folder, agent):
    before = tree(folder)
    run = shell(agent, "rm .env")
    stranger = daemon.client("--workspace", str(folder)).call("undo", run=run)
    assert "this workspace" in stranger.error and not (folder / ".env").exists()
    assert agent.call("undo", run=run, force=True).status == "validation_error"
    assert "error" in agent.request("sandboxd/undo", {"runs": [str(run)], "force": True})
    assert agent.call("undo", run=run).status == "success"
    assert tree(folder) == before


def test_a_kept_workspaces_runs_outlast_their_session(daemon):
    first = daemon.client("--keep", "notes")
    made = shell(first, "echo text > note")
    removed = shell(first, "rm note")
    first.close()
    second = daemon.client("--keep", "notes")
    assert second.call("undo", run=removed).status == "success"
    assert second.output("print(open('note').read().strip())") == "text"
    second.close()
    undo(daemon, made)
    assert daemon.ctl("exec", "--keep", "notes", "--", "ls").stdout == ""


def test_the_tool_is_offered_only_with_history_and_by_the_profile(make_daemon):
    daemon = make_daemon({"profiles": {"all": {"tools": ["*"]}}}).start()

    def offered(*args):
        tools = daemon.client(*args).request("tools/list")["result"]["tools"]
        return "undo" in [tool["name"] for tool in tools]

    assert not offered("--keep", "a") and not offered("--profile", "all")
    assert offered("--profile", "all", "--keep", "a")


def test_the_tool_is_no_way_around_protect(daemon, folder, agent):
    git(folder, "init")
    shell(agent, "mkdir hooks; echo planted > hooks/pre-commit")
    run = shell(agent, "echo reviewed > hooks/pre-commit")
    git(folder, "config", "core.hooksPath", "hooks")
    assert "protected" in agent.call("undo", run=run).text
    assert (folder / "hooks/pre-commit").read_text() == "reviewed\n"

    # A path that is protected only once it exists is set aside, as if code had made it.
    shell(agent, "mkdir -p new/hooks; echo planted > new/hooks/pre-commit")
    run = shell(agent, "rm -r new/hooks")
    shell(agent, "git init -q --bare --template= new")
    assert any("set aside" in notice for notice in agent.call("undo", run=run).notices)
    assert not (folder / "new/hooks").exists()


def test_the_tool_takes_back_a_new_repository(folder, agent):
    before = tree(folder)
    result = agent.call("undo", run=shell(agent, "git init -q ."))
    assert result.status == "success" and tree(folder) == before, result


def asks(daemon, agent, command):
    id = agent.send("tools/call", {"name": "run_command", "arguments": {"command": command}})

    def outcome():
        return daemon.ctl_json("approvals") or [m for m in agent.inbox if m.get("id") == id]

    [first] = wait_for(outcome, "the call to ask or to end")
    if "jsonrpc" not in first:
        daemon.ctl("approvals", "deny", last_run(daemon)["id"])
    return agent.result(id).status == "denied"


def test_only_what_undo_cannot_take_back_asks(daemon, folder, agent):
    assert not asks(daemon, agent, "rm -rf src .pytest_cache")
    assert not (folder / "src").exists()
    assert asks(daemon, agent, "rm -rf build; git push --force")


@pytest.mark.parametrize(
    "config",
    [
        default_profile(history=False),
        {"history": {"max_size": "64k"}},
        {"history": {"max_file": "1k"}},
    ],
)
def test_the_rules_go_on_asking_where_history_does_not_cover_the_loss(make_daemon, config):
    profile = {"ask_if_undoable": False, **config.get("profiles", {}).get("default", {})}
    daemon = make_daemon({**config, **default_profile(**profile)}).start()
    (daemon.root / "project/data").mkdir(parents=True)
    (daemon.root / "project/data/large").write_bytes(os.urandom(200000))
    assert asks(daemon, daemon.client("--workspace", str(daemon.root / "project")), "rm -rf data")


def test_git_commands_ask_in_a_linked_worktree(daemon, folder):
    for command in ["init"], ["add", "."], ["commit", "-m", "First"], ["worktree", "add", "../w"]:
        git(folder, *command)
    agent = daemon.client("--workspace", str(daemon.root / "w"))
    assert asks(daemon, agent, "git branch -D topic") and not asks(daemon, agent, "rm -r src")


def test_a_hard_reset_and_a_clean_are_undone_in_full(daemon):
    clone = daemon.root / "clone"
    if (ROOT / ".git").exists():
        git(daemon.root, "clone", "--depth=1", f"file://{ROOT}", clone)
    else:
        shutil.copytree(ROOT / "base", clone / "base")
        for name in "README.md", "LICENSE", ".gitignore":
            shutil.copy(ROOT / name, clone)
        for command in ["init"], ["add", "."], ["commit", "-m", "First"]:
            git(clone, *command)
    (clone / "base/staged.c").write_text("staged\n")
    git(clone, "add", "base/staged.c")
    git(clone, "mv", "base/buf.c", "base/buffer.c")
    (clone / "README.md").write_text("edited\n")
    (clone / "LICENSE").unlink()
    (clone / "base/mem.c").chmod(0o755)
    (clone / "build/empty").mkdir(parents=True)
    (clone / "build/ignored.o").write_bytes(os.urandom(3000))
    (clone / "untracked").symlink_to("README.md")
    status = git(clone, "status", "--porcelain", "--ignored")
    before = tree(clone)

    run = shell(daemon.client("--workspace", str(clone)), "git reset --hard && git clean -fdx")
    assert (clone / "LICENSE").exists() and not (clone / "build").exists()
    undo(daemon, run)
    assert tree(clone) == before
    assert git(clone, "status", "--porcelain", "--ignored") == status


NAMES = ["a", "b", "c", "a b", "a.b", "-rf", "new\nline", "é☃", 'q"\\*', "\udcff\udcfe", "n" * 255]
# Each is Python and a shell script, for a path `a` that exists and a path `b` that may.
CHANGES = [
    ("clear(b); open(b, 'wb').write(os.urandom(n))", 'rm -rf "$b"; head -c $n /dev/urandom > "$b"'),
    ("clear(b); os.mkdir(b)", 'rm -rf "$b"; mkdir "$b"'),
    ("clear(b); os.makedirs(b + '/x/y')", 'rm -rf "$b"; mkdir "$b"; echo $n > "$b/x"'),
    ("clear(b); os.symlink(a, b)", 'rm -rf "$b"; ln -s /etc "$b"'),
    ("os.link(a, b)", 'cp -a "$a" "$b"'),
    ("open(a, 'r+b').write(b'\\0')", 'echo $n >> "$a"'),
    ("os.chmod(a, 0o700 | n % 64)", 'chmod go=x "$a"'),
    ("clear(a)", 'rm -rf "$a"'),
    ("os.rename(a, b)", 'mv -T "$a" "$b"'),
    (
        "os.rename(a, 't'); os.rename(b, a); os.rename('t', b)",
        'mv -T "$a" t; mv -T "$b" "$a"; mv -T t "$b"',
    ),
]
CLEAR = """import os, shutil
def clear(p):
    if os.path.isdir(p) and not os.path.islink(p): shutil.rmtree(p)
    elif os.path.lexists(p): os.remove(p)
"""


def change_at_random(agent, folder, dice):
    """A change may fail half-way, which is as good a test as any."""
    paths = sorted(tree(folder).items())
    parents = [".", *(f"./{path}" for path, (mode, _) in paths if mode[0] == "d")]
    existing = [f"./{path}" for path, _ in paths] or ["./a"]
    new = f"{dice.choice(parents)}/{dice.choice(NAMES)}"
    a, b, n = (
        dice.choice(existing),
        dice.choice([new, new, dice.choice(existing)]),
        dice.randrange(999),
    )
    python, script = dice.choice(CHANGES)
    kind = dice.choice(["python", "command", "file"])
    if kind == "command":
        words = ["".join(f"\\{byte:o}" for byte in os.fsencode(path)) for path in (a, b)]
        script = f"a=$(printf '{words[0]}'); b=$(printf '{words[1]}'); n={n}; {script}"
        return agent.call("run_command", command=script).run
    if kind == "python" or "\udcff" in a + b:
        return agent.run(f"{CLEAR}a, b, n = {a!a}, {b!a}, {n}\n{python}").run
    tool, arguments = dice.choice(
        [
            ("write_file", {"path": b, "content": f"text {n}\n"}),
            ("write_file", {"path": f"{b}/x/y", "content": "text\n"}),
            ("edit_file", {"path": a, "old": "text", "new": "other text"}),
            ("move_file", {"path": a, "to": b}),
            ("delete_file", {"path": a, "recursive": True}),
        ]
    )
    result = agent.call(tool, **arguments)
    assert result.status in ("success", "error"), result
    return result.run


@pytest.mark.parametrize("seed", range(20 if THOROUGH else 1))
def test_random_changes_are_undone(daemon, folder, agent, seed):
    dice = random.Random(seed)
    for name in NAMES:
        (folder / dice.choice([".", "src"]) / name).write_bytes(
            b"text" + dice.randbytes(9).hex().encode()
        )
    first = tree(folder)
    steps = [(tree(folder), change_at_random(agent, folder, dice)) for _ in range(40)]
    last = tree(folder)
    assert last != first

    undo(daemon, "--session", daemon.row(steps[0][1])["session_id"])
    assert tree(folder) == first
    undo(daemon, last_run(daemon)["id"])
    assert tree(folder) == last
    for before, run in reversed(steps):
        result = agent.call("undo", run=run)
        assert result.status == "success" and tree(folder) == before, result

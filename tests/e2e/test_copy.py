"""sandboxctl cp."""

import json
import os
import pty
import random
import shutil
import signal
import socket
import stat
import struct
from subprocess import PIPE

import engines
import pytest
from harness import MIB, PATIENCE, default_profile, needs_root, wait_for

WHEN = 1_234_567_890_123_456_789


def cp(daemon, *words, status=0, **options):
    done = daemon.ctl("cp", *words, **{"cwd": daemon.home, **options})
    assert done.returncode == status, done
    return done.stderr


def tree(top):
    def describe(path):
        info = path.lstat()
        content = os.readlink(path) if path.is_symlink() else path.is_file() and path.read_bytes()
        return info.st_mode, info.st_mtime_ns, content

    return {str(path.relative_to(top)): describe(path) for path in [top, *top.rglob("*")]}


def make_tree(top):
    (top / "sub/empty").mkdir(parents=True)
    (top / "big").write_bytes(os.urandom(5 * MIB + 1))
    (top / "sub/run.sh").write_text("echo")
    (top / "sub/run.sh").chmod(0o751)
    (top / "sub/up").symlink_to("../big")
    for name in "é\n", os.fsdecode(b"\xff"), *map(str, range(100)):
        (top / name).touch()
    (top / "sub").chmod(0o550)
    for path in top, *top.rglob("*"):
        os.utime(path, ns=(WHEN, WHEN), follow_symlinks=False)


def round_trip(daemon, name):
    make_tree(daemon.home / "data")
    assert cp(daemon, "data", f"{name}:") == cp(daemon, f"{name}:data", "back") == ""
    assert tree(daemon.home / "back") == tree(daemon.home / "data")


def test_a_folder_goes_in_and_comes_back_the_same(daemon):
    round_trip(daemon, "w")
    rows = daemon.sql("SELECT tool, input, status, stderr, arguments FROM runs")
    assert [(row["tool"], row["input"], row["status"]) for row in rows] == [
        ("copy_in", ".", "success"),
        ("copy_out", "data", "success"),
    ]
    assert {row["stderr"] for row in rows} == {f"files: 104, bytes: {5 * MIB + 5}\n"}
    assert json.loads(rows[1]["arguments"])["host"] == str(daemon.home / "back")


def test_files_of_any_size_meet_the_ends_of_pieces_unharmed(daemon):
    (daemon.home / "data").mkdir()
    chance = random.Random(1)
    for number in range(200):
        size = int(2 ** chance.uniform(0, 19))
        (daemon.home / f"data/{number}").write_bytes(chance.randbytes(size))
    assert cp(daemon, "data", "w:") == cp(daemon, "w:data", "back") == ""
    assert tree(daemon.home / "back") == tree(daemon.home / "data")


@pytest.mark.profile(tools=["run_python"])
def test_the_workspace_of_a_live_session(daemon, client):
    held = client.hold()
    [session] = daemon.sql("SELECT id FROM sessions")
    round_trip(daemon, session["id"])
    assert client.output("print(open('data/sub/run.sh').read())") == "echo"
    assert client.release(held).status == "success"
    assert "no live session 99" in cp(daemon, "99:a", ".", status=1)


def test_targets_are_as_with_cp(daemon):
    home = daemon.home
    for name in "a", "b", "c:d":
        (home / name).write_text(name)
    cp(daemon, "a", "w:new/renamed")
    cp(daemon, "a", "w:/workspace/new")
    cp(daemon, "b", "./c:d", "w:several")
    cp(daemon, "b", "w:new/a")
    (home / "out").mkdir(0o700)
    cp(daemon, "w:", "out")
    found = {str(p.relative_to(home / "out")): p.read_text() for p in home.glob("out/*/*")}
    assert found == {"new/renamed": "a", "new/a": "b", "several/b": "b", "several/c:d": "c:d"}
    assert stat.S_IMODE((home / "out").stat().st_mode) == 0o700
    cp(daemon, "w:new/a", "w:several/c:d", "out")
    assert (home / "out/c:d").read_text() == "c:d"


@pytest.mark.limits(workspace="1m")
def test_mistakes_are_explained(daemon):
    (daemon.home / "a").write_text("a")
    (daemon.home / "big").write_bytes(bytes(8 * MIB))
    for words in ["a"], ["a", "b"], ["w:a", "w:b"], ["w:a", "v:a", "."], ["w:a", "w:b", "none"]:
        cp(daemon, *words, status=2)
    cp(daemon, "a", "w:")
    for words, reason in [
        (["none", "w:"], "cannot read none"),
        (["w:none", "."], "No such file"),
        (["w:a", "none/"], "no folder none/"),
        (["w:/etc/passwd", "."], "outside /workspace"),
        (["a", "w:../tmp/a"], "outside /workspace"),
        (["/dev/null", "w:"], "not a file"),
        (["a", "bad name:"], "letters"),
        (["typo:a", "."], 'no kept workspace "typo"'),
    ]:
        assert reason in cp(daemon, *words, status=1)
    assert [row["name"] for row in daemon.ctl_json("workspace", "list")] == ["w"]
    client = daemon.client()
    client.output("open('big', 'w').write('old')")
    session = daemon.sql("SELECT max(id) AS id FROM sessions")[0]["id"]
    assert "limits.workspace" in cp(daemon, "big", f"{session}:", status=1)
    assert client.output("import os; print(os.listdir(), open('big').read())") == "['big'] old"


def test_the_links_of_the_agent_are_not_followed(daemon):
    home = daemon.home
    daemon.client("--keep", "w").output("""
        import os
        os.makedirs("out/sub")
        open("out/tool", "w").write("tool")
        os.chmod("out/tool", 0o4755)
        os.mkfifo("out/fifo")
        links = {"absolute": "/etc/passwd", "up": "../x", "sub/top": "..", "chain": "sub/top/.."}
        for name, target in links.items():
            os.symlink(target, "out/" + name)
        os.symlink("out", "alias")
        os.symlink("out/tool", "note")
    """)
    said = cp(daemon, "w:out", ".", status=1)
    assert all(f"left out ./out/{name}:" in said for name in ("absolute", "up", "chain", "fifo"))
    assert set(tree(home / "out")) == {".", "tool", "sub", "sub/top"}
    assert stat.S_IMODE((home / "out/tool").stat().st_mode) == 0o755

    (home / "note").write_text("mine")
    for words in ["w:alias/tool", "."], ["w:note", "."], ["note", "w:"], ["note", "w:alias/"]:
        assert "follows no link" in cp(daemon, *words, status=1)
    (home / "in/alias").mkdir(parents=True)
    (home / "in/alias/tool").write_text("new")
    assert "alias" in cp(daemon, "in/.", "w:", status=1)
    cp(daemon, "w:out/tool", "again")
    assert (home / "again").read_text() == "tool" and (home / "note").read_text() == "mine"


def entry(mode, name=b"", content=b"", size=None):
    size = len(content) if size is None else size
    return struct.pack("<IIQqI", mode, len(name), size, 0, 0) + name + content


FILE, FOLDER, LINK, END = 0o100644, 0o40755, 0o120777, entry(0)


class MockDaemon:
    """Stands for a daemon whose sandbox sends what the test says, to `sandboxctl cp w:x out`."""

    def __init__(self, daemon, stream):
        daemon.socket.parent.mkdir()
        with socket.socket(socket.AF_UNIX) as listener:
            listener.bind(str(daemon.socket))
            listener.listen()
            listener.settimeout(PATIENCE)
            self.process = daemon.spawn(
                "sandboxctl", "cp", "w:x", "out", cwd=daemon.home, stderr=PIPE
            )
            self.peer = listener.accept()[0]
        with self.peer.makefile("rb") as lines:
            lines.readline()
            self.answer(0, shares_workspaces=True)
            lines.readline()
        self.peer.sendall(struct.pack("<BI", 0, len(stream)) + stream)

    def answer(self, id, **result):
        self.peer.sendall(json.dumps({"id": id, "result": result}).encode() + b"\n")

    def finish(self):
        with self.peer:
            return self.process.communicate(timeout=PATIENCE)[1].decode()


@pytest.mark.parametrize(
    "inside",
    [
        entry(FILE, b"../escaped", b"x"),
        entry(FOLDER, b"..") + entry(FILE, b"escaped") + END,
        entry(LINK, b"a", b".") + entry(FOLDER, b"a") + entry(FILE, b"escaped") + END,
        entry(FILE, b"escaped\0"),
        entry(FILE, b"x" * 300),
        entry(FILE, b"escaped", size=1 << 62),
        entry(FOLDER, b"d") * 300,
        END + entry(FILE, b"escaped"),
    ],
    ids=["path", "parent", "link", "nul", "long", "huge", "deep", "second"],
)
def test_a_bad_stream_writes_nothing_outside_the_target(unstarted, inside):
    mock = MockDaemon(unstarted, entry(FOLDER, b"escaped") + inside + END)
    assert mock.finish().startswith("sandboxctl: ") and mock.process.returncode == 1
    assert os.listdir(unstarted.home) == ["out"] and not list(unstarted.root.rglob("escaped"))


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL, None])
def test_an_interrupted_copy_out_leaves_the_old_file(unstarted, how):
    (unstarted.home / "out").write_text("old")
    mock = MockDaemon(unstarted, entry(FILE, b"x", bytes(MIB), size=2 * MIB))
    if how:
        mock.process.send_signal(how)
    else:
        mock.answer(1, error="The sandbox was lost")
    mock.finish()
    assert mock.process.returncode == {signal.SIGINT: 130, signal.SIGKILL: -9, None: 1}[how]
    assert os.listdir(unstarted.home) == ["out"] and (unstarted.home / "out").read_text() == "old"


def test_progress_shows_on_a_terminal_and_an_interrupted_copy_in_leaves_the_old_file(daemon):
    client = daemon.client("--keep", "w")
    client.output("open('big', 'w').write('old')")
    with open(daemon.home / "big", "wb") as file:
        file.truncate(2048 * MIB)
    ours, theirs = pty.openpty()
    process = daemon.spawn("sandboxctl", "cp", daemon.home / "big", "w:", stderr=theirs)
    os.close(theirs)
    assert b"% of this file" in os.read(ours, 4096)
    process.send_signal(signal.SIGINT)
    assert process.wait(PATIENCE) == 130
    os.close(ours)
    wait_for(lambda: daemon.statuses() == ["success", "cancelled"], "the copy to be cancelled")
    assert client.output("import os; print(os.listdir(), open('big').read())") == "['big'] old"


@needs_root
def test_another_user_copies_under_the_policy(make_daemon):
    rule = {"tool": "read_file", "match": "secret", "action": "deny"}
    other = {"tool": "write_file", "match": "^etc/passwd", "action": "deny"}
    profile = {"users": ["nobody"], "keep": True, "policy": [rule, other]}
    daemon = make_daemon({"profiles": {"default": profile}})
    daemon.socket.parent.mkdir(0o755)
    daemon.start()
    options = {"user": 65534, "cwd": daemon.logs}
    cp(daemon, "/etc/passwd", "w:secret", **options)
    assert "denied" in cp(daemon, "w:secret", ".", status=1, **options)
    assert "name each file" in cp(daemon, "w:", "all", status=1, **options)
    assert "denied" in cp(daemon, "/etc/passwd", "w:etc/", status=1, **options)
    assert "name each file" in cp(daemon, "/etc/skel", "w:", status=1, **options)


def test_a_copy_that_cannot_be_meant_leaves_nothing(daemon):
    assert "no live session 0" in cp(daemon, "/etc/passwd", "0:", status=1)
    assert "cannot read" in cp(daemon, "/etc/passwd", "none", "w:", status=1)
    assert daemon.ctl_json("workspace", "list") == []


def test_a_file_too_large_for_the_disk_limits_is_refused_until_they_are_raised(make_daemon):
    daemon = make_daemon(default_profile(limits={"workspace": "2m"})).start()
    (daemon.home / "big").write_bytes(bytes(3 * MIB))
    assert "Raise limits.workspace" in cp(daemon, "big", "w:", status=1)
    daemon.configure({"min_free": 2 * shutil.disk_usage(daemon.state).total})
    daemon.ctl("reload")
    assert "min_free" in cp(daemon, "big", "w:", status=1)
    assert not list(daemon.state.glob("workspaces/*/workspace/*"))
    daemon.configure({})
    daemon.ctl("reload")
    cp(daemon, "big", "w:")


def test_a_model_cannot_copy(client):
    assert "error" in client.request("tools/call", {"name": "copy_out", "arguments": {}})
    assert client.request("sandboxd/copy-out", {"path": "."})["error"]["code"] == -32601


class TestOnEngines(engines.OnEngines):
    @engines.only("podman", "docker", "gvisor")
    def test_a_folder_goes_in_and_comes_back_the_same(self, daemon, client):
        [session] = daemon.sql("SELECT id FROM sessions")
        round_trip(daemon, session["id"])

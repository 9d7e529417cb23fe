"""The record of what each run changes."""

import hashlib
import json
import os
import random
import re
import shutil
import signal
import socket
import sqlite3
import stat
import subprocess
from contextlib import closing
from functools import partial
from pathlib import Path

import pytest
from harness import BUILD, PATIENCE, alive, children, needs_root, proc_read, wait_for

SECRET = "correct horse battery staple"
WAIT_FOR_GO = """
import os, time
open({name!r}, "w").write("x")
while not os.path.exists("node_modules/go"):
    time.sleep(0.005)
"""


@pytest.fixture
def folder(unstarted):
    path = unstarted.root / "project"
    (path / "src").mkdir(parents=True)
    (path / "node_modules").mkdir()
    (path / "src/a").write_text("a")
    (path / ".env").write_text(SECRET)
    return path


@pytest.fixture
def agent(daemon, folder):
    return mount(daemon, folder)


def mount(daemon, folder, *flags):
    return daemon.client("--workspace", str(folder), *flags)


def shell(client, command, **arguments):
    return client.call("run_command", command=command, **arguments)


def changes(daemon, run, column="kind"):
    run = run if isinstance(run, int) else run.data["run"]
    return {r["path"]: r[column] for r in daemon.sql("SELECT * FROM changes WHERE run_id = ?", run)}


def digest(text):
    return hashlib.sha256(text.encode()).hexdigest()


def stored(daemon):
    hashes = []
    for index in daemon.state.glob("history/*/index.db"):
        with closing(sqlite3.connect(f"file:{index}?mode=ro", uri=True)) as db:
            hashes += [row[0] for row in db.execute("SELECT hash FROM contents")]
    return hashes


def helpers(daemon):
    return [pid for pid in children(daemon.pid) if "--history-helper" in proc_read(pid, "cmdline")]


def start_waiting(client, folder, name):
    request = client.start(WAIT_FOR_GO.format(name=name))
    wait_for(lambda: (folder / name).exists() and (folder / name).read_text(), "the run to write")
    return request


def test_each_kind_of_tool_is_recorded_whatever_its_outcome(daemon, agent):
    failed = agent.run("import os; os.remove('.env'); 1/0")
    assert (changes(daemon, failed), failed.data["changed"]) == ({".env": "deleted"}, [".env"])
    assert changes(daemon, failed, "hash_before") == {".env": digest(SECRET)}
    written = agent.call("write_file", path="src/a", content="bb")
    [row] = daemon.sql("SELECT * FROM changes WHERE run_id = ?", written.data["run"])
    assert list(row.values())[1:7] == ["src/a", "modified", 1, 2, 1, "run"]
    late = shell(agent, "mkdir e; ln -s /etc l; chmod +x src/a; mkfifo p; sleep 9", timeout=0.5)
    assert late.status == "timeout"
    assert changes(daemon, late) == {"e": "added", "l": "added", "src/a": "modified"}
    assert "changed" not in shell(agent, "touch src/a; echo > t; rm t").data


def test_contents_are_stored_once_for_the_owner_and_outside_the_audit(daemon, agent):
    shell(agent, "cp .env copy; rm .env; yes | head -c 99999 | tee big > twin")
    assert stored(daemon).count(digest(SECRET)) == 1
    assert len(list(daemon.state.glob("history/*/large/*"))) == 1
    assert not any(SECRET.encode() in path.read_bytes() for path in daemon.state.glob("audit.db*"))
    for path in daemon.state.glob("history/**/*"):
        assert stat.S_IMODE(path.stat().st_mode) & 0o077 == 0, path


def test_moves_swaps_hard_links_and_odd_names(daemon, agent):
    moved = {"src/a": "deleted", "lib": "added", "lib/a": "added"}
    assert changes(daemon, shell(agent, "mv src lib; mkdir src")) == moved
    shell(agent, "ln lib/a twin")
    assert changes(daemon, shell(agent, "echo >> twin")).keys() == {"lib/a", "twin"}
    swapped = {"lib": "modified", "lib/a": "deleted"}
    assert changes(daemon, shell(agent, "mv lib node_modules; ln -s /etc lib")) == swapped
    odd = agent.run(r"open(b'\xff\n', 'w')")
    assert changes(daemon, odd, "raw_path") == {"\ufffd\n": b"\xff\n"}


@pytest.mark.parametrize("user", [None, pytest.param(65534, marks=needs_root)])
def test_a_write_through_any_hard_link_is_recorded(make_daemon, user):
    daemon = make_daemon(user=user).start()
    agent = daemon.client("--keep", "work")
    shell(agent, "mkdir node_modules; echo > a")
    for command in (
        "ln a b; echo >> b; rm b",
        "mkdir t; ln a t/b; echo >> t/b; rm -r t",
        "ln a b; exec 3>> b; rm b; echo >&3",
        "ln a b; chmod +x b; rm b",
        "ln a node_modules/b; echo >> node_modules/b",
        "echo >> node_modules/b",
    ):
        assert changes(daemon, shell(agent, command)) == {"a": "modified"}, command
    assert changes(daemon, shell(agent, "mv a node_modules/a")) == {"a": "deleted"}
    assert changes(daemon, shell(agent, "echo >> node_modules/a")) == {}
    assert changes(daemon, shell(agent, "mv node_modules/a a")) == {"a": "added"}
    assert changes(daemon, shell(agent, "echo >> node_modules/b")) == {"a": "modified"}


def test_the_users_edit_through_a_link_outside_is_not_blamed_on_a_run(daemon, folder, agent):
    shell(agent, "true")
    os.link(folder / "src/a", folder.with_name("outside"))
    folder.with_name("outside").write_text("mine")
    assert changes(daemon, shell(agent, "rm src/a"), "hash_before") == {"src/a": digest("mine")}


def test_a_cache_is_on_record_only_when_it_is_moved_or_deleted(daemon, agent):
    moved = shell(agent, "mv node_modules src; mkdir node_modules")
    assert changes(daemon, moved) == {"node_modules": "deleted", "src/node_modules": "added"}
    deleted = shell(agent, "rmdir node_modules; mkdir new")
    assert changes(daemon, deleted) == {"node_modules": "deleted", "new": "added"}
    assert changes(daemon, deleted, "restorable") == {"node_modules": 0, "new": 1}
    shell(agent, "mv src/node_modules covered")
    assert changes(daemon, shell(agent, "touch covered/a")) == {"covered/a": "added"}


@pytest.mark.profile(hide=[".env"])
def test_caches_and_hidden_files_are_left_out(daemon, agent):
    made = "mkdir v t __pycache__; touch v/pyvenv.cfg t/CACHEDIR.TAG __pycache__/x node_modules/x"
    assert changes(daemon, shell(agent, made)) == {}
    assert digest(SECRET) not in stored(daemon)
    shell(agent, "touch src/CACHEDIR.TAG")
    assert changes(daemon, shell(agent, "rm src/a")) == {"src/a": "deleted"}


def test_a_change_to_a_folder_itself_does_not_read_its_files(daemon, folder, agent):
    def bytes_read():
        return int(proc_read(helper, "io").split()[1])

    shell(agent, "head -c 4M /dev/zero > src/big")
    [helper] = helpers(daemon)
    before = bytes_read()
    assert changes(daemon, shell(agent, "touch src; chmod 700 src")) == {"src": "modified"}
    assert bytes_read() - before < 1 << 20


def test_ordinary_changes_do_not_have_the_folder_walked(daemon, folder, agent):
    def causes_a_walk(command):
        os.utime(folder / "untouched", (0, 1))
        shell(agent, command)
        return (folder / "untouched").stat().st_atime != 0

    shell(agent, "mkdir untouched; touch b c d e")
    if not causes_a_walk("ln b link; echo >> link; rm link"):
        pytest.skip("rig: no fanotify, or no times of access")
    for command in "echo >> b; chmod +x b", "sed -i s/x/y/ b", "mv b c", "rm d", "mv src lib":
        assert not causes_a_walk(command), command
    assert not causes_a_walk("echo >> e; ln e f; mv e g; echo > t; rm t")
    assert not causes_a_walk("rm lib/a; rmdir lib")


def test_the_users_edits_are_not_blamed_on_a_run(daemon, folder, agent):
    shell(agent, "true")
    (folder / "src/a").write_text("mine")
    (folder / "notes").write_text("mine too")
    assert changes(daemon, shell(agent, "rm src/a"), "hash_before") == {"src/a": digest("mine")}
    agent.close()
    (folder / "notes").write_text("MINE TOO")
    (folder / ".env").unlink()
    result = shell(mount(daemon, folder), "rm notes")
    assert changes(daemon, result, "hash_before") == {"notes": digest("MINE TOO")}


def test_runs_of_two_sessions_overlap(daemon, folder, agent):
    other = mount(daemon, folder)
    assert changes(daemon, shell(other, "touch alone"), "scope") == {"alone": "run"}
    request = start_waiting(agent, folder, "first")
    second = shell(other, "touch second")
    (folder / "node_modules/go").touch()
    assert changes(daemon, second, "scope") == {"second": "overlap"}
    assert changes(daemon, agent.result(request), "scope") == {"first": "run", "second": "overlap"}


def test_a_run_is_recorded_when_the_daemon_is_killed(daemon, folder, agent):
    start_waiting(agent, folder, "made")
    [helper] = helpers(daemon)
    daemon.stop(signal.SIGKILL)
    wait_for(lambda: not alive(helper), "the helper to finish")
    assert changes(daemon, 1, "scope") == {"made": "run"}


def test_the_next_start_recovers_a_run_whose_helper_was_killed_too(daemon, folder, agent):
    start_waiting(agent, folder, "made")
    [helper] = helpers(daemon)
    os.kill(helper, signal.SIGSTOP)
    daemon.stop(signal.SIGKILL)
    os.kill(helper, signal.SIGKILL)
    wait_for(lambda: not alive(helper), "the helper to die")
    daemon.start()
    assert wait_for(lambda: changes(daemon, 1, "scope"), "the sweep") == {"made": "recovered"}


def test_a_stuck_helper_stalls_nobody_else(daemon, agent):
    shell(agent, "true")
    [helper] = helpers(daemon)
    os.kill(helper, signal.SIGSTOP)
    try:
        request = agent.start("open('new', 'w')")
        assert daemon.client().run("print(1)").stdout == ["1"]
    finally:
        os.kill(helper, signal.SIGCONT)
    assert agent.result(request).data["changed"] == ["new"]


def test_a_locked_audit_loses_no_change(daemon, folder, agent):
    request = start_waiting(agent, folder, "made")
    with closing(sqlite3.connect(daemon.database, isolation_level=None)) as db:
        db.execute("BEGIN IMMEDIATE")
        (folder / "node_modules/go").touch()
        assert "not in the audit yet" in agent.result(request).notices[0]
    shell(agent, "true")
    assert changes(daemon, 1) == {"made": "added"}


@pytest.mark.config(history={"max_age": 1})
def test_max_age_drops_contents_and_then_an_unused_history(daemon, agent):
    run = shell(agent, "rm .env")
    wait_for(lambda: changes(daemon, run, "restorable") == {".env": 0}, "the content to go")
    assert stored(daemon) == [digest("a")]
    agent.close()
    wait_for(lambda: not any(daemon.state.glob("history/*")), "the history to go")


def test_a_kept_workspace_has_history(daemon):
    assert shell(daemon.client("--keep", "work"), "touch a ~/b").data["changed"] == ["a"]
    assert "changed" not in shell(daemon.client(), "touch a").data


def test_a_deleted_workspaces_changes_are_not_restorable(daemon, agent):
    other = shell(agent, "rm .env")
    kept = daemon.client("--keep", "work")
    run = shell(kept, "seq 450 | xargs touch")
    kept.close()
    wait_for(lambda: not daemon.ctl("workspace", "delete", "work").returncode, "the deletion")
    wait_for(lambda: set(changes(daemon, run, "restorable").values()) == {0}, "the rows' update")
    assert changes(daemon, other, "restorable") == {".env": 1}


@pytest.mark.profile(history=False)
def test_history_can_be_turned_off(daemon, agent):
    assert changes(daemon, shell(agent, "rm .env")) == {}
    assert not (daemon.state / "history").exists()


def test_changes_are_found_when_the_notices_overflow(daemon, agent):
    queue = int(Path("/proc/sys/fs/inotify/max_queued_events").read_text())
    if queue > 100_000:
        pytest.skip("rig: the queue of inotify is too long to fill")
    result = agent.run(f"""
        import os
        for _ in range({queue}):
            os.utime(".env"), os.utime("src")
        os.remove(".env")
        open("src/a", "w").write("b")
        open("src/new", "w")
    """)
    assert changes(daemon, result) == {".env": "deleted", "src/a": "modified", "src/new": "added"}


@pytest.mark.config(history={"max_file": "1k"})
def test_a_file_over_max_file_is_not_restorable(daemon, folder):
    (folder / "big").write_bytes(bytes(2000))
    agent = mount(daemon, folder)
    assert '"big" is over history.max_file' in shell(agent, "true").notices[0]
    result = shell(agent, "rm big .env")
    assert changes(daemon, result, "restorable") == {"big": 0, ".env": 1}
    [notice] = result.notices
    assert "Not restorable" in notice and '"big"' in notice


@pytest.mark.config(history={"max_size": "256k"})
def test_max_size_drops_the_oldest_contents_and_keeps_the_rows(daemon, agent):
    runs = [shell(agent, "head -c 60000 /dev/urandom > src/a") for _ in range(7)]
    restorable = [changes(daemon, run, "restorable")["src/a"] for run in runs]
    assert restorable == sorted(restorable) and restorable[0] == 0 and restorable[-2] == 1
    assert sum(path.stat().st_size for path in daemon.state.glob("history/*/large/*")) <= 256 << 10
    assert digest(SECRET) in stored(daemon)


@pytest.mark.config(history={"max_size": "64k"})
def test_a_folder_that_does_not_fit_is_reported_before_the_first_change(daemon, folder):
    (folder / "big").write_bytes(bytes(100_000))
    agent = mount(daemon, folder)
    assert "does not fit in history.max_size" in shell(agent, "touch new").error
    assert not (folder / "new").exists()
    again = shell(agent, "touch new")
    assert (again.data["changed"], again.notices) == (["new"], [])
    assert len(daemon.sql("SELECT * FROM events WHERE kind = 'history'")) == 1
    done = daemon.ctl("exec", "--workspace", folder, "--", "rm", "new")
    assert done.returncode == 0 and "does not fit" in done.stderr and not (folder / "new").exists()


def test_history_goes_on_when_its_folder_is_deleted(daemon, agent):
    shell(agent, "true")
    shutil.rmtree(daemon.state / "history")
    shell(agent, "true")
    assert changes(daemon, shell(agent, "rm .env"), "restorable") == {".env": 1}


def ask_helper(daemon, folder, steps, wrapper=(), parse=json.loads, **limits):
    """Runs a helper through requests, and functions to call between them. Returns its answers."""
    setup = {"state_folder": str(daemon.state), "folder": str(folder), "hide": []}
    setup |= {"max_size": 1 << 20, "max_file": 1 << 20, **limits}
    command = [*wrapper, BUILD / "sandboxd", "--history-helper"]
    ours, theirs = socket.socketpair()
    ours.settimeout(PATIENCE)
    with subprocess.Popen(command, stdin=theirs), theirs, ours, ours.makefile("rw") as stream:
        print(json.dumps(setup), file=stream)
        answers = []
        for step in steps:
            if callable(step):
                step()
                continue
            print(json.dumps(step), file=stream, flush=True)
            answers.append(parse(stream.readline()))
        return answers


def test_the_helper_shows_progress_for_each_thousand_paths_or_changes(daemon, folder):
    def add_files():
        for number in range(1100):
            (folder / str(number)).touch()

    def spaces(answer):
        return answer.index("{")

    steps = [{"op": "begin", "run": 1}, add_files, {"op": "end", "run": 1}, {"op": "update"}]
    before, during, after = ask_helper(daemon, folder, steps, parse=spaces)
    assert before == after == 0 and during >= 2
    assert ask_helper(daemon, folder, [{"op": "update"}], parse=spaces) == [1]


def test_what_was_made_in_a_cache_just_before_a_run_is_told_from_what_the_run_made(daemon, folder):
    kernel = tuple(map(int, re.findall(r"\d+", os.uname().release)[:2]))
    system = subprocess.check_output(["stat", "-fc%T", folder], text=True).strip()
    if kernel < (6, 13) or system not in ("ext2/ext3", "xfs", "btrfs", "tmpfs"):
        pytest.skip("rig: needs Linux 6.13, and a file system with fine time stamps")
    steps = []
    for run in range(1, 21):
        cached = folder / f"node_modules/{run}"
        steps += [cached.touch, {"op": "begin", "run": run}, (folder / f"new{run}").touch]
        steps += [partial(cached.rename, folder / f"old{run}"), {"op": "end", "run": run}]
    ask_helper(daemon, folder, steps)
    rows = daemon.sql("SELECT path FROM changes WHERE moved_in IS NOT NULL ORDER BY id")
    assert [row["path"] for row in rows] == [f"old{run}" for run in range(1, 21)]


def with_limit(name, value):
    """A wrapper that lowers one of the kernel's limits, in a namespace of its own."""
    limit = f'echo {value} > /proc/sys/user/{name} && exec "$@"'
    wrapper = "unshare", "--map-root-user", "sh", "-c", limit, "sh"
    if subprocess.run([*wrapper, "true"], check=False).returncode:
        pytest.skip("rig: no user namespace with limits of its own")
    return wrapper


@pytest.mark.parametrize("limit", ["max_fanotify_groups", "max_fanotify_marks"])
def test_a_file_with_several_names_is_checked_when_it_cannot_be_watched(daemon, folder, limit):
    link = folder / "node_modules/link"
    os.link(folder / "src/a", link)
    steps = []
    for run in 1, 2:
        steps += [{"op": "begin", "run": run}, partial(link.write_text, str(run))]
        steps += [{"op": "end", "run": run}]
    answers = ask_helper(daemon, folder, steps, with_limit(limit, 0))
    assert [answer.get("changed") for answer in answers] == [None, ["src/a"]] * 2


def test_changes_are_found_when_the_watches_run_out(daemon, folder):
    wrapper = with_limit("max_inotify_watches", 1)
    steps = [{"op": "begin", "run": 1}, lambda: (folder / "src/a").write_text("b")]
    steps += [(folder / ".env").unlink, {"op": "end", "run": 1}]
    assert ask_helper(daemon, folder, steps, wrapper)[-1]["changed"] == [".env", "src/a"]


def test_min_free_drops_old_contents_and_stores_no_new_ones(daemon, folder, agent):
    run = shell(agent, "rm .env")
    (folder / "new").write_text("new")
    [answer] = ask_helper(daemon, folder, [{"op": "update"}], min_free=1 << 60)
    assert "min_free" in answer["gap"]
    assert (stored(daemon), changes(daemon, run, "restorable")) == ([digest("a")], {".env": 0})


@needs_root
def test_a_users_daemon_sees_into_folders_that_code_has_locked(make_daemon):
    daemon = make_daemon(user=65534).start()
    agent = daemon.client("--keep", "work")
    shell(agent, "mkdir -p d/e; touch d/e/old")
    result = shell(agent, "rm d/e/old; touch d/e/new; chmod 0 d/e d")
    expected = {"d": "modified", "d/e": "modified", "d/e/old": "deleted", "d/e/new": "added"}
    assert changes(daemon, result) == expected
    assert changes(daemon, shell(agent, "true")) == {}


def snapshot(folder):
    def version(path):
        mode = path.lstat().st_mode
        if stat.S_ISDIR(mode):
            return mode, None
        return mode, digest(os.readlink(path) if stat.S_ISLNK(mode) else path.read_text())

    paths = (Path(top, n) for top, folders, files in os.walk(folder) for n in folders + files)
    return {str(path.relative_to(folder)): version(path) for path in paths}


def test_random_changes_are_recorded_exactly(daemon, folder, agent):
    chance = random.Random(1)
    commands = "mkdir -p {}", "mkdir -p {}", "echo {2} >> {0}", "echo {2} > {0}", "rm -d {}"
    commands += "mv -T {} {}", "mv -T {} {}", "ln -s nowhere/{} {}", "chmod 7{3}0 {0}"

    def name():
        return "/".join(chance.choices("abc", k=chance.randint(1, 3)))

    def command():
        return chance.choice(commands).format(name(), name(), chance.random(), chance.randrange(8))

    for _ in range(40):
        before = snapshot(folder)
        run = shell(agent, "; ".join(command() for _ in range(15))).data["run"]
        after = snapshot(folder)
        expected = {p: (before.get(p), after.get(p)) for p in before | after}
        rows = daemon.sql("SELECT * FROM changes WHERE run_id = ?", run)
        assert {
            row["path"]: tuple(
                row[f"mode_{side}"] and (row[f"mode_{side}"], row[f"hash_{side}"])
                for side in ("before", "after")
            )
            for row in rows
        } == {path: pair for path, pair in expected.items() if pair[0] != pair[1]}

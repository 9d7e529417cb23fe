"""The undo of runs that moved or deleted a cache, of which history has no copy."""

import pytest
from test_undo import TOOLS, refused, shell, tree, undo

pytestmark = [
    pytest.mark.config(history={"max_file": "1k"}),
    pytest.mark.profile(tools=TOOLS, ask_if_undoable=False),
]

FILES = [
    "node_modules/a/i.js",
    "node_modules/a/node_modules/b",
    "node_modules/LICENSE",
    "p/source",
    "p/node_modules/c",
    "src/LICENSE",
    "src/a/i.js",
    ".venv/pyvenv.cfg",
]


@pytest.fixture
def folder(daemon):
    folder = daemon.root / "project"
    for name in FILES:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text("same" if "LICENSE" in name else name)
    (folder / "node_modules/large").write_bytes(bytes(2000))
    (folder / "p").chmod(0o775)
    return folder


@pytest.fixture
def agent(daemon, folder):
    return daemon.client("--workspace", str(folder))


def runs(agent, commands):
    return [str(shell(agent, command)) for command in commands.split("|")]


@pytest.mark.parametrize(
    "commands",
    [
        "mv node_modules old",
        "mv node_modules old; ln -s old node_modules",
        "mv node_modules old; echo > node_modules",
        "mv p q",
        "mv p q; ln -s q p",
        "mkdir bak; mv node_modules bak/",
        "mv .venv env2",
        "mv .venv env2; mkdir .venv; touch .venv/new",
        "mkdir d; mv node_modules y; mv y d/x; mkdir e",
        "mv p/node_modules old; rm -r p; echo > p",
        "rm -r src; mv node_modules src",
        "mv node_modules old; mv .venv old/",
        "mv node_modules old; mv p/node_modules .",
        "mv node_modules old | mv old node_modules",
        "mv node_modules old | mv old older",
        "mv p q | mv q r",
        "mv node_modules .venv/x",
        "mv p/node_modules node_modules/a/node_modules/deep",
        "mv node_modules .venv/x; mv .venv env2",
        "mv src/LICENSE x; echo more >> x; ln p/source y; mv src/a b",
    ],
)
def test_a_moved_cache_goes_back_whole(daemon, folder, agent, commands):
    before = tree(folder)
    moves = runs(agent, commands)
    undo(daemon, *moves)
    assert tree(folder) == before
    assert "Nothing to undo" in undo(daemon, *moves)


@pytest.mark.parametrize(
    ("command", "cache"),
    [
        ("rm -r node_modules", "node_modules"),
        ("rm -r p", "p/node_modules"),
        ("rm -r .venv; echo > .venv", ".venv"),
        ("rm -r .venv; mkdir .venv; touch .venv/new", ".venv"),
        ("rm -r node_modules; mkdir node_modules", "node_modules"),
    ],
)
def test_a_deleted_cache_is_named_and_the_rest_is_restored(daemon, folder, agent, command, cache):
    def covered():
        return {path: state for path, state in tree(folder).items() if not path.startswith(cache)}

    before = covered()
    result = agent.call("run_command", command=command)
    assert cache in result.data["changed"] and f'this run deleted: "{cache}".' in result.text
    assert f"# {cache}: a cache was deleted" in daemon.ctl("diff", str(result.run)).stdout
    for flags in ["--dry-run"], [], []:
        report = undo(daemon, result.run, *flags)
        assert f"not restored {cache}: " in report and "Nothing to undo" not in report
    assert covered() == before and (folder / cache).exists() == command.endswith("dir node_modules")


def test_a_cache_in_a_folder_that_the_runs_made_is_not_missed(daemon, agent):
    assert "Nothing to undo" in undo(daemon, *runs(agent, "mkdir -p d/node_modules | rm -r d"))


def session_diff(daemon):
    done = daemon.ctl("diff", "--session", "1")
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize(
    "commands",
    [
        "mkdir -p src/node_modules/a | rm -r src/node_modules",
        "mkdir v; touch v/pyvenv.cfg | chmod 700 v | rm -r v; echo > v",
        "mkdir src/__pycache__ | rm -r src",
        "mkdir __pycache__ | mv __pycache__ old | rm -r old",
        "mkdir __pycache__ | mv __pycache__ src | rm -r src/__pycache__",
    ],
)
def test_a_cache_that_the_runs_made_is_no_loss(daemon, folder, agent, commands):
    before = tree(folder)
    made = runs(agent, commands)
    assert "cache was deleted" not in session_diff(daemon)
    assert "cache" not in undo(daemon, *made)
    assert tree(folder) == before


def test_the_users_cache_is_a_loss_where_the_runs_had_their_own(daemon, folder, agent):
    runs(agent, "mkdir __pycache__ | rmdir __pycache__")
    (folder / "__pycache__").mkdir()
    runs(agent, "rmdir __pycache__")
    assert "cache was deleted" in session_diff(daemon)


def test_a_cache_is_a_loss_unless_one_of_the_runs_made_that_very_one(daemon, folder, agent):
    cache = folder / "__pycache__"
    [make] = runs(agent, "mkdir __pycache__")
    [delete] = runs(daemon.client("--workspace", str(folder)), "rmdir __pycache__")
    assert "Nothing to undo" in undo(daemon, make, delete)
    assert "not restored __pycache__" in undo(daemon, delete)

    [make] = runs(agent, "mkdir __pycache__")
    cache.rename(folder.with_name("outside"))
    cache.mkdir()
    assert "not restored __pycache__" in undo(daemon, make, *runs(agent, "rmdir __pycache__"))

    twice = runs(agent, "rm -r node_modules; mkdir node_modules | rmdir node_modules")
    assert "not restored node_modules" in undo(daemon, *twice)


def test_an_undo_of_a_move_is_previewed_and_undone(daemon, folder, agent):
    [move] = runs(agent, "mv .venv env2")
    after = tree(folder)
    assert undo(daemon, move, "--dry-run") == "would restore .venv from env2\n"
    assert undo(daemon, move) == "restored .venv from env2\n"
    undo(daemon, str(daemon.sql("SELECT max(id) id FROM runs")[0]["id"]))
    assert tree(folder) == after


def test_what_was_put_in_a_moved_cache_goes_with_it(daemon, folder, agent):
    move, _ = runs(agent, "mv node_modules old | echo new > old/a/i.js")
    undo(daemon, move)
    assert (folder / "node_modules/a/i.js").read_text() == "new\n"


@pytest.mark.parametrize(
    "commands",
    [
        "mv node_modules old | mkdir -p node_modules/a; echo new > node_modules/a/i.js",
        "mv node_modules old; mkdir node_modules; touch node_modules/new",
        "mv node_modules old | mv old elsewhere",
        "mv node_modules old; mkdir node_modules; mv old node_modules/x",
        "mv node_modules old; mv p/node_modules .; mv old p/node_modules",
    ],
)
def test_a_cache_that_cannot_go_back_is_named_and_untouched(daemon, folder, agent, commands):
    move, *_ = runs(agent, commands)
    after = tree(folder)
    for flags in [], ["--force"]:
        assert "cannot restore node_modules" in refused(daemon, move, *flags)
        assert tree(folder) == after


@pytest.mark.parametrize(
    ("commands", "path"),
    [
        ("mv node_modules/a/i.js x", "x"),
        ("mv node_modules/a x", "x/i.js"),
        ("mv node_modules/a/i.js p/source", "p/source"),
        ("ln node_modules/a/i.js x; rm -r node_modules", "x"),
        ("mv node_modules/a/i.js x | mv x y; chmod +x y", "y"),
        ("mv node_modules/a/i.js x | sed -i s/none// x", "x"),
        ("mv node_modules old; mv old/a/i.js x", "x"),
    ],
)
def test_what_was_moved_out_of_a_cache_is_named_and_stays(daemon, folder, agent, commands, path):
    moves = runs(agent, f"touch new; {commands}")
    for flags in [], ["--force"]:
        assert f"cannot restore {path}: it was moved here" in refused(daemon, *moves, *flags)
        assert (folder / path).read_text() == "node_modules/a/i.js"
        assert not (folder / "new").exists()


def test_a_cache_that_was_moved_out_of_another_is_named(daemon, folder, agent):
    [move] = runs(agent, "mv node_modules/a/node_modules src/")
    assert "cannot restore src/node_modules: it was moved here" in refused(daemon, move)
    assert (folder / "src/node_modules/b").exists()


def test_a_file_that_one_from_a_cache_replaced_comes_back_once_that_is_moved(daemon, folder, agent):
    before = tree(folder)
    [move] = runs(agent, "mv node_modules/a/i.js p/source")
    (folder / "p/source").rename(folder / "node_modules/a/i.js")
    undo(daemon, move, "--force")
    assert tree(folder) == before


def test_the_copy_of_a_deleted_cache_goes_back_only_by_force(daemon, folder, agent):
    before = tree(folder)
    move, removal = runs(agent, "mv p/node_modules old | rm -r old")
    undo(daemon, removal)
    assert "conflict p/node_modules from old" in refused(daemon, move)
    undo(daemon, move, "--force")
    assert tree(folder) == before


@pytest.mark.profile(tools=TOOLS, hide=["secret"])
def test_an_agent_cannot_move_what_is_hidden_with_a_cache(folder, agent):
    move = shell(agent, "mv node_modules old")
    (folder / "old/secret").touch()
    assert "only the user" in agent.call("undo", run=move).text
    assert (folder / "old/secret").exists()

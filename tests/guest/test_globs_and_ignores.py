"""Globs match as they do in bash, and a listing leaves out what git ignores."""

import os
import random
import re
import shutil

import pytest
from guest.files import listing
from host_folder import HostFolder

SEEDS = range(20 if os.environ.get("SANDBOXD_TEST_THOROUGH") else 1)

needs_git = pytest.mark.skipif(not shutil.which("git"), reason="rig: needs git")


class Folder(HostFolder):
    """The workspace, and what list_files, bash and git say of it."""

    def __init__(self, path, call):
        super().__init__(path)
        self.call = call

    def git(self, line):
        return self.run("git", "-c", "user.name=t", "-c", "user.email=t@test", *line.split())

    def paths(self, **arguments):
        lines = self.call(lambda: dict(listing.Walk(arguments).lines()))
        return [line.partition("\t")[0] for line in lines.values()]

    def files(self, **arguments):
        return {path for path in self.paths(recursive=True, **arguments) if path[-1] != "/"}

    def files_of_git(self):
        return set(self.git("ls-files -z --cached --others --exclude-standard").split("\0")[:-1])


@pytest.fixture
def folder(workspace, call):
    return Folder(workspace, call)


# Globs


def test_a_name_matches_itself(folder):
    names = r"[id] [...slug] [[...all]] {x} {a,b} {1..3} (group) [ a] { a\b c\ [!a] **x".split()
    folder.touch(" ".join(f"app/{name}/page.tsx" for name in names) + " pages/[id].tsx")
    for name in names:
        assert f"app/{name}/page.tsx" in folder.paths(pattern=f"app/{name}/*.tsx")
        assert f"{name}/" in folder.paths(path="app", pattern=name)
    assert folder.paths(pattern="**/[id].{ts,tsx}") == ["pages/[id].tsx"]


NAMES = ["a", "b", "ab", "ba", "a.c", ".a", "B", "1", "2", "é", "a b", "a-", "*", "!a", "#"]
ATOMS = [*"aaabb.c1é-??", "[ab]", "[!a]", "[^b]", "[a-c]", "[]a]", "[a-]", "[[:digit:]B]"]
ATOMS += [r"\*", r"\a", r"\ ", r"[\!-\#]"]


def grow(folder, rng, prefix="", depth=3):
    """Makes a tree of files, and returns its folders."""
    made = [prefix]
    for index, name in enumerate(rng.sample(NAMES, 7)):
        if depth and index < 3:
            made += grow(folder, rng, f"{prefix}{name}/", depth - 1)
        else:
            folder.write(prefix + name)
    return made


def random_name(rng, braces):
    """Stars never meet across a brace, where bash would join them into a globstar."""
    if braces and rng.random() < 0.3:
        choices = [random_path(rng, braces - 1, 2) for _ in range(rng.randint(2, 3))]
        return "{" + ",".join(choices) + "}"
    atoms = ATOMS + ["{a,b,}a", "{1..3}", "{a..c}", "{a,{b,.c}}"] * bool(braces)
    shape = rng.choice(["*", "*", "**", "**", "x", "x", "x*", "*x", "xx", "*x*", "x*x"])
    return re.sub("x", lambda _: rng.choice(atoms), shape)


def random_path(rng, braces, most):
    names = (random_name(rng, braces) for _ in range(rng.randint(1, most)))
    return "/".join(name if name != "." and name != ".." else "a" for name in names)


@pytest.mark.parametrize("seed", SEEDS)
def test_globs_match_as_in_bash(folder, seed):
    rng = random.Random(seed)
    grow(folder, rng)
    # Bash alone counts a folder as a match of `folder/**`, so no pattern ends in a globstar.
    ends = ["/*/", "/*", "/?", "/*a*", "/[!a]*"]
    patterns = [random_path(rng, 2, 3) + rng.choice(ends) for _ in range(150)]
    script = "".join(f"printf '%s\\n' {pattern}; echo :\n" for pattern in patterns)
    options = "-O", "globstar", "-O", "dotglob", "-O", "nullglob", "-O", "globasciiranges"
    answers = folder.run("bash", *options, input=script).split(":\n")
    found = 0
    for pattern, answer in zip(patterns, answers):
        # Bash prints a word without wildcards even if no such file exists.
        words = [word for word in answer.splitlines() if os.path.exists(f"{folder.path}/{word}")]
        expected = {word.rstrip("/") for word in words if not {".", ".."} & {*word.split("/")}}
        listed = {path.rstrip("/") for path in folder.paths(pattern=pattern)}
        assert listed == expected - {""}, pattern
        found += bool(listed)
    assert len(answers) > len(patterns) and found > len(patterns) / 4


# What is left out


def test_what_the_caller_names_is_listed(folder):
    folder.touch(".git/HEAD .env dist/b.log dist/sub/c.js out/d.js venv/lib/e.py")
    folder.write(".gitignore", b"*.log\ndist/\nout/*\n.env\n")
    folder.write("venv/.gitignore", b"*\n")
    assert folder.files(path=".git") == {"HEAD"}
    assert folder.files(path="dist") == {"b.log", "sub/c.js"}
    assert folder.files(path="dist/sub") == {"c.js"}
    assert folder.files(path="venv") == {".gitignore", "lib/e.py"}
    assert folder.files(pattern="{dist,out}/**/*.js") == {"dist/sub/c.js", "out/d.js"}
    assert folder.files(pattern=".env") == {".env"}
    assert folder.files(pattern="**/*.js") == set()


def test_odd_rule_files_stop_nothing(folder):
    folder.touch("a/x b/x c/x c/.gitignore/y d/x")
    folder.write("rules", b"x\n")
    os.mkfifo(folder.path / "a/.gitignore")
    os.symlink("../rules", folder.path / "b/.gitignore")  # which git does not follow
    folder.write("d/.git", b"gitdir: \0\xff")
    folder.write(".git/index", b"DIRC\0\0\0\4\xff\xff\xff\xff" + b"\xff" * 99)
    folder.write(".git/info/exclude", b"rules\n")
    assert folder.paths(pattern="*/x") == ["a/x", "b/x", "c/x", "d/x"]
    assert "rules" not in folder.paths()


@needs_git
@pytest.mark.parametrize(
    "init, update",
    [
        ("", "--index-version 2"),
        ("", "--skip-worktree keep.o"),
        ("", "--index-version 4"),
        ("", "--split-index"),
        ("--object-format=sha256", "--refresh"),
    ],
)
def test_tracked_files_are_not_ignored(folder, init, update):
    long = "out/" + "x" * 200
    folder.touch(f"keep.o lose.o {long} out/y/keep out/y/lose out/z/lose")
    folder.write(".gitignore", b"*.o\nout\n")
    folder.git(f"init -q {init}")
    folder.git(f"add -f keep.o {long} out/y/keep")
    folder.git(f"update-index {update}")
    assert folder.files() == folder.files_of_git() == {".gitignore", "keep.o", long, "out/y/keep"}


@needs_git
def test_each_repository_has_its_own_rules(folder):
    folder.touch("keep.o inner/a.o inner/b.tmp")
    folder.git("init -q")
    folder.git("init -q inner")
    folder.write(".git/info/exclude", b"*.o\n")
    folder.write("inner/.gitignore", b"*.tmp\n")
    folder.git("add -f keep.o")
    folder.git("commit -qm first")
    folder.git("worktree add -q tree")
    folder.write("tree/.git", b"gitdir: ../.git/worktrees/tree\n")
    folder.touch("tree/lose.o")
    assert folder.files() == {"keep.o", "inner/.gitignore", "inner/a.o", "tree/keep.o"}


def random_rules(rng):
    lines = [
        rng.choice(["", "", "", "!", "!", "/", "!/", "#", "\\"])
        + rng.choice([rng.choice(NAMES), random_path(rng, 0, 3), "{a,b}", "[a", "***/b"])
        + rng.choice(["", "", "", "/", "/", "  ", "\\"])
        for _ in range(rng.randint(1, 5))
    ]
    end = rng.choice(["\n", "\r\n"])
    return (rng.choice(["", "\ufeff"]) + end.join(lines) + rng.choice(["", end])).encode()


@needs_git
@pytest.mark.parametrize("seed", SEEDS)
def test_what_is_left_out_is_what_git_ignores(folder, seed):
    rng = random.Random(seed)
    prefixes = grow(folder, rng)
    everything = sorted(folder.files())
    folder.git("init -q")
    folder.run("git", "--literal-pathspecs", "add", "--", *rng.sample(everything, 8))
    places = [".git/info/exclude", *(prefix + ".gitignore" for prefix in prefixes[:3])]
    places += [prefix + ".gitignore" for prefix in rng.sample(prefixes, 4)]
    outcomes = set()
    for _ in range(30):
        rules = {place: random_rules(rng) for place in places}
        for place, data in rules.items():
            folder.write(place, data)
        expected = folder.files_of_git()
        assert folder.files() == expected, rules
        outcomes.add(frozenset(expected))
        # A folder with an untracked file to show is not ignored, so the rules above it hold.
        shown = folder.git("ls-files -z --others --exclude-standard").split("\0")
        if below := [prefix for prefix in prefixes if any(p.startswith(prefix) for p in shown)][1:]:
            prefix = rng.choice(below)
            inside = {path.removeprefix(prefix) for path in expected if path.startswith(prefix)}
            assert folder.files(path=prefix) == inside, (prefix, rules)
    assert len(outcomes) > 10

"""Seeded random diffs held to `git apply`, and random edits to "all other bytes equal"."""

import os
import random
import subprocess

import pytest

ROUNDS = 500 if os.environ.get("SANDBOXD_TEST_THOROUGH") else 60
LINES = ["a", "b", "", " ", "-- c", "++ d", "@@ e", "\\ f", "é", "g\fh", *map(str, range(9))]


@pytest.fixture
def git(tmp_path):
    def run(*arguments, input=None):
        env = {"PATH": "/usr/bin:/bin", "HOME": str(tmp_path), "GIT_CONFIG_NOSYSTEM": "1"}
        options = {"cwd": tmp_path, "env": env, "input": input, "capture_output": True}
        return subprocess.run(["git", *arguments], check=True, **options).stdout

    run("init")
    return run


def versions(chance, ends):
    """A text, and the same with some lines changed."""

    def lines(most):
        return [
            line + chance.choice(ends) for line in chance.choices(LINES, k=chance.randrange(most))
        ]

    before = lines(30)
    after = list(before)
    for _ in range(chance.randrange(1, 4)):
        at = chance.randrange(len(after) + 1)
        after[at : at + chance.randrange(3)] = lines(3)
    lasts = chance.choices(["", "", "last", "other"], k=2)
    return "".join([*before, lasts[0]]).encode(), "".join([*after, lasts[1]]).encode()


def diff_of(git, folder, before, after, context):
    (folder / "f").write_bytes(before)
    git("add", "f")
    (folder / "f").write_bytes(after)
    diff = git("diff", f"-U{context}")
    (folder / "f").write_bytes(before)
    return diff


def test_a_diff_gives_what_git_apply_gives(edit, git, tmp_path):
    chance = random.Random(1)
    for _ in range(ROUNDS):
        before, after = versions(chance, chance.choice([["\n"], ["\r\n"], ["\n", "\r\n"]]))
        if diff := diff_of(git, tmp_path, before, after, chance.choice([0, 1, 3])):
            git("apply", "--unidiff-zero", "--whitespace=nowarn", input=diff)
            expected, edited = (tmp_path / "f").read_bytes(), edit(before, diff=diff.decode())
            if b"\r" in before and b"\r" not in diff:  # added lines then end as the file's do
                expected, edited = expected.replace(b"\r", b""), edited.replace(b"\r", b"")
            assert edited == expected, (before, diff)


def test_a_diff_without_numbers_is_applied_rightly_or_refused(edit, git, tmp_path):
    chance = random.Random(2)
    applied = 0
    for _ in range(ROUNDS):
        before, after = versions(chance, ["\n"])
        lines = diff_of(git, tmp_path, before, after, chance.choice([1, 3])).decode().split("\n")
        diff = "\n".join("@@ @@" if line.startswith("@@") else line for line in lines)
        edited = edit(before, diff=diff)
        assert edited in (None, after), (before, diff)
        applied += edited is not None
    assert applied > ROUNDS // 2


def test_a_diff_cut_off_before_an_added_line_is_refused(edit, git, tmp_path):
    chance = random.Random(3)
    for _ in range(ROUNDS // 3):
        before, after = versions(chance, ["\n"])
        lines = diff_of(git, tmp_path, before, after, 3).splitlines(keepends=True)
        for at in range(5, len(lines)):
            if lines[at].startswith(b"+") and lines[at - 1].startswith(b"-"):
                assert edit(before, diff=b"".join(lines[:at]).decode()) is None, (before, lines, at)


# A mark, the codec, the argument, and bytes that decoding and encoding again would not give back.
FILES = [
    (b"", "utf-8", "", []),
    (b"", "ascii", "", [b"\xe9", b"\x96\xbc", b"\xff"]),
    (b"\xef\xbb\xbf", "utf-8", "", [b"\xff"]),
    (b"\xff\xfe", "utf-16-le", "", [b"\0\xd8"]),
    (b"\0\0\xfe\xff", "utf-32-be", "utf-32", []),
    (b"", "cp932", "cp932", [b"\xfb\xfc", b"\x87\x90"]),
    (b"", "cp1252", "cp1252", [b"\x81"]),
]


def test_an_edit_leaves_all_other_bytes_equal(edit):
    chance = random.Random(4)

    def text(codec):
        letters = "".join(chance.choices("ab \n\né名表🙂", k=chance.randrange(6)))
        return letters.encode(codec, "ignore").decode(codec)

    def surroundings(codec, odd):
        usual = [part.encode(codec) for part in ("\n", "\r\n", "\rx", "\t", text(codec))]
        return "x".encode(codec) + b"".join(chance.choices(usual + odd, k=8))

    for _ in range(ROUNDS * 3):
        mark, codec, named, odd = chance.choice(FILES)
        old, new = f"<{text(codec)}\n>", text(codec)
        end = chance.choice(["\n", "\r\n"])
        others = [surroundings(codec, odd) for _ in range(chance.randrange(2, 5))]
        before, after = (
            mark + it.replace("\n", end).encode(codec).join(others) for it in (old, new)
        )
        edited = edit(before, old=old, new=new, all=len(others) > 2, encoding=named)
        assert edited == after, (before, old, new)

"""Literal edits and diffs: which are applied, and which are refused."""

import pytest


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"old": "a", "new": "x"}, "ambiguous"),
        ({"old": "bb", "new": "x"}, "ambiguous"),
        ({"old": "a.", "new": "x"}, "not found"),
        ({"old": "bbb", "new": "é"}, "'encoding'"),
        ({"old": "é", "new": "→", "encoding": "latin-1"}, "has no '→'"),
        ({"diff": "@@ -2 +2 @@\n-bbb\n+é\n"}, "'encoding'"),
        ({"diff": "@@ -1,4 +1,4 @@\n a\n-bbb\n-a\n"}, "incomplete"),
        ({"diff": "@@ -1,3 +1,4 @@\n a\n-bbb\n+x\n"}, "incomplete"),
        ({"diff": "@@ -1,3 +1,3 @@\n a\n-bbb\n+cut in a li"}, "incomplete"),
        ({"diff": "@@ -1,4 +1,3 @@\n-a\n+x\n bbb\n"}, "incomplete"),
        ({"diff": "@@ -1 +1 @@\n-a\n+x\n@@ -3,"}, "incomplete"),
        ({"diff": "--- a/g\n+++ b/g\n@@ -1 +1 @@\n-a\n+x\n"}, "another file"),
        ({"diff": "--- d/f\n+++ d/f\n@@ -1 +1 @@\n-a\n+x\n"}, "another file"),
        ({"diff": "diff --git a/g b/g\n@@ -1 +1 @@\n-a\n+x\n"}, "another file"),
        ({"diff": "@@ @@\n-bbb\n+x\n@@ @@\n-a\n+y\n"}, "ambiguous"),
        ({"diff": "@@ -4 +4 @@\n-bbb\n+x\n@@ -3 +3 @@\n-a\n+y\n"}, "ambiguous"),
        ({"diff": "@@ @@\n+x\n"}, "ambiguous"),
        ({"diff": "@@ @@\n-bbb\n+x\n@@ @@\n-bbb\n+y\n"}, "overlaps"),
        ({"diff": "@@ -1 +1 @@\n-a\n+x\n@@ -3 +3 @@\n-zzz\n+y\n"}, "Hunk 2"),
        ({"diff": "@@ -9 +9 @@\n-a\n+x\n"}, "2 places"),
        ({"diff": "@@ -1 +1 @@\n-a\n+x\n--- a/g\n+++ b/g\n@@ -1 +1 @@\n"}, "more than one file"),
        ({"diff": "--- /dev/null\n+++ f\n@@ -0,0 +1 @@\n+x\n"}, "already exists"),
        ({"diff": "--- f\n+++ /dev/null\n@@ -1 +0,0 @@\n-a\n"}, "delete_file"),
        ({"diff": "-a\n+x\n"}, "no hunk"),
    ],
)
def test_a_refused_edit_says_why(edit, arguments, words):
    assert edit(b"a\nbbb\na\n\xe9\n", **arguments) is None
    assert words in edit.error


@pytest.mark.parametrize(
    "header", ["-40,9 +40,9", "-2,1 +2,1", "-2,9 +2,7", "-1 +1", "", "-2,2 +2,1"]
)
def test_a_diff_with_wrong_numbers_applies_where_it_fits(edit, header):
    diff = f"@@ {header} @@\n two\n-three\n+3\n"
    assert edit(b"one\r\ntwo\r\nthree\r\n", diff=diff) == b"one\r\ntwo\r\n3\r\n"


@pytest.mark.parametrize(
    ("letters", "header", "lines", "after"),
    [
        ("abcdefg", "-1,7 +1,7", " a,-b,+B, c", None),
        ("abcd", "-1,4 +1,4", " a,-b,+B", None),
        ("abcd", "-1,9 +1,9", " a,-b,-c,+B", None),
        ("abcdefghi", "-2,7 +2,7", " b, c, d,-e,+E, f", None),
        ("abcdefghijklm", "-1,10 +1,10", " a,-b,+B, c, d, e, f", None),
        ("abcd", "-1,9 +1,9", " a,-b,+B, c", "aBcd"),
        ("abcd", "-1,2 +1,2", " a,-b,+B, c", "aBcd"),
        ("abcd", "-3,3 +3,3", " c,-d,+D", "abcD"),
        ("abcdefg", "-1,4 +1,4", " a,-b,+B, c", "aBcdefg"),
        ("abcdefghi", "-2,7 +2,7", " b,-c,+C, d", "abCdefghi"),
        ("abcdefghi", "-1,8 +1,8", " a, b, c,-d,+D, e, f, g", "abcDefghi"),
        ("abcdefg", "-3,3 +3,3", "-c,+C", "abCdefg"),
    ],
)
def test_a_cut_off_hunk_is_told_from_a_miscounted_one(edit, letters, header, lines, after):
    diff = f"@@ {header} @@\n" + lines.replace(",", "\n") + "\n"
    edited = edit(("\n".join(letters) + "\n").encode(), diff=diff)
    if after:
        assert edited.decode() == "\n".join(after) + "\n"
    else:
        assert edited is None and "incomplete" in edit.error

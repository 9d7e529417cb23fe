"""Edits that do not match exactly, and "*** Begin Patch" blocks."""

import pytest

TABS = "def f():\n\tif a:\n\t\tb()\n\treturn 1\n"


@pytest.mark.parametrize(
    ("before", "old", "new", "after"),
    [
        ("x It\u2019s red.\n", "It's red", "It's blue", "x It\u2019s blue.\n"),
        (
            "say \u201ca\u201d \u2014 b\u2026",
            '"a" - b...',
            '"c" - b...',
            "say \u201cc\u201d \u2014 b\u2026",
        ),
        ("it's a\n", "it\u2019s a", "it\u2019s b", "it's b\n"),
        ("9\u202fAM cafe\u0301 x", "9 AM caf\xe9 x", "9 AM caf\xe9 y", "9\u202fAM cafe\u0301 y"),
        ("a\tb\tc\n", "a b c", "a b d", "a\tb\td\n"),
        ("a  \nb\n", "a\nb", "a\nc", "a  \nc\n"),
        ("a\u2019\r\nb\r\n", "a'\nb\n", "a'\nc\nb\n", "a\u2019\r\nc\r\nb\r\n"),
        (TABS, "    return 1", "    return 2", TABS.replace("1", "2")),
        (TABS, "        b()\n", "", TABS.replace("\t\tb()\n", "")),
        (
            TABS,
            "    if a:\n        b()\n",
            "    if a:\n        if c:\n            b()\n",
            "def f():\n\tif a:\n\t\tif c:\n\t\t\tb()\n\treturn 1\n",
        ),
        (
            TABS,
            "if a:\n        b()",
            "if a:\n        b()\n    c()",
            TABS.replace("b()", "b()\n\tc()"),
        ),
        ("if a:\n    b\n", "if a:\n\tb", "if a:\n\tb\n\tc", "if a:\n    b\n    c\n"),
        ("  a:\n    b\n", "a:\n  b", "a:\n  b\nc:", "  a:\n    b\n  c:\n"),
    ],
)
def test_a_near_match_keeps_the_files_own_characters(edit, before, old, new, after):
    assert edit(before.encode(), old=old, new=new) == after.encode(), edit.error


def test_an_exact_match_comes_first_and_several_near_ones_need_all(edit):
    assert edit("a\u2019 a'".encode(), old="a'", new="b") == "a\u2019 b".encode()
    twice = "a\u2019\na\u2018\n".encode()
    assert edit(twice, old="a'", new="b'") is None
    assert "lines 1 and 2" in edit.error
    assert edit(twice, old="a'", new="b'", all=True) == twice.replace(b"a", b"b")


@pytest.mark.parametrize(
    ("before", "old", "words"),
    [
        (TABS, "    if a:\n        c()", ["line 3 has '\\t\\tb()'", "'        c()'"]),
        (TABS, "return 11", ["line 4 has '\\treturn 1'"]),
        (TABS, "        b()\n        return 1", ["line 4"]),  # which nests in another way
        ("caf\xe9\u2019\n", "cafe", ["not found"]),
        ("foobar\n", "foo ", ["not found"]),
    ],
)
def test_anything_else_is_refused_with_the_nearest_lines(edit, before, old, words):
    assert edit(before.encode(), old=old, new="x") is None
    assert all(word in edit.error for word in words), edit.error


TWO = b"def f():\n    return 1\ndef g():\n    return 1\n"


def block(body, header="Update File: f"):
    return f"*** Begin Patch\n*** {header}\n{body}*** End Patch"


@pytest.mark.parametrize(
    ("before", "diff", "after"),
    [
        (TWO, block("@@ def g():\n-    return 1\n+    return 2\n"), TWO[:-2] + b"2\n"),
        (TWO, block("-    return 1\n+    return 2\n*** End of File\n"), TWO[:-2] + b"2\n"),
        (b"a\nb\nc", block("@@\n-a\n+x\n@@\n b\n-c\n+y\n"), b"x\nb\ny"),
        (b"a\r\n", "```\n" + block("@@\n+b\n") + "\n```\n", b"a\r\nb\r\n"),
        (b"a:\n\tb\n", block(" a:\n     b\n+    c\n"), b"a:\n\tb\n\tc\n"),
        (b"", block("+a\n+\n+b\n", "Add File: f"), b"a\n\nb\n"),
        (b"", block("", "Add File: f"), b""),
    ],
)
def test_a_patch_block_is_applied(edit, before, diff, after):
    assert edit(before, diff=diff) == after, edit.error


@pytest.mark.parametrize(
    ("diff", "words"),
    [
        (block("-def f():\n+def e():\n@@\n-def h():\n+x\n"), "Hunk 2"),
        (block("-    return 1\n+x\n"), "ambiguous"),
        (block("@@ def h():\n-    return 1\n+x\n"), "def h()"),
        (block("-def f():\n+x\n").removesuffix("*** End Patch"), "incomplete"),
        (block("-def f():\n+x\n*** Add File: g\n+y\n"), "one call for each"),
        (block("-def f():\n+x\n", "Update File: g"), "another file"),
        (block("*** Move to: g\n-def f():\n+x\n"), "move_file"),
        (block("", "Delete File: f"), "delete_file"),
        (block("+x\n", "Add File: f"), "already exists"),
    ],
)
def test_a_patch_block_that_fails_anywhere_changes_nothing(edit, diff, words):
    assert edit(TWO, diff=diff) is None
    assert words in edit.error


FUNCTIONS = b"def f_all():\n  a\n  b\ndef f():\n  a\n  b\ndef g():\n  a\n  b\n"


def test_a_hunk_goes_in_the_function_that_it_names(edit):
    diff = block("@@ def f\n-  a\n+  A\n@@ def f\n-  b\n+  B\n")
    assert edit(FUNCTIONS, diff=diff) == FUNCTIONS.replace(b"f():\n  a\n  b", b"f():\n  A\n  B")


@pytest.mark.parametrize("second", ["@@ def f_all\n-  b\n", "@@ def f\n-  a\n", "@@ def f\n+  c\n"])
def test_a_hunk_that_is_out_of_order_is_not_applied_elsewhere(edit, second):
    assert edit(FUNCTIONS, diff=block("@@ def f\n-  a\n+  A\n" + second)) is None
    assert "Hunk 2" in edit.error and "out of order" in edit.error


def test_spaces_are_not_added_where_the_file_separates_with_tabs(edit):
    assert edit(b"a\tb\n", old="a b", new="a c") == b"a\tc\n"
    for new in "a b\nc d", "a b c":
        assert edit(b"a\tb\n", old="a b", new=new) is None
        assert r"has 'a\tb'" in edit.error

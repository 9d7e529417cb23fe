"""The file tools' readers. The first byte chooses a check, and the rest is its fields."""

from __future__ import annotations

import difflib
import fnmatch
import io
import os
import re
from pathlib import Path

# The modules that an operation imports late are here to be instrumented.
from guest.files import (  # noqa: F401
    charsets,
    gitignore,
    globs,
    near_match,
    patch,
    patch_block,
    read,
    whole_image,
    write,
)

from . import stand_in
from .stand_in import fields, string, text

WORDS = [
    *(b"\xef\xbb\xbf", b"\xff\xfe", b"\xfe\xff", b"\x1b$B", b"\x1b(B", b"\\000", b"\\377"),
    *map(
        str.encode,
        ("\n", "\r\n", "\r", "\t", "    ", "\xa0", "\u2003", stand_in.SEPARATOR.decode()),
    ),
    *map(
        str.encode, ("@@ -1 +1 @@\n", "@@\n", "\\ No newline\n", "*** End of File\n", "\n-", "\n+")
    ),
    *map(
        str.encode, ("# coding: ", "--- a/f\n", "+++ b/f\n", "*** End Patch\n", "*** Begin Patch\n")
    ),
    *map(
        str.encode,
        """é e\u0301 \u0323 名 🙂 ’ … \u200b \xad ¥ " /dev/null ** **/ {a,b} {1..3} [!a] [[:alpha:]]
        utf-8 utf-8-sig utf-16 utf-16-be utf-32 utf-7 cp1252 cp037 shift_jis euc_kr iso2022_jp hz
        big5hkscs idna punycode unicode_escape raw_unicode_escape undefined""".split(),
    ),
]
_WHOLE = 1 << 26  # a cap that no file reaches
_is_name_of = patch._is_name_of


def is_name_inside(name: str, path: str) -> bool:
    """Keeps a diff's header from having a name outside the folder looked up."""
    return not name.startswith("/") and ".." not in name and _is_name_of(name, path)


def edit(folder: Path, before: bytes, **request: object) -> bytes | None:
    """None if it is refused, which changes nothing."""
    (folder / "f").write_bytes(before)
    with stand_in.replaced(patch, _is_name_of=is_name_inside):
        outcome = stand_in.perform(write.edit_file, path="f", **request)
    after = (folder / "f").read_bytes()
    assert os.listdir(folder) == ["f"] and (after == before or not outcome.error)
    return None if outcome.error else after


def is_plain(data: bytes) -> bool:
    """Whether it is UTF-8 text with LF line ends, and declares nothing."""
    odd = b"\r" in data or charsets.is_binary(data) or charsets.Encoding(data, None).is_known
    return not odd and charsets.is_utf8([data])


def check_edit(folder: Path, data: bytes) -> None:
    named, before, *strings = fields(data, 4)
    old, new = map(string, strings)
    if not old:
        return
    request = {"old": old, "encoding": text(named), "all": len(data) % 2 == 1}
    after = edit(folder, before, new=new, **request)
    if "\r" not in old:
        assert edit(folder, before, new=old, **request) in (None, before)
    if request["encoding"] or not is_plain(before) or "\r" in old + new:
        return
    if (first := before.find(old.encode())) >= 0:
        wanted = before.replace(old.encode(), new.encode())
        is_ambiguous = not request["all"] and before.find(old.encode(), first + 1) >= 0
        assert after == (None if is_ambiguous else wanted) or b"coding" in wanted
    elif after is not None and b"coding" not in after:
        after.decode()  # a near match cuts no character


def check_any_diff(folder: Path, data: bytes) -> None:
    """Each line of the result is from the file or from the diff."""
    before, diff = fields(data, 2)
    after = edit(folder, before, diff=string(diff))
    if (
        after is not None
        and is_plain(before)
        and is_plain(after)
        and "Begin Patch" not in string(diff)
    ):
        added = (line[1:] for line in string(diff).split("\n") if line.startswith("+"))
        known = {"", *before.decode().split("\n"), *(line.rstrip("\r") for line in added)}
        assert known.issuperset(after.decode().split("\n"))


def check_true_diff(folder: Path, data: bytes) -> None:
    """The diff of two texts turns one into the other. Without its numbers it may be refused."""
    before, after = fields(data, 2)
    if before == after or not (is_plain(before) and is_plain(after)):
        return
    old, new = ([line.decode() for line in io.BytesIO(side)] for side in (before, after))
    lines = list(difflib.unified_diff(old, new, "a/f", "b/f", n=len(data) % 4))
    diff = "".join(line + "\n\\ No newline at end of file\n" * (line[-1] != "\n") for line in lines)
    assert edit(folder, before, diff=diff) == after
    if len(data) % 4 and before.endswith(b"\n") and after.endswith(b"\n"):
        hunks = "".join("@@\n" if line.startswith("@@") else line for line in lines[2:])
        block = f"*** Begin Patch\n*** Update File: f\n{hunks}*** End Patch\n"
        assert edit(folder, before, diff=hunks) in (None, after)
        assert edit(folder, before, diff=block) in (None, after)


def check_read(folder: Path, data: bytes) -> None:
    """Pages keep to the cap, and make up the file."""
    named, content = fields(data, 2)
    (folder / "f").write_bytes(content)
    request = {"path": "f", "encoding": text(named)}
    whole = stand_in.perform(read.read_file, cap=_WHOLE, **request)
    if whole.error or not whole.output or request["encoding"].lower() == "base64":
        return
    assert request["encoding"] or not is_plain(content) or whole.output == content.decode()
    lines = list(io.BytesIO(whole.output.encode()))
    cap = max(*map(len, lines), sum(map(len, lines)) // 3)
    shown, offset = "", 1
    while offset:
        page = stand_in.perform(read.read_file, cap=cap, offset=offset, **request)
        assert not page.error and len(page.output.encode()) <= cap
        shown += page.output
        offset = stand_in.next_offset(page)
    assert shown == whole.output


def check_write(folder: Path, data: bytes) -> None:
    """Appending keeps what was there, and what is written is read back."""
    named, before, content = fields(data, 3)
    request, given = {"path": "f", "encoding": text(named)}, string(content)
    for append in True, False:
        (folder / "f").write_bytes(before)
        outcome = stand_in.perform(write.write_file, given.encode(), append=append, **request)
        after = (folder / "f").read_bytes()
        assert after == before if outcome.error else not append or after.startswith(before)
    back = stand_in.perform(read.read_file, cap=_WHOLE, **request)
    if not (outcome.error or back.error or back.notices == [""] or named.lower() == b"base64"):
        assert re.sub("[\r\n\ufeff]", "", back.output) == re.sub("[\r\n\ufeff]", "", given)


def check_glob(_folder: Path, data: bytes) -> None:
    glob, path = map(text, fields(data, 2))
    compiled = globs.Globs()
    try:
        compiled.add(glob, anchored=True)
    except ValueError:
        return
    states = [compiled.start()]
    for character in path:
        states.append(compiled.feed(states[-1], character))
    matches = bool(compiled.matching(states[-1], False))
    # A walk skips no folder that has a match.
    assert not matches or all(map(compiled.can_continue, states[:-1]))
    if "*" not in glob:
        assert compiled.matching(compiled.feed(compiled.start(), glob), False) == [0]
    if not re.search(r"[\[{\\/]|\*\*", glob) and "/" not in path:
        assert matches == fnmatch.fnmatchcase(path, glob)


def check_ignores(folder: Path, data: bytes) -> None:
    """The last line that matches decides, and an index only ever takes a name off the list."""
    rules, names, index = fields(data, 3)
    *parents, name = filter(None, ["top", *os.fsdecode(names).split("/")])

    def ignores(more_rules: bytes, index: bytes) -> bool:
        (folder / ".gitignore").write_bytes(rules + more_rules)
        (folder / ".git/index").write_bytes(index)
        scope = gitignore.Scope()
        scope.load(str(folder), (".git", ".gitignore"))
        for parent in parents[1:]:
            scope = scope.below(parent)
        return scope.ignores(name, len(data) % 2 == 1)

    (folder / ".git").mkdir()
    assert ignores(b"", index) <= ignores(b"", b"")
    assert ignores(b"\n*\n", b"") and not ignores(b"\n!*\n", index)


_CHECKS = {
    b"d": check_any_diff,
    b"e": check_edit,
    b"g": check_glob,
    b"i": check_ignores,
    b"r": check_read,
    b"t": check_true_diff,
    b"w": check_write,
}


def check(data: bytes) -> None:
    if chosen := _CHECKS.get(data[:1]):
        with stand_in.workspace() as folder:
            chosen(folder, data[1:])

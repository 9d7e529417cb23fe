"""search_files, with a stand-in for ripgrep that matches plain text.

The fields are the pattern, the glob, the path, how the program fails, and then the files. A file's
first line is its name, with one character for each part, and perhaps ">" and what it links to.
"""

from __future__ import annotations

import contextlib
import io
import os
import re
import subprocess
from pathlib import Path
from types import SimpleNamespace
from typing import IO

from guest.files import gitignore, globs, listing, search  # noqa: F401

from . import stand_in
from .stand_in import SEPARATOR, fields, text

WORDS = [
    *(SEPARATOR, b"\n", b"\r\n", b"\0", b"\xef\xbb\xbf", b"\xff\xfe", b"\xfe\xff", b"gitdir: "),
    *b"` ~ ! ** **/ {a,b} ../ /dev/fd/ @: :1: >o".split(),
    "é名²".encode(),
]
_NAMES = {"g": ".git", "i": ".gitignore", "m": "commondir", "x": "\udcff\n", "o": "../outside"}
_SECRET = b"beyond the workspace"
_CAP = 2000
_read = gitignore._read


class Program(contextlib.AbstractContextManager):
    """In `failure`, "@" is the file that it has reached. It fails at the first that holds a "~".

    "eTEXT" goes to its errors, and "oTEXT" to its output. With "k", it is killed in mid-line."""

    pattern = failure = b""

    def __init__(self, argv: list[str], stderr: IO[bytes], pass_fds: list[int], **_: object):
        assert argv[-len(pass_fds) - 2 : -len(pass_fds)] == ["-e", self.pattern.decode()]
        self.returncode, output = 0, b""
        for fd, name in zip(pass_fds, map(str.encode, argv[-len(pass_fds) :])):
            content = os.pread(fd, 1 << 20, 0)
            assert content != _SECRET
            output += b"".join(b"%s:%d:%s\n" % (name, *each) for each in matches(content))
            if self.failure and b"~" in content:
                way, words = self.failure[:1], self.failure[1:].replace(b"@", name)
                os.write(stderr.fileno(), words * (way == b"e"))
                output = output[: -1 - len(words)] if way == b"k" else output
                self.returncode, output = 2, output + words * (way == b"o")
                break
        self.stdout = io.BytesIO(output)

    def kill(self) -> None:
        self.stdout.close()

    def __exit__(self, *_: object) -> None:
        self.kill()


def matches(content: bytes) -> list[tuple[int, bytes]]:
    lines = (line.removesuffix(b"\n") for line in io.BytesIO(content))
    return [(number, line) for number, line in enumerate(lines, 1) if Program.pattern in line]


def path_of(letters: str) -> str:
    return "/".join(_NAMES.get(letter, "abcd"[(ord(letter) - 1) % 4]) for letter in letters[:3])


def make_files(folder: Path, files: list[bytes]) -> dict[str, bytes]:
    """Returns the regular ones. In them, "`" stands for many letters."""
    (folder.parent / "outside").write_bytes(_SECRET)
    made = {}
    for file in files:
        first, _, content = file.partition(b"\n")
        letters, is_link, target = first.decode("latin-1").partition(">")
        name = path_of(letters.replace("o", ""))
        path = folder / name
        if os.path.lexists(path) or os.path.realpath(path) != str(path):
            continue
        with contextlib.suppress(OSError):
            path.parent.mkdir(parents=True, exist_ok=True)
            if is_link:
                path.symlink_to(path_of(target))
            elif content != _SECRET:
                path.write_bytes(content := content.replace(b"`", b"z" * 700))
                made[name] = content
    return made


def lines_wanted(files: dict[str, bytes]) -> set[str]:
    wanted = set()
    for name, content in files.items():
        if content.startswith((b"\xff\xfe", b"\xfe\xff")):
            content = content.decode("utf-16", "replace").encode()
        elif content.startswith(b"\xef\xbb\xbf"):
            content = content[3:].decode(errors="replace").encode()
        for number, line in matches(content) if b"\0" not in content[:8000] else ():
            shown = line.rstrip(b"\r").decode(errors="replace")
            cut = " [line cut]" * (len(shown) > 300)
            wanted.add(f"{listing.shown(name)}:{number}:{shown[:300]}{cut}")
    return wanted


def check(data: bytes) -> None:
    """It shows only true matches, from inside the workspace. If it misses one, it says why."""
    pattern, glob, path, Program.failure, rest = fields(data, 5)
    Program.pattern = text(pattern).encode()
    request = {"pattern": text(pattern), "glob": text(glob), "path": text(path) or "."}
    with stand_in.workspace() as folder:

        def read_inside(file: str, *most: int, **flags: int) -> bytes:
            is_inside = os.path.normpath(file).startswith(f"{folder}/")
            return _read(file, *most, **flags) if is_inside else b""

        def compile_only(*_: object, **__: object) -> SimpleNamespace:
            return SimpleNamespace(returncode=2 * (b"(" in pattern), stderr=Program.failure)

        files = make_files(folder, rest.split(SEPARATOR)[:16])
        with (
            stand_in.replaced(subprocess, Popen=Program, run=compile_only),
            stand_in.replaced(search, _find_ripgrep=lambda: "rg", _FILES_AT_ONCE=3),
            stand_in.replaced(gitignore, _read=read_inside),
        ):
            outcome = stand_in.perform(search.search_files, cap=_CAP, all=len(data) % 2, **request)
    if outcome.error:
        return
    shown, wanted = set(outcome.output.split("\n")[:-1]), lines_wanted(files)
    assert len(outcome.output.encode()) <= _CAP and (shown or outcome.notices)
    assert shown <= wanted or Program.failure.startswith(b"o")
    is_whole = not any(re.match("Could not|The search stops", each) for each in outcome.notices)
    if (
        is_whole
        and not glob
        and not path
        and (len(data) % 2 or not re.search(r"\.git", f"{files}"))
    ):
        assert shown == wanted

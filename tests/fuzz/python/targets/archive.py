"""Parking, of a tree that the input describes."""

from __future__ import annotations

import contextlib
import io
import os
import stat
import tempfile
from collections.abc import Iterator
from pathlib import Path

from guest.archive import layout, pack, unpack

NAMES = [b"a", b"b", b"c", b"\xff\n", b"-", b"\xc3\xa9" * 127]


def build(steps: bytes) -> None:
    """Makes a tree in the current folder. Each step is a letter, a name's number and a byte."""
    top = os.open(".", os.O_RDONLY)
    entered = 0
    for at in range(0, len(steps) - 2, 3):
        step, name, value = chr(steps[at]), NAMES[steps[at + 1] % len(NAMES)], steps[at + 2]
        other = NAMES[value % len(NAMES)]
        with contextlib.suppress(OSError):
            # A link leads only to a name beside it, so following one stays inside.
            if step == "f":
                fd = os.open(name, os.O_WRONLY | os.O_CREAT | os.O_NONBLOCK, 0o644)
                with open(fd, "wb", 0):
                    os.pwrite(fd, bytes([value]) * value, (value % 4) ** 10)
            elif step == "z" and os.path.isfile(name):
                os.truncate(name, value * 999)
            elif step == "d":
                with contextlib.suppress(FileExistsError):
                    os.mkdir(name)
                if not os.path.islink(name):
                    os.chdir(name)
                    entered += 1
            elif step == "u" and entered:
                os.chdir("..")
                entered -= 1
            elif step == "s":
                os.symlink(other, name)
            elif step == "h":
                os.link(other, name, src_dir_fd=top, follow_symlinks=False)
            elif step == "p":
                os.mkfifo(name)
            elif step == "m":
                os.chmod(name, (value << 4 | value >> 4) & 0o7777)
            elif step == "x":
                os.setxattr(name, b"user." + other[:9], bytes(value))
            elif step == "t":
                os.utime(name, ns=(0, (value - 128) * 123456789123456), follow_symlinks=False)
    os.fchdir(top)
    os.close(top)


def take_down(depth: int, inodes: dict[int, int]) -> Iterator[object]:
    """Describes and removes all that is in the current folder."""
    for name in sorted(os.listdir(b".")):
        info = os.lstat(name)
        yield depth, name, info.st_mode, info.st_mtime_ns
        yield inodes.setdefault(info.st_ino, len(inodes))
        if stat.S_ISLNK(info.st_mode):
            yield os.readlink(name)
        elif not stat.S_ISFIFO(info.st_mode):
            os.chmod(name, 0o700)
            yield {key: os.getxattr(name, key) for key in os.listxattr(name)}
        if stat.S_ISREG(info.st_mode):
            yield Path(os.fsdecode(name)).read_bytes()
        if stat.S_ISDIR(info.st_mode):
            os.chdir(name)
            yield from take_down(depth + 1, inodes)
            os.chdir("..")
            os.rmdir(name)
        else:
            os.unlink(name)


def check(data: bytes) -> None:
    """Whatever tree the code has made, parking gives the same one back."""
    usual = os.getcwd()
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        try:
            build(data[:600])
            packed = io.BytesIO()
            packer = pack.Packer(packed)
            packer.pack()
            before = list(take_down(0, {}))
            packed.seek(len(layout.MAGIC))
            unpacker = unpack.Unpacker(packed.read)
            unpacker.unpack()
            os.close(unpacker._top)
            assert not packer.skipped and not packed.read()
            assert list(take_down(0, {})) == before
        finally:
            os.chdir(usual)

"""Writes the current folder as an archive."""

from __future__ import annotations

import errno
import os
import stat

from . import layout

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import BinaryIO

_NAMED_MAX = 5
_PATH_SHOWN = 200  # bytes


class Stopped(Exception):
    """The daemon wants the sandbox back."""


def _attributes(name: bytes) -> list[bytes]:
    try:
        keys = os.listxattr(name, follow_symlinks=False)
    except OSError as error:
        if error.errno != errno.ENOTSUP:
            raise
        return []
    packed = []
    for key in map(os.fsencode, keys):
        if not key.startswith(b"security."):  # those are the host's labels
            value = os.getxattr(name, key, follow_symlinks=False)
            packed.append(layout.ATTRIBUTE.pack(len(key), len(value)) + key + value)
    return packed


def _data_ranges(fd: int, size: int) -> Iterator[tuple[int, int]]:
    end = 0
    try:
        while end < size:
            start = os.lseek(fd, end, os.SEEK_DATA)
            end = os.lseek(fd, start, os.SEEK_HOLE)
            yield start, end
    except OSError as error:
        if error.errno != errno.ENXIO:  # gVisor does not say where the holes are
            yield end, size


def _unlock(name: bytes, mode: int, needed: int) -> int | None:
    """Returns the mode to put back, if it had to be changed."""
    if mode & needed == needed:
        return None
    os.chmod(name, mode | needed)
    return mode


def _relock(name: bytes, mode: int | None) -> None:
    if mode is not None:
        os.chmod(name, mode)


class Packer:
    def __init__(self, out: BinaryIO) -> None:
        self.stopped = False
        self.skipped = 0
        self.named: list[str] = []  # the first of those, with the reason
        self._out = out
        self._device = os.stat(".").st_dev
        self._linked: set[int] = set()  # inodes with several names, whose content is written
        self._entered: list[tuple[bytes, int | None]] = []  # each with the mode to put back

    def pack(self) -> None:
        self._out.write(layout.MAGIC)
        pending = [self._add_files()]
        try:
            while pending:
                if not pending[-1]:
                    pending.pop()
                    self._out.write(layout.END_OF_FOLDER)
                    if pending:
                        self._leave()
                elif self._enter(pending[-1].pop()):
                    pending.append(self._add_files())
        finally:
            while self._entered:
                self._leave()

    def _skip(self, name: bytes, error: OSError) -> None:
        self.skipped += 1
        if len(self.named) < _NAMED_MAX:
            path = b"/".join([*(folder for folder, _ in self._entered), name])
            self.named.append(f"{path[-_PATH_SHOWN:].decode(errors='replace')} ({error.strerror})")

    def _check_stopped(self) -> None:
        if self.stopped:
            raise Stopped

    def _add_files(self) -> list[bytes]:
        """Adds all but the folders in the current one, and returns those."""
        folders = []
        with os.scandir(b".") as entries:
            for entry in entries:
                self._check_stopped()
                try:
                    if entry.is_dir(follow_symlinks=False):
                        folders.append(entry.name)
                    else:
                        self._add_file(entry.name, os.lstat(entry.name))
                except OSError as error:
                    self._skip(entry.name, error)
        return folders

    def _add_entry(self, name: bytes, info: os.stat_result, attributes: list[bytes]) -> None:
        times = (*divmod(info.st_atime_ns, layout.SECOND), *divmod(info.st_mtime_ns, layout.SECOND))
        counts = (len(name), len(attributes), info.st_nlink)
        head = layout.ENTRY.pack(info.st_mode, *counts, info.st_ino, info.st_size, *times)
        self._out.write(b"".join([head, name, *attributes]))
        if info.st_nlink > 1 and not stat.S_ISDIR(info.st_mode):
            self._linked.add(info.st_ino)

    def _add_file(self, name: bytes, info: os.stat_result) -> None:
        # A socket means nothing without its server, and a mount is the profile's.
        if stat.S_ISSOCK(info.st_mode) or info.st_dev != self._device:
            return
        if info.st_ino in self._linked:
            self._add_entry(name, info, [])
        elif stat.S_ISREG(info.st_mode):
            self._add_regular(name, info)
        elif stat.S_ISLNK(info.st_mode):
            target = os.readlink(name)
            self._add_entry(name, info, [])
            self._out.write(layout.EXTENT.pack(0, len(target)) + target)
        else:
            self._add_entry(name, info, _attributes(name))

    def _add_regular(self, name: bytes, info: os.stat_result) -> None:
        mode = _unlock(name, info.st_mode, stat.S_IRUSR)
        try:
            attributes = _attributes(name)
            fd = os.open(name, os.O_RDONLY)
        finally:
            _relock(name, mode)
        self._add_entry(name, info, attributes)
        try:
            for start, end in _data_ranges(fd, info.st_size):
                for offset in range(start, end, layout.PIECE):
                    self._check_stopped()
                    data = os.pread(fd, min(layout.PIECE, end - offset), offset)
                    self._out.write(layout.EXTENT.pack(offset, len(data)) + data)
        finally:
            self._out.write(layout.END_OF_FILE)
            os.close(fd)

    def _enter(self, name: bytes) -> bool:
        self._check_stopped()
        mode = None
        try:
            info = os.lstat(name)
            if info.st_dev != self._device:
                return False
            mode = _unlock(name, info.st_mode, stat.S_IRUSR | stat.S_IXUSR)
            attributes = _attributes(name)
            os.close(os.open(name, os.O_RDONLY))  # to learn now whether it can be listed
            os.chdir(name)
        except OSError as error:
            _relock(name, mode)
            self._skip(name, error)
            return False
        self._entered.append((name, mode))
        self._add_entry(name, info, attributes)
        return True

    def _leave(self) -> None:
        os.chdir("..")
        _relock(*self._entered.pop())

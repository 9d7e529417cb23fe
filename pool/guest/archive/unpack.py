"""Makes an archive's files in the current folder."""

from __future__ import annotations

import os
import stat

from ..common import daemon_link
from . import layout

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Callable

_DAMAGED = "the archive is damaged or incomplete"


class _Entry:
    def __init__(self, read: Callable[[int], bytes], head: bytes) -> None:
        fields = layout.ENTRY.unpack(head)
        self.mode, name_length, attribute_count, self.links, self.inode, self.size = fields[:6]
        self.times = (fields[6] * layout.SECOND + fields[7], fields[8] * layout.SECOND + fields[9])
        self.name = read(name_length)
        self.attributes = []
        for _ in range(attribute_count):
            key_length, value_length = layout.ATTRIBUTE.unpack(read(layout.ATTRIBUTE.size))
            self.attributes.append((read(key_length), read(value_length)))

    def apply(self, name: bytes) -> None:
        """An access list changes the mode, which could then forbid the other attributes."""
        for key, value in sorted(self.attributes, key=lambda pair: pair[0].startswith(b"system.")):
            os.setxattr(name, key, value)
        if not stat.S_ISLNK(self.mode):
            os.chmod(name, stat.S_IMODE(self.mode))
        os.utime(name, ns=self.times, follow_symlinks=False)


class Unpacker:
    """A file with several names waits in the top folder, and is moved to the last of them.

    So no link needs a path, which could be too long or lead through a locked folder.
    """

    def __init__(self, read: Callable[[int], bytes]) -> None:
        self._source = read
        self._top = os.open(".", os.O_RDONLY)
        self._prefix = os.urandom(8).hex().encode()
        self._names_left: dict[int, int] = {}  # by inode

    def unpack(self) -> None:
        entered: list[_Entry] = []
        try:
            while (head := self._read(layout.ENTRY.size)) != layout.END_OF_FOLDER or entered:
                if head == layout.END_OF_FOLDER:
                    os.chdir("..")
                    entered[-1].apply(entered.pop().name)
                elif stat.S_ISDIR((entry := _Entry(self._read, head)).mode):
                    os.mkdir(entry.name, 0o700)
                    os.chdir(entry.name)
                    entered.append(entry)
                else:
                    self._add_name(entry)
        finally:
            for inode in self._names_left:
                os.unlink(self._waiting_name(inode), dir_fd=self._top)

    def _read(self, size: int) -> bytes:
        if size > layout.PIECE or len(data := self._source(size)) < size:
            raise daemon_link.Failure(_DAMAGED)
        return data

    def _read_extent(self) -> tuple[int, bytes]:
        offset, length = layout.EXTENT.unpack(self._read(layout.EXTENT.size))
        return offset, self._read(length)

    def _waiting_name(self, inode: int) -> bytes:
        return b".%s-%d" % (self._prefix, inode)

    def _add_name(self, entry: _Entry) -> None:
        if entry.links <= 1:
            self._make(entry)
            return
        waiting = self._waiting_name(entry.inode)
        if entry.inode not in self._names_left:
            self._make(entry)
            os.rename(entry.name, waiting, dst_dir_fd=self._top)
            self._names_left[entry.inode] = entry.links
        if self._names_left[entry.inode] > 1:
            os.link(waiting, entry.name, src_dir_fd=self._top, follow_symlinks=False)
            self._names_left[entry.inode] -= 1
        else:
            os.rename(waiting, entry.name, src_dir_fd=self._top)
            del self._names_left[entry.inode]

    def _make(self, entry: _Entry) -> None:
        if stat.S_ISREG(entry.mode):
            self._make_regular(entry)
        elif stat.S_ISLNK(entry.mode):
            os.symlink(self._read_extent()[1], entry.name)
        else:
            os.mknod(entry.name, stat.S_IFMT(entry.mode) | 0o600)
        entry.apply(entry.name)

    def _make_regular(self, entry: _Entry) -> None:
        fd = os.open(entry.name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
        try:
            while (extent := self._read_extent())[1]:
                offset, data = extent
                while data:
                    written = os.pwrite(fd, data, offset)
                    offset, data = offset + written, data[written:]
            os.ftruncate(fd, entry.size)
        finally:
            os.close(fd)

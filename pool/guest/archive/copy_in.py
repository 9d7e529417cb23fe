"""Makes the file or folder that `sandboxctl cp` sends. A file appears only once it is whole."""

from __future__ import annotations

import _signal
import os
import stat

from ..common import daemon_link, folders, frames, syscalls
from ..files.atomic_write import Draft
from ..files.safe_path import FOLDER_FLAGS
from . import copying

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from ..common.frames import Message

_WINDOW = 8  # COPY_WINDOW of proto/copy.h
_PIPE_SIZE = 1 << 20
_PATH_MAX = 4096
_ANSWER_HEAD = len(frames.frame(frames.ANSWER, 0, b"null\n"))


class _Input:
    """The client's bytes. Pieces are asked for ahead of need."""

    def __init__(self) -> None:
        self._left_in_piece = 0
        self._asked = 0
        self._can_splice = syscalls.CAN_SPLICE
        # A pipe is locked while it is spliced to a file, and init must not wait for that.
        self._relay = os.pipe()
        copying.widen_pipe(daemon_link.INCOMING, _PIPE_SIZE)
        copying.widen_pipe(self._relay[1], _PIPE_SIZE)

    def _begin_piece(self) -> None:
        if self._asked <= _WINDOW // 2:
            ask = frames.frame(frames.REQUEST, daemon_link.call, b"{}")
            syscalls.write_all(daemon_link.OUTGOING, ask * (_WINDOW - self._asked))
            self._asked = _WINDOW
        head = daemon_link.read_exactly(_ANSWER_HEAD)
        self._left_in_piece = int.from_bytes(head[:4], "little") - len(b"null\n")
        self._asked -= 1

    def _spans(self, size: int) -> Iterator[int]:
        """How many of the next `size` bytes each piece has. The caller takes them all."""
        while size:
            while not self._left_in_piece:
                self._begin_piece()
            span = min(size, self._left_in_piece)
            self._left_in_piece -= span
            size -= span
            yield span

    def _splice(self, fd: int, most: int) -> int:
        left = count = 0
        try:
            left = count = os.splice(daemon_link.INCOMING, self._relay[1], most) or os._exit(1)
            while left:
                left -= os.splice(self._relay[0], fd, left)
        except OSError:  # a write does it, or says why it cannot be done
            self._can_splice = False
            syscalls.write_all(fd, os.read(self._relay[0], left))
        return count

    def read(self, size: int) -> bytes:
        return b"".join(map(daemon_link.read_exactly, self._spans(size)))

    def read_name(self, size: int) -> bytes:
        """That of an entry, or what a link leads to."""
        if size > _PATH_MAX or b"\0" in (name := self.read(size)):
            raise daemon_link.Failure("The client sent a name that is too long, or has a NUL")
        return name

    def write_to(self, fd: int, size: int) -> None:
        for left in self._spans(size):
            while left and self._can_splice:
                left -= self._splice(fd, left)
            if left:
                syscalls.write_all(fd, daemon_link.read_exactly(left))


class _Entry:
    def __init__(self, source: _Input) -> None:
        fields = copying.ENTRY.unpack(source.read(copying.ENTRY.size))
        self.mode, name_length, self.size, seconds, nanoseconds = fields
        if nanoseconds >= copying.SECOND:
            raise daemon_link.Failure("The client sent a time that is not valid")
        self.times = (seconds * copying.SECOND + nanoseconds,) * 2
        self.name = os.fsdecode(source.read_name(name_length))

    def apply(self, fd: int) -> None:
        os.fchmod(fd, self.mode & 0o777)
        os.utime(fd, ns=self.times)


class _Receiver:
    def __init__(self, request: Message) -> None:
        self._request = request
        self.source = _Input()
        self.tally = copying.Tally()

    def make(self, entry: _Entry, folder: int, name: str, path: str) -> None:
        try:
            if stat.S_ISDIR(entry.mode):
                self._make_folder(entry, folder, name, path)
            elif stat.S_ISLNK(entry.mode):
                self._make_link(entry, folder, name)
            else:
                self._make_file(entry, folder, name)
        except OSError as error:
            raise daemon_link.Failure(f"Cannot copy to '{path}': {error.strerror}") from None

    def _check_room(self, size: int, folder: int, name: str) -> None:
        usage = os.fstatvfs(folder)
        room = max(usage.f_bavail * usage.f_frsize - self._request.get("min_free", 0), 0)
        limit = self._request.get("size_limit")
        if limit is None:
            remedy = "Raise limits.workspace, or use a workspace on disk (--keep)"
        elif limit < room:
            room, remedy = limit, "Raise limits.workspace"
        else:
            remedy = "Make room on the host's disk, which keeps min_free"
        if size > room:
            raise daemon_link.Failure(
                f"'{name}' has {size} bytes, and the workspace has room for {room}. {remedy}, or "
                "--mount its folder."
            )

    def _make_file(self, entry: _Entry, folder: int, name: str) -> None:
        self._check_room(entry.size, folder, name)
        draft = Draft(_Name(folder, name), 0o600)
        try:
            self.source.write_to(draft.fd, entry.size)
            entry.apply(draft.fd)
            draft.publish()
        except OSError:
            folders.remember_full()
            raise
        finally:
            draft.close()
        self.tally.add(entry.mode, entry.size)

    def _make_link(self, entry: _Entry, folder: int, name: str) -> None:
        target = self.source.read_name(entry.size)
        try:
            os.unlink(name, dir_fd=folder)
        except FileNotFoundError:
            pass
        os.symlink(target, os.fsencode(name), dir_fd=folder)
        os.utime(name, ns=entry.times, dir_fd=folder, follow_symlinks=False)

    def _make_folder(self, entry: _Entry, folder: int, name: str, path: str) -> None:
        """One that exists keeps its own mode."""
        try:
            os.mkdir(name, 0o700, dir_fd=folder)
            is_new = True
        except FileExistsError:
            is_new = False
        fd = os.open(name, FOLDER_FLAGS, dir_fd=folder)
        while (inner := _Entry(self.source)).mode:
            if "/" in inner.name or inner.name in (".", ".."):
                raise daemon_link.Failure("The client sent a path where a name belongs")
            self.make(inner, fd, inner.name, os.path.join(path, inner.name))
        if is_new:
            entry.apply(fd)
        os.close(fd)


class _Name(copying.PlaceWithoutLinks):
    """A place in a folder that is open already."""

    def __init__(self, folder: int, name: str) -> None:
        self.path = self.name = name
        self._fds, self._names = [folder], []


def _destination(path: str, name: str) -> copying.PlaceWithoutLinks:
    """As with cp, the copy goes inside a folder that exists, or that ends in a slash."""
    place = copying.PlaceWithoutLinks(path)
    info = place.stat()
    if path.endswith("/") or (info and stat.S_ISDIR(info.st_mode)):
        place = copying.PlaceWithoutLinks(os.path.join(path, name))
    place.make_folders()
    return place


def _stop(*_: object) -> None:
    raise daemon_link.Failure("The copy was stopped")


def run(request: Message, _body: bytes) -> int:
    _signal.signal(_signal.SIGTERM, _stop)  # so that a draft is removed
    receiver = _Receiver(request)
    entry = _Entry(receiver.source)
    copying.check_kind(request, entry.mode)
    place = _destination(request["path"], request["name"])
    try:
        receiver.make(entry, place.folder, place.name, place.path)
    finally:
        receiver.tally.record()
    return 0

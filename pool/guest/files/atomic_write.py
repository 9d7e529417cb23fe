"""Puts bytes in a file, all of them or none, and keeps the file's mode, owner and attributes."""

from __future__ import annotations

import _signal
import errno
import os

from ..common import folders, syscalls
from ..common.daemon_link import Failure

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from .safe_path import Place

PIECE = 1 << 20
_COPIED_MAX = 32 << 20
_SMALL_APPEND = 1 << 16


def _defer_stop() -> None:
    """From here on a cancelled call ends at _require_not_stopped(), where it can clear up."""
    _signal.pthread_sigmask(_signal.SIG_BLOCK, [_signal.SIGTERM])


def _require_not_stopped() -> None:
    if _signal.SIGTERM in _signal.sigpending():
        raise Failure("The call was stopped. Nothing was changed.")


def _attributes(file: int | str) -> dict[str, bytes]:
    """The extended attributes, ACLs among them."""
    try:
        return {name: os.getxattr(file, name) for name in os.listxattr(file)}
    except OSError as error:
        if error.errno != errno.ENOTSUP:
            raise
        return {}


class Draft:
    """A new file beside the target. It is unnamed until complete, so a kill leaves nothing."""

    def __init__(self, place: Place, mode: int) -> None:
        self._place = place
        self._name = f".sandboxd-{os.urandom(8).hex()}"
        self._is_named = False
        try:
            self.fd = os.open(".", os.O_WRONLY | os.O_TMPFILE, mode, dir_fd=place.folder)
        except OSError as error:
            if error.errno not in (errno.ENOTSUP, errno.EISDIR):  # as on NFS
                raise
            flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
            self.fd = os.open(self._name, flags, mode, dir_fd=place.folder)
            self._is_named = True

    def take_attributes(self, before: os.stat_result) -> bool:
        """False on failure, as when an owner or an ACL names a user whom the sandbox lacks."""
        try:
            original = os.open(
                self._place.name, os.O_PATH | os.O_NOFOLLOW, dir_fd=self._place.folder
            )
            wanted, present = _attributes(f"/proc/self/fd/{original}"), _attributes(self.fd)
            own = os.fstat(self.fd)
            if (own.st_uid, own.st_gid) != (before.st_uid, before.st_gid):
                os.fchown(self.fd, before.st_uid, before.st_gid)
            for name in present.keys() - wanted.keys():  # the folder's default ACL
                os.removexattr(self.fd, name)
            for name, value in wanted.items() - present.items():
                os.setxattr(self.fd, name, value)
        except OSError:
            return False
        os.fchmod(self.fd, before.st_mode & 0o1777)
        return True

    def publish(self) -> None:
        folder = self._place.folder
        if not self._is_named:
            os.link(f"/proc/self/fd/{self.fd}", self._name, dst_dir_fd=folder)
            self._is_named = True
        os.rename(self._name, self._place.name, src_dir_fd=folder, dst_dir_fd=folder)
        self._is_named = False

    def close(self) -> None:
        if self._is_named:
            os.unlink(self._name, dir_fd=self._place.folder)
        os.close(self.fd)


def _extend(fd: int, data: bytes) -> None:
    """Writes at the end of the file, all of the data or none."""
    length = os.lseek(fd, 0, os.SEEK_END)
    try:
        syscalls.write_all(fd, data)
        _require_not_stopped()
    except BaseException:
        folders.remember_full()
        os.ftruncate(fd, length)
        raise


def _overwrite(place: Place, data: bytes) -> None:
    """Writes into the file itself. What needs more room goes first, since that can be undone."""
    fd = place.open_file(os.O_WRONLY)
    length = os.fstat(fd).st_size
    _extend(fd, data[length:])
    os.lseek(fd, 0, os.SEEK_SET)
    syscalls.write_all(fd, data[:length])
    os.ftruncate(fd, len(data))
    os.fsync(fd)


def replace(place: Place, data: bytes) -> None:
    before = place.stat()
    if before:
        place.require_file(before.st_mode)
        if not before.st_mode & 0o222:
            raise Failure(f"'{place.path}' is read-only; chmod it first if it is meant to change")
    _defer_stop()
    place.make_folders()
    draft = Draft(place, 0o600 if before else 0o666)
    try:
        if before and not draft.take_attributes(before):
            _overwrite(place, data)
            return
        syscalls.write_all(draft.fd, data)
        os.fsync(draft.fd)
        _require_not_stopped()
        draft.publish()
    except BaseException:
        folders.remember_full()
        raise
    finally:
        draft.close()


def append(place: Place, data: bytes) -> None:
    """SIGKILL can cut a long write short, so a long append replaces the file where that is safe."""
    fd = place.open_file(os.O_WRONLY | os.O_APPEND)
    info = os.fstat(fd)
    if len(data) > _SMALL_APPEND and info.st_nlink == 1 and info.st_size <= _COPIED_MAX:
        usage = os.fstatvfs(fd)
        has_room = usage.f_bavail * usage.f_frsize > info.st_size + len(data) + PIECE
        can_copy = os.access(place.name, os.R_OK, dir_fd=place.folder)
        if has_room and can_copy and os.access(".", os.W_OK, dir_fd=place.folder):
            replace(place, b"".join([*pieces(place), data]))
            return
    _defer_stop()
    _extend(fd, data)


def pieces(place: Place, most: int = PIECE) -> Iterator[bytes]:
    fd = place.open_file(os.O_RDONLY)
    try:
        size = min(os.fstat(fd).st_size + 1, most)  # a large buffer would be mapped for each read
        while piece := os.read(fd, size):
            yield piece
    finally:
        os.close(fd)

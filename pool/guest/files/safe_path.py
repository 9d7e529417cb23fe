"""Finds what a path names, without ever leaving /workspace.

A path is walked a name at a time through open descriptors, and the kernel is never allowed to
follow a link. So whatever code does to the folders meanwhile, what was checked is what is used.
"""

from __future__ import annotations

import errno
import os
import stat

from ..common import daemon_link, folders

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ..common.frames import Message

FOLDER_FLAGS = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
PASS_FLAGS = os.O_PATH | os.O_DIRECTORY | os.O_NOFOLLOW
_LINKS_MAX = 40
_FILE_OPERATIONS = ("read", "list", "search", "write", "edit", "move", "delete")


class Place:
    """A name in an open folder. Its descriptors last until the worker ends."""

    def __init__(self, path: str, follow: bool = True) -> None:
        """Without `follow`, a link at the end of the path is itself what is named."""
        self.path = path
        self._fds = [os.open(folders.WORKSPACE, PASS_FLAGS)]
        self._names: list[str] = []  # below the workspace; those past _fds are not open folders
        self._outside = ""  # a folder above the workspace, on the way back in
        self._refuse_shell_syntax()
        self._walk(follow)
        self.is_workspace = not self._names
        self.name = self._names.pop() if self._names else "."
        del self._fds[len(self._names) + 1 :]

    def _refuse_shell_syntax(self) -> None:
        """A shell would expand the start of such a path. Here it would make a folder called ~."""
        first, slash, _ = self.path.partition("/")
        name = first[1:].strip("{}")
        is_home = first.startswith("~") and bool(slash or name.replace("-", "_").isidentifier())
        is_variable = first.startswith("$") and name.isidentifier() and name.isupper()
        if first in ("~", "$HOME", "${HOME}") or (
            (is_home or is_variable) and not os.path.lexists(f"{folders.WORKSPACE}/{first}")
        ):
            raise daemon_link.Failure(
                f"The file tools work only in {folders.WORKSPACE}, and do not expand '{first}'. "
                f"Give a path there, or './{self.path}' if that really is its name."
            )

    def _walk(self, follow: bool) -> None:
        pending = self._parts(self.path)
        links = 0
        while pending:
            name = pending.pop()
            if self._outside or name == "..":
                self._step_outside(name)
                continue
            target = self._read_link(name) if follow or pending else None
            if target is None:
                self._enter(name, is_last=not pending)
            elif (links := links + 1) > _LINKS_MAX:
                raise OSError(errno.ELOOP, os.strerror(errno.ELOOP))
            else:
                pending += self._parts(target)
        if self._outside:
            self._refuse()

    def _parts(self, path: str) -> list[str]:
        """The path's components, last first."""
        if path.startswith("/"):
            self._outside = "/"
            del self._names[:], self._fds[1:]
        return [name for name in reversed(path.split("/")) if name not in ("", ".")]

    def _step_outside(self, name: str) -> None:
        if self._names:  # so the name is ".."
            del self._names[-1:], self._fds[len(self._names) + 1 :]
            return
        path = os.path.normpath(os.path.join(self._outside or folders.WORKSPACE, name))
        if path in (folders.WORKSPACE, folders.WORKSPACE_LINK):
            self._outside = ""
        elif path == "/" or folders.WORKSPACE.startswith(path + "/"):
            self._outside = path
        else:
            self._refuse()

    def _refuse(self) -> None:
        raise daemon_link.Failure(
            f"'{self.path}' leads outside {folders.WORKSPACE}, and the file tools work only there"
        )

    def _folder_exists(self) -> bool:
        return len(self._fds) > len(self._names)

    def _read_link(self, name: str) -> str | None:
        try:
            return os.readlink(name, dir_fd=self._fds[-1]) if self._folder_exists() else None
        except OSError as error:
            if error.errno in (errno.EINVAL, errno.ENOENT):
                return None
            raise

    def _enter(self, name: str, is_last: bool) -> None:
        try:
            if self._folder_exists() and not is_last:
                self._fds.append(os.open(name, PASS_FLAGS, dir_fd=self._fds[-1]))
        except FileNotFoundError:
            pass
        self._names.append(name)

    @property
    def folder(self) -> int:
        if not self._folder_exists():
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT))
        return self._fds[-1]

    def is_inside(self, other: Place) -> bool:
        return self._names[: len(other._names) + 1] == [*other._names, other.name]

    def make_folders(self) -> None:
        for name in self._names[len(self._fds) - 1 :]:
            try:
                os.mkdir(name, dir_fd=self._fds[-1])
            except FileExistsError:
                pass
            self._fds.append(os.open(name, PASS_FLAGS, dir_fd=self._fds[-1]))

    def stat(self) -> os.stat_result | None:
        try:
            return os.stat(self.name, dir_fd=self.folder, follow_symlinks=False)
        except FileNotFoundError:
            return None

    def require_file(self, mode: int) -> None:
        if stat.S_ISDIR(mode):
            raise daemon_link.Failure(f"'{self.path}' is a folder, not a file; list_files shows it")
        if not stat.S_ISREG(mode):
            kind = "FIFO" if stat.S_ISFIFO(mode) else "socket" if stat.S_ISSOCK(mode) else "device"
            raise daemon_link.Failure(f"'{self.path}' is a {kind}, not a regular file")

    def open_file(self, flags: int) -> int:
        """Opens a regular file. It never blocks, even on a FIFO."""
        if known := self.stat():
            self.require_file(known.st_mode)
        fd = os.open(self.name, flags | os.O_NOFOLLOW | os.O_NONBLOCK, 0o666, dir_fd=self.folder)
        self.require_file(os.fstat(fd).st_mode)
        return fd


def _names_in(path: str) -> list[str]:
    """Empty if there is no such folder. The operation itself then says what is wrong."""
    try:
        place = Place(path)
        return os.listdir(os.open(place.name, FOLDER_FLAGS, dir_fd=place.folder))
    except (OSError, daemon_link.Failure):
        return []


def correct_spelling(request: Message) -> None:
    """A file tool's path that does not exist may stand for one that looks the same."""
    for key in ("path", "to") if request["op"] in _FILE_OPERATIONS else ():
        path = request.get(key, "")
        if path.isascii() and not any(sign in path for sign in " '\""):
            continue
        if not os.path.lexists(os.path.join(folders.WORKSPACE, path)):
            from . import lookalikes

            lookalikes.correct(request, key, _names_in)

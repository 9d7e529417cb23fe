"""Init's side of one template. Init never waits long for it, since code can stop or kill it."""

from __future__ import annotations

import _struct
import os
import sys

from ..common import frames, syscalls

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable

    from ..common.frames import Message
    from .loop import Loop

_FORK_WAIT = 500  # milliseconds
_ENDS_MAX = 5  # the descriptors that a worker gets


def _import_unseen(name: str) -> Any:
    """Leaves the module out of sys.modules, where scripts would find it."""
    if name in sys.modules:
        return sys.modules[name]
    __import__(name)
    return sys.modules.pop(name)


_socket = _import_unseen("_socket")


class TemplateProcess:
    def __init__(
        self,
        loop: Loop,
        settings: Message,
        packages: frozenset[str],
        answered: Callable[[TemplateProcess, Message], None],
    ) -> None:
        """It serves scripts that name all of `packages`. An empty answer means that it has died."""
        self.packages = packages
        self.libraries = set(packages)  # with those that they import
        self.names: dict[str, None] = {}  # the modules that it was asked to load
        self.loading = False
        self.size = 0  # bytes
        self._loop = loop
        self._link, theirs = _socket.socketpair(_socket.AF_UNIX, _socket.SOCK_SEQPACKET)
        try:
            self.pid = os.fork()
            if self.pid == 0:
                self._become_template(settings, theirs)
        finally:
            theirs.close()
        self._link.setblocking(False)
        loop.note(self._link.fileno())
        loop.watch(self._link.fileno(), lambda _: answered(self, self._receive()))

    def _become_template(self, settings: Message, link: Any) -> None:
        try:
            from ..worker import template

            highest_fd = max(self._loop.highest_fd, self._link.detach())
            template.serve(settings, link, highest_fd, _socket.CMSG_SPACE(4 * _ENDS_MAX))
        finally:
            os._exit(1)

    def _receive(self) -> Message:
        try:
            return frames.head(self._link.recv(frames.READ_SIZE) or b"{}")
        except OSError:
            return {}

    def load(self, names: list[str]) -> None:
        self.names.update(dict.fromkeys(names))
        self.loading = True
        self._link.send(frames.encode({"load": names}))

    def fork(self, ends: tuple[int, ...], variables: dict[str, str]) -> int:
        """Returns the pid of a new worker, which is init's child. Raises OSError."""
        request = frames.encode({"variables": variables, "packages": list(self.packages)})
        rights = _socket.SOL_SOCKET, _socket.SCM_RIGHTS, _struct.pack(f"{len(ends)}i", *ends)
        self._link.sendmsg([request], [rights])
        syscalls.wait_ready(self._link.fileno(), _FORK_WAIT)
        if not (pid := self._receive().get("pid")):
            raise ChildProcessError("the template forked no worker")
        return int(pid)

    def close(self) -> None:
        self._loop.unwatch(self._link.fileno())
        self._link.close()

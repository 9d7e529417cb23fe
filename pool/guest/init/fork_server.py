"""Init's side of a process that forks workers for it: a template, or the server of a burst.

Init never waits long for one, since code can stop or kill it.
"""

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


c_socket = _import_unseen("_socket")


class ForkServer:
    def __init__(
        self, loop: Loop, settings: Message, serve: Callable[[Message, Any, int, int], None]
    ) -> None:
        """The new process runs `serve`, which is one of those in the worker package."""
        self.link, theirs = c_socket.socketpair(c_socket.AF_UNIX, c_socket.SOCK_SEQPACKET)
        try:
            self.pid = os.fork()
            if self.pid == 0:
                try:
                    highest_fd = max(loop.highest_fd, self.link.detach())
                    serve(settings, theirs, highest_fd, c_socket.CMSG_SPACE(4 * _ENDS_MAX))
                finally:
                    os._exit(1)
        finally:
            theirs.close()
        self.link.setblocking(False)
        loop.note(self.link.fileno())

    def receive(self) -> Message:
        """Empty if there is no answer."""
        try:
            return frames.head(self.link.recv(frames.READ_SIZE) or b"{}")
        except OSError:
            return {}

    def fork(self, ends: tuple[int, ...], request: Message) -> int:
        """Returns the pid of a new worker, which is init's child. Raises OSError."""
        rights = c_socket.SOL_SOCKET, c_socket.SCM_RIGHTS, _struct.pack(f"{len(ends)}i", *ends)
        self.link.sendmsg([frames.encode(request)], [rights])
        syscalls.wait_ready(self.link.fileno(), _FORK_WAIT)
        if (pid := int(self.receive().get("pid", 0))) <= 0:
            raise ChildProcessError("the server forked no worker")
        return pid

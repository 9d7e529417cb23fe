"""The fork server of init/bursts.py. It holds nothing that init does not, and runs no script.

Its workers must be init's children. A template forks twice for that, which costs more than this
server saves, so it calls clone() with CLONE_PARENT and does the rest of glibc's fork() itself.
"""

from __future__ import annotations

import _signal
import os
import sys

from ..common import daemon_link, folders, frames, prefault, syscalls
from . import main, streams

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, NoReturn

    from ..common.frames import Message

_CLONE_PARENT = 0x8000
_CLONE_CHILD_CLEARTID = 0x200000
_CLONE_CHILD_SETTID = 0x1000000
_FLAGS = _CLONE_PARENT | _CLONE_CHILD_CLEARTID | _CLONE_CHILD_SETTID | _signal.SIGCHLD
# clone, get_robust_list and set_robust_list
_NUMBERS = {"x86_64": (56, 274, 273), "aarch64": (220, 100, 99)}
_CALL_WAIT = 10  # milliseconds, in which a worker expects its call
_DRY_RUNS = 12  # Python specialises a function after a few calls
_HOOKS = ("PyOS_BeforeFork", "PyOS_AfterFork_Parent", "PyOS_AfterFork_Child")


def is_possible(settings: Message) -> bool:
    """The handlers of pthread_atfork() do not run, and a preloaded library may need its own."""
    if settings["preloaded"] or os.uname().machine not in _NUMBERS or sys.maxsize < 1 << 32:
        return False
    return all(map(syscalls.holding_gil, _HOOKS)) and syscalls.thread_id_address() != 0


class _SiblingFork:
    def __init__(self) -> None:
        clone, get_robust_list, set_robust_list = _NUMBERS[os.uname().machine]
        self._before, self._in_parent, self._in_child = map(syscalls.holding_gil, _HOOKS)
        self._syscall = syscalls.holding_gil("syscall")
        # The two architectures take the address in different places, and ignore the other.
        address = syscalls.thread_id_address()
        self._clone = syscalls.words(clone, _FLAGS, 0, 0, address, address)
        robust_list = syscalls.words(0, 0)
        self._syscall(*syscalls.words(get_robust_list, 0), *map(syscalls.by_reference, robust_list))
        self._set_robust_list = (*syscalls.words(set_robust_list), *robust_list)

    def __call__(self) -> int:
        """As os.fork(), but it returns -1 for a failure."""
        self._before()
        if pid := self._syscall(*self._clone):
            self._in_parent()
        else:
            self._syscall(*self._set_robust_list)
            self._in_child()
        return int(pid)


def _make_dry_runs() -> None:
    """Fills Python's caches and binds libc's symbols. Each worker would copy pages to do that."""
    folder = folders.of_worker(os.getpid())
    try:
        os.mkdir(folder)
        for _ in range(_DRY_RUNS):
            streams.keep_order()
            syscalls.wait_ready(daemon_link.INCOMING, 0)
            main.warm_up(folder)
            main.warm_up(folder, b"print(end='')")  # which needs no syntax tree
    except OSError:  # code has filled or locked the folder above
        pass
    folders.remove(folder)


def serve(settings: Message, socket: Any, highest_fd: int, ancillary_size: int) -> NoReturn:
    """Runs in the child of init's fork."""
    fd = socket.detach()
    main.keep_only((2, 2, fd, fd), max(highest_fd, fd))
    main.detach(settings)
    settings["call_wait"] = _CALL_WAIT
    link = type(socket)(socket.family, socket.type, 0, daemon_link.INCOMING)
    fork = _SiblingFork()
    _make_dry_runs()
    prefault.freeze_heap()
    while True:
        request, ancillary, _, _ = link.recvmsg(frames.READ_SIZE, ancillary_size)
        ends = tuple(memoryview(ancillary[0][2]).cast("i"))
        if (pid := fork()) == 0:
            if variables := frames.head(request)["variables"]:
                os.environ.update(variables)
            main.serve(settings, ends, max(ends))
        link.send(b'{"pid":%d}' % pid)
        for fd in ends:
            os.close(fd)

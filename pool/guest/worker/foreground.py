"""A command on a partial terminal: see init/partial_terminal.py.

The worker leads the terminal's session, and passes the signals of keys on to the foreground job.
"""

from __future__ import annotations

import _signal
import _struct
import fcntl
import os

from ..common import procs, syscalls

_TIOCSCTTY = 0x540E
_OF_KEYS = (_signal.SIGINT, _signal.SIGQUIT, _signal.SIGTSTP, _signal.SIGWINCH)
_WRITE = {"x86_64": (0xC000003E, 1), "aarch64": (0xC00000B7, 64)}  # AUDIT_ARCH_*, and its number


def _skip_empty_writes() -> None:
    """On such a terminal they never return, and Python makes them for every traceback."""
    if not (machine := _WRITE.get(os.uname().machine)):
        return
    load, if_equal, if_above, answer = 0x20, 0x15, 0x25, 0x06
    architecture_at, number_at, fd_at, count_at = 4, 0, 16, 32
    wanted = (
        (architecture_at, machine[0]),
        (number_at, machine[1]),
        (count_at, 0),
        (count_at + 4, 0),
    )
    return_zero, allow = 0x00050000, 0x7FFF0000
    steps = [(load, 0, 0, fd_at), (if_above, 1, 0, 2), (answer, 0, 0, return_zero)]
    for place, value in reversed(wanted):
        steps[:0] = (load, 0, 0, place), (if_equal, 0, len(steps), value)
    steps.append((answer, 0, 0, allow))
    syscalls.add_filter(b"".join(_struct.pack("=HBBI", *step) for step in steps))


def fork() -> int:
    """As os.fork(). The child is the foreground job of the terminal on standard input."""
    fcntl.ioctl(0, _TIOCSCTTY, 0)
    _skip_empty_writes()
    mask = _signal.pthread_sigmask(_signal.SIG_BLOCK, (*_OF_KEYS, _signal.SIGTTOU))
    child = os.fork()

    def pass_on(number: int, _: object) -> None:
        group = os.tcgetpgrp(0)
        if group not in (child, os.getpid()):
            procs.signal([-group], number)
        elif number != _signal.SIGTSTP:  # no shell would let it go on
            procs.signal([-child if group == child else child], number)

    for number in _OF_KEYS:
        _signal.signal(number, pass_on if child else _signal.SIG_DFL)
    if not child:
        os.setpgid(0, 0)
        os.tcsetpgrp(0, os.getpid())
    _signal.pthread_sigmask(_signal.SIG_SETMASK, mask)
    return child

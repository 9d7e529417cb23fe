"""Moves the bytes of `sandboxctl cp` from the daemon to a worker with splice(2).

Reading them into init and writing them again would take most of a copy's time. output.py does
the same in the other direction.
"""

from __future__ import annotations

import os

from ..common import frames, syscalls

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .call import Call
    from .loop import Loop

_HEADER = frames.HEADER
_FRAMES_MAX = 8  # in one turn of init's loop


def fill(loop: Loop, calls: dict[int, Call]) -> None:
    """Stands in for Loop.fill()."""
    for _ in range(_FRAMES_MAX):
        if not _pass_on(loop, calls) or not syscalls.unread(loop.incoming):
            return


def _pass_on(loop: Loop, calls: dict[int, Call]) -> bool:
    """Reads no further than a header, or the end of a frame. True if that went to a worker."""
    pending = loop.pending
    end = _HEADER.size + (_HEADER.unpack_from(pending)[0] if len(pending) >= _HEADER.size else 0)
    loop.fill(end - len(pending))
    if len(pending) != _HEADER.size:
        return False
    length, kind, number = _HEADER.unpack(pending)
    if kind != frames.ANSWER or number not in calls or not calls[number].worker.is_bulk:
        return False
    worker = calls[number].worker
    worker.send_bytes(bytes(pending))
    pending.clear()
    while length:
        syscalls.wait_ready(loop.incoming, -1)  # the daemon is sending the rest of the frame
        if not (count := worker.splice_from(loop.incoming, length)):
            break
        length -= count
    while length:  # its pipe is full, and init never waits for a worker
        data = os.read(loop.incoming, min(length, frames.READ_SIZE)) or os._exit(0)
        worker.send_bytes(data)
        length -= len(data)
    return True

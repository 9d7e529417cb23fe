"""Moves the bytes of `sandboxctl cp` from the daemon to a worker with splice(2).

Reading them into init and writing them again would take most of a copy's time. output.py does
the same in the other direction.
"""

from __future__ import annotations

import os

from ..common import frames

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .call import Call
    from .loop import Loop

_HEADER = frames.HEADER


def fill(loop: Loop, calls: dict[int, Call]) -> None:
    """Stands in for Loop.fill(). It reads no further than a header, or the end of a frame."""
    pending = loop.pending
    end = _HEADER.size + (_HEADER.unpack_from(pending)[0] if len(pending) >= _HEADER.size else 0)
    loop.fill(end - len(pending))
    if len(pending) != _HEADER.size:
        return
    length, kind, number = _HEADER.unpack(pending)
    if kind != frames.ANSWER or number not in calls or not calls[number].worker.is_bulk:
        return
    worker = calls[number].worker
    worker.send_bytes(bytes(pending))
    pending.clear()
    while length and (count := worker.splice_from(loop.incoming, length)):
        length -= count
    while length:  # its pipe is full, and init never waits for a worker
        data = os.read(loop.incoming, min(length, frames.READ_SIZE)) or os._exit(0)
        worker.send_bytes(data)
        length -= len(data)

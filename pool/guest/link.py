"""A worker's line to the daemon, by way of init."""

from __future__ import annotations

import io
import os

from . import kernel, wire

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .wire import Message

# High enough to leave the low numbers to the code, and low enough for the initial table.
INCOMING = 62
OUTGOING = 63

pending = bytearray()
call = 0  # the one being served
owner = 0  # the worker's pid; a process that the code forks must keep off the line


class Failure(Exception):
    """Ends an operation with a message for the agent, and no traceback."""

    def __init__(self, message: str, status: int = 0) -> None:
        super().__init__(message)
        self.status = status


def fill() -> None:
    """Waits for more input. With init gone there is nothing left to do."""
    pending.extend(os.read(INCOMING, wire.READ_SIZE) or os._exit(1))


def receive(wanted: int) -> tuple[int, bytes]:
    """The call and payload of the next frame of one kind."""
    while True:
        frame = wire.take(pending)
        if frame is None:
            fill()
        elif frame[0] == wanted:
            return frame[1:]


def receive_call() -> tuple[Message, bytes]:
    """Waits for a call, and returns its request and body."""
    global call
    call, payload = receive(wire.START)
    request = wire.head(payload)
    if "body_length" not in request:
        return request, wire.body(payload)
    body = io.BytesIO()
    while body.tell() < request["body_length"]:
        body.write(wire.body(receive(wire.BODY)[1]))
    return request, body.getvalue()


def send(kind: int, message: Message) -> None:
    if os.getpid() == owner:
        kernel.write_all(OUTGOING, wire.frame(kind, call, wire.encode(message)))


def report(**fields: object) -> None:
    """Adds to the call's result; daemon/call/result.c lists what it takes."""
    try:
        send(wire.REPORT, fields)
    except OSError:  # the code closed the line
        pass


def request(message: Message) -> bytes:
    """Asks the daemon something, and returns the payload of its answer."""
    send(wire.REQUEST, message)
    return receive(wire.ANSWER)[1]

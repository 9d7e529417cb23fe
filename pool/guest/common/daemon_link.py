"""A worker's connection to the daemon. Init relays the frames."""

from __future__ import annotations

import io
import os

from . import frames, syscalls

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .frames import Message

# High enough to leave the low numbers to the code, and low enough for the initial fd table.
INCOMING = 62
OUTGOING = 63
SHELL_STATE = 64  # these two are a lasting shell's: see init/shell.py
SHELL_SCRIPT = 65

pending = bytearray()
call = 0  # the number of the call being served
owner = 0  # the worker's pid; a process that the code forks must not send frames


class Failure(Exception):
    """Ends an operation with a message for the agent, and no traceback."""

    def __init__(self, message: str, status: int = 0) -> None:
        super().__init__(message)
        self.status = status


def fill() -> None:
    """Waits for more input. Exits if init has closed the pipe."""
    pending.extend(os.read(INCOMING, frames.READ_SIZE) or os._exit(1))


def read_exactly(length: int) -> bytes:
    """Waits for that many bytes, and reads no further. `pending` is not used."""
    data = b""
    while len(data) < length:
        data += os.read(INCOMING, length - len(data)) or os._exit(1)
    return data


def receive(wanted: int) -> tuple[int, bytes]:
    """The call and payload of the next frame of one kind."""
    while True:
        frame = frames.take(pending)
        if frame is None:
            fill()
        elif frame[0] == wanted:
            return frame[1:]


def receive_call() -> tuple[Message, bytes]:
    """Waits for a call, and returns its request and body."""
    global call
    call, payload = receive(frames.START)
    request = frames.head(payload)
    if "body_length" not in request:
        return request, frames.body(payload)
    body = io.BytesIO()
    while body.tell() < request["body_length"]:
        body.write(frames.body(receive(frames.BODY)[1]))
    return request, body.getvalue()


def send(kind: int, message: Message) -> None:
    if os.getpid() == owner:
        syscalls.write_all(OUTGOING, frames.frame(kind, call, frames.encode(message)))


def report(**fields: object) -> None:
    """Adds to the call's result; daemon/call/result.c lists what it takes."""
    try:
        send(frames.REPORT, fields)
    except OSError:  # the code closed the pipe to init
        pass


def request(message: Message) -> bytes:
    """Asks the daemon something, and returns the payload of its answer."""
    send(frames.REQUEST, message)
    return receive(frames.ANSWER)[1]

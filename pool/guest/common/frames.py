"""Frames, as in proto/frame.h. They run between the daemon and init, and init and its workers."""

from __future__ import annotations

import _json
import _struct

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    Message = dict[str, Any]

SETUP, START, STOP, ANSWER, BODY, INBOUND, STDIN, WARM, CONTROL, ZYGOTE = range(1, 11)
READY, STDOUT, STDERR, USAGE, REQUEST, REPORT, DONE, OUTBOUND, WANT_STDIN = range(16, 25)
EVENT, LEFT = range(25, 27)
DECLINE = 32  # from a worker to init only: its template must not serve this call
STATUS = 33  # likewise: the command has exited, and the worker or its children go on

PAYLOAD_MAX = 20 << 20
READ_SIZE = 1 << 16

HEADER = _struct.Struct("<IBI")


class _Syntax:
    """What the C scanner expects of a json.JSONDecoder."""

    strict = True
    object_hook = object_pairs_hook = array_hook = None
    parse_float = parse_constant = float
    parse_int = int


def _refuse(value: object) -> object:
    raise TypeError(f"Object of type {type(value).__name__} is not JSON serializable")


_c_json: Any = _json
_scan = _c_json.make_scanner(_Syntax)
_encode = _c_json.make_encoder(
    None, _refuse, _json.encode_basestring, None, ":", ",", False, False, False
)


def frame(kind: int, call: int, payload: bytes) -> bytes:
    header: bytes = HEADER.pack(len(payload), kind, call)
    return header + payload


def encode(message: Message) -> bytes:
    return "".join(_encode(message, 0)).encode("utf-8", "replace")


def head(payload: bytes) -> Message:
    """The message at the front of a payload."""
    end = payload.find(b"\n")
    message: Message = _scan((payload if end < 0 else payload[:end]).decode(), 0)[0]
    return message


def body(payload: bytes) -> bytes:
    """The raw bytes that follow the message."""
    return payload.partition(b"\n")[2]


def take(pending: bytearray) -> tuple[int, int, bytes] | None:
    """Removes a whole frame from the front of `pending`: its kind, call and payload."""
    if len(pending) < HEADER.size:
        return None
    length, kind, call = HEADER.unpack_from(pending)
    if length > PAYLOAD_MAX:
        raise ValueError("oversized frame")
    end = HEADER.size + length
    if len(pending) < end:
        return None
    payload = bytes(memoryview(pending)[HEADER.size : end])
    del pending[:end]
    return kind, call, payload


def warm_up(message: Message) -> Message:
    """Encodes and decodes a message, to take those page faults ahead of a call."""
    taken = take(bytearray(frame(START, 0, encode(message) + b"\n")))
    assert taken is not None
    body(taken[2])
    return head(taken[2])

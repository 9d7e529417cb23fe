"""Requests to the daemon, many at once, from any thread or event loop of the code.

It has no thread of its own: a thread that waits reads the pipe, and delivers every answer.
daemon/codemode/task.h is the other end.
"""

from __future__ import annotations

import _thread
import os
import select
import sys

from ..common import daemon_link, frames, syscalls

TYPE_CHECKING = False
if TYPE_CHECKING:
    from asyncio import AbstractEventLoop, Future
    from typing import Any, Callable

    from ..common.frames import Message


class MCPError(RuntimeError):
    __module__ = "mcp.runtime"


class _Request:
    def __init__(self, number: int, frame: bytes, wake: Callable[[], object] | None) -> None:
        self.number = number
        self.frame = frame
        self.wake = wake  # None once nobody waits
        self.error: str | None = None
        self.body: bytes | None = None

    def settle(self, error: str | None, body: bytes) -> None:
        self.error, self.body = error, body
        if self.wake:
            self.wake()

    def value(self) -> Any:
        if self.error is not None:
            raise MCPError(self.error)
        return frames.head(self.body or b"null")


_lock = _thread.RLock()  # type: ignore[attr-defined,unused-ignore]
_window = 0  # how many the daemon takes at once; 0 between calls
_count = 0
_sent: dict[int, _Request] = {}
_queued: dict[int, _Request] = {}
_readers: dict[AbstractEventLoop, int] = {}  # how many requests each loop waits for


def begin(window: int) -> None:
    global _window
    _window = window


def end() -> None:
    """A context's call is over. What it left running must not read the next call's frames."""
    global _window
    with _lock:
        _window = 0
        for requests in _sent, _queued:
            while requests:
                requests.popitem()[1].settle("The run that made this call has ended", b"")


def _send_queued() -> None:
    while _queued and len(_sent) < _window:
        request = _queued.pop(next(iter(_queued)))
        _sent[request.number] = request
        frame, request.frame = request.frame, b""
        syscalls.write_all(daemon_link.OUTGOING, frame)


def _submit(message: Message, wake: Callable[[], object]) -> _Request:
    global _count
    if os.getpid() != daemon_link.owner:
        raise MCPError("A child process cannot reach MCP servers; use threads or asyncio")
    with _lock:
        if not _window:
            raise MCPError("The run that made this call has ended")
        _count += 1
        payload = frames.encode({**message, "id": _count})
        if len(payload) > frames.PAYLOAD_MAX:
            raise MCPError("The arguments are too large; send less at a time")
        frame = frames.frame(frames.REQUEST, daemon_link.call, payload)
        request = _queued[_count] = _Request(_count, frame, wake)
        _send_queued()
        return request


def _withdraw(request: _Request) -> None:
    """A request that was sent keeps its place in the window until the daemon has answered."""
    with _lock:
        request.wake = None
        _queued.pop(request.number, None)
        if request.number in _sent:
            daemon_link.send(frames.REQUEST, {"op": "cancel", "id": request.number})


def _poll(timeout: int | None, *fds: int) -> bool:
    poll = select.poll()
    for fd in fds:
        poll.register(fd, select.POLLIN)
    return bool(poll.poll(timeout))


def _pump() -> None:
    """Reads the answers that have arrived, without blocking."""
    with _lock:
        if not _window or not _poll(0, daemon_link.INCOMING):
            return
        daemon_link.fill()
        while frame := frames.take(daemon_link.pending):
            head = frames.head(frame[2])
            if request := _sent.pop(head.get("id", 0), None):
                request.settle(head.get("error"), frames.body(frame[2]))
        _send_queued()


def ask_sync(**message: object) -> Any:
    woken, wake = os.pipe()  # for when another thread has read our answer
    request = None
    try:
        request = _submit(message, lambda: os.write(wake, b"."))
        while request.body is None:
            _poll(None, daemon_link.INCOMING, woken)
            _pump()
    finally:
        if request:
            _withdraw(request)
        os.close(woken)
        os.close(wake)
    return request.value()


def _waker(future: Future[None]) -> Callable[[], None]:
    loop = future.get_loop()

    def finish() -> None:
        if not future.done():
            future.set_result(None)

    def wake() -> None:
        if _running_loop() is loop:
            finish()
        elif not loop.is_closed():
            loop.call_soon_threadsafe(finish)

    return wake


def _running_loop() -> AbstractEventLoop | None:
    events: Any = sys.modules.get("asyncio.events")
    return events._get_running_loop() if events else None


def _count_reader(loop: AbstractEventLoop, change: int) -> None:
    before = _readers.pop(loop, 0)
    if before + change:
        _readers[loop] = before + change
    if not before:
        loop.add_reader(daemon_link.INCOMING, _pump)
    elif not before + change:
        loop.remove_reader(daemon_link.INCOMING)


async def ask(**message: object) -> Any:
    loop = _running_loop()
    if loop is None:  # then nothing else could run meanwhile
        return ask_sync(**message)
    future: Future[None] = loop.create_future()
    request = _submit(message, _waker(future))
    _count_reader(loop, +1)
    try:
        await future
    finally:
        _count_reader(loop, -1)
        _withdraw(request)
    return request.value()

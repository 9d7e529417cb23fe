"""Init's side of a lasting shell. worker/shell.py has the script that it runs.

A shell is a worker that has become bash, and is stopped between its calls as any context is. After
each command it saves its state in a file, and init keeps a copy. So the process can be ended at any
time: the next one of that name starts from the copy.
"""

from __future__ import annotations

import os
import sys

from ..common import folders, frames, shell_state, syscalls
from ..common.shell_state import quote

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ..common.frames import Message

_GO = b"\n"  # the script is ready

# What a shell becomes once its command has left processes running. They are its descendants, and
# bash would wait only for those that it started itself. It hides from `pkill python`, as a worker
# does (syscalls.rename_process).
_REAPER = """
import ctypes, os
try:
    os.write(os.open("/proc/self/comm", os.O_WRONLY), b"sandboxd")
    start, end = map(int, open("/proc/self/stat").read().rpartition(")")[2].split()[45:47])
    ctypes.memmove(start, b"sandboxd".ljust(end - start, bytes(1)), end - start)
except (OSError, ValueError):
    pass
code = 0
try:
    while True:
        code = os.waitstatus_to_exitcode(os.wait()[1])
except ChildProcessError:
    os._exit(code if code >= 0 else 128 - code)
"""


def command_text(request: Message) -> str:
    """The line that the shell evaluates. `cwd` and `env` stay, as after cd and export."""
    text: str = request.get("command") or " ".join(map(quote, request["argv"]))
    steps = [f"export {quote(f'{name}={value}')}" for name, value in request.get("env", {}).items()]
    if "cwd" in request:
        steps.append(f"cd -- {quote(os.path.join(folders.WORKSPACE, request['cwd']))}")
    return " && ".join([*steps, f"eval {quote(text)}"]) if steps else text


def script_for(command: str, has_input: bool) -> bytes:
    """Some programs, such as rg, would take an empty file for their input."""
    stdin = "/dev/fd/0" if has_input else os.devnull
    return f"__sandboxd_command={quote(command)} __sandboxd_input={stdin}".encode()


def _replace(fd: int, data: bytes) -> None:
    os.ftruncate(fd, 0)
    os.pwrite(fd, data, 0)


class SavedState:
    text = b""


class Shell:
    """Passes calls to one shell process, through files that it shares with init."""

    def __init__(self, saved: SavedState) -> None:
        self._saved: SavedState | None = saved
        self.state = syscalls.memory_file(saved.text)
        self.input = syscalls.memory_file(b"")
        self.script = syscalls.memory_file(b"")
        self._start: Message | None = None
        self._has_started = False
        self._length = self._received = 0  # of the call's input

    def take(self, kind: int, call: int, payload: bytes) -> bytes:
        """Takes a START frame, or a BODY frame that follows it. Returns what to send the worker."""
        data = frames.body(payload)
        if kind == frames.START:
            request = frames.head(payload)
            self._length, self._received = request.pop("body_length", len(data)), 0
            self._start = None if self._has_started else request
            _replace(self.script, script_for(command_text(request), self._length > 0))
            os.ftruncate(self.input, 0)
        self._received += os.pwrite(self.input, data, self._received)
        if self._received < self._length:
            return b""
        self._has_started = True
        if self._start:
            return frames.frame(frames.START, call, frames.encode(self._start))
        return _GO

    def keep_state(self) -> None:
        if not self._saved:
            return
        text = os.pread(self.state, min(os.fstat(self.state).st_size, shell_state.SIZE_MAX), 0)
        if shell_state.is_whole(text):
            self._saved.text = text
        else:
            outdated = shell_state.OUTDATED.encode()
            self._saved.text = self._saved.text.removesuffix(outdated) + outdated

    def become_reaper(self) -> bytes:
        """Returns what to send the worker."""
        self._saved = None
        command = f"command exec {quote(sys.executable)} -I -S -c {quote(_REAPER)}"
        _replace(self.script, script_for(command, False))
        return _GO

    def close(self) -> None:
        os.close(self.state)
        os.close(self.input)
        os.close(self.script)

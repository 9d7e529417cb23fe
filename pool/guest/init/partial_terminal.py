"""Makes up for what the terminal of gVisor lacks.

Lines are put together here, and the keys for signals are acted on here, since it does neither in
full. Only the terminal's own session may ask for the foreground job, so the worker passes those
signals on: see worker/foreground.py.

An old one also refuses the request with which most programs turn echo off, and nothing shows that
one has tried. There, any line may be a password, and none is echoed.
"""

from __future__ import annotations

import os
import time

from ..common import syscalls, terminal_modes
from ..common.terminal_modes import (
    ECHO,
    ICANON,
    ISIG,
    VEOF,
    VERASE,
    VINTR,
    VKILL,
    VQUIT,
    VSUSP,
    VWERASE,
    Modes,
)
from .terminal import Terminal

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .loop import Loop

NOTE = (
    b"Under this gVisor, what you type is shown only by programs that edit lines, such as bash.\r\n"
)

_SIGNALS = {VINTR: "SIGINT", VQUIT: "SIGQUIT", VSUSP: "SIGTSTP"}
_LINE_MAX = 4095  # bytes
_RETRY = 0.02  # seconds, at most, while keys are held back


def _length_after_erasing(line: bytearray, which: int) -> int:
    if which == VWERASE:
        return line.rstrip().rfind(b" ") + 1
    length = len(line) - 1 if which == VERASE else 0
    while length > 0 and line[length] & 0xC0 == 0x80:  # the rest of a UTF-8 character
        length -= 1
    return max(length, 0)


def _rubbing_out(text: bytearray) -> bytes:
    return b"\b \b" * len(text.decode(errors="replace"))


def _put(fd: int, keys: bytes | bytearray) -> int:
    try:
        return os.write(fd, keys) if keys else 0
    except OSError:
        return 0


class PartialTerminal(Terminal):
    def __init__(self, loop: Loop, fd: int, call: int, rows: int, columns: int, far: int) -> None:
        """`far` is the program's end."""
        super().__init__(loop, fd, call, rows, columns)
        self._line = bytearray()
        # A copy of `far` could not be made non-blocking without the program's being so too.
        self._far = os.open(os.ttyname(far), os.O_RDWR | os.O_NOCTTY | os.O_NONBLOCK)
        loop.note(self._far)

    def take(self, data: bytes, is_last: bool) -> None:
        if self._fd >= 0 and (modes := Modes(self._fd)).local & ISIG:
            keys = {modes.key(which): name for which, name in _SIGNALS.items()}
            if found := sorted((data.rfind(key), key) for key in keys if key > 0 and key in data):
                self.signals += [keys[key] for _, key in found]
                after = found[-1][0] + 1
                self._unsent += data[:after]
                self._count_taken(len(self._unsent))
                self._line.clear()
                data = data[after:]
        super().take(data, is_last)

    def resize(self, rows: int, columns: int) -> None:
        super().resize(rows, columns)
        self.signals.append("SIGWINCH")

    def foreground(self, worker: int) -> list[int]:
        return [worker]

    def look(self) -> None:
        super().look()
        if self._fd >= 0 and (self._line or self._unsent):
            self._write(self._fd)
            self.due = min(self.due, time.monotonic() + _RETRY)

    def _is_secret(self, modes: Modes) -> bool:
        if terminal_modes.is_echo_known:
            return super()._is_secret(modes)
        return bool(modes.local & ICANON)

    def _write(self, fd: int) -> None:
        modes = Modes(fd)
        if not modes.local & ICANON:
            del self._line[: _put(fd, self._line)]
            if not self._line:
                super()._write(fd)
            return
        self._loop.unwatch(fd)
        # Behind an unread line, the kernel would keep the next one, and echo it later.
        if not syscalls.wait_ready(self._far, 0, False) and (end := self._edit(modes)):
            if terminal_modes.is_echo_known:
                self._put_line(modes)
            else:
                self._put_unseen(modes)
            _put(fd, end)
            self._interval = 0.001

    def _edit(self, modes: Modes) -> bytes:
        """Moves keys into the line. Returns the one that ends it, if that has come."""
        line, echo, end, taken = self._line, bytearray(), b"", 0
        erasers = {modes.key(which): which for which in (VERASE, VWERASE, VKILL)}
        ends = (*b"\r\n", modes.key(VEOF))
        for key in self._unsent:
            taken += 1
            if key in ends:
                end = bytes([key])
                break
            if key in erasers:
                length = _length_after_erasing(line, erasers[key])
                echo += _rubbing_out(line[length:])
                del line[length:]
            elif len(line) < _LINE_MAX:
                line.append(key)
                echo.append(key)
        self._count_taken(taken)
        if not self._is_secret(modes):
            _put(self._far, echo)
        return end

    def _put_line(self, modes: Modes) -> None:
        """The kernel echoes it again. Turning that off and on could undo a password prompt."""
        if modes.local & ECHO:
            _put(self._far, _rubbing_out(self._line))
        _put(self._fd, self._line)
        self._line.clear()

    def _put_unseen(self, modes: Modes) -> None:
        """Its reader still waits for the line's end, and so does not see echo go off and on."""
        must_hide = self._line and modes.local & ECHO
        if must_hide:
            modes.local &= ~ECHO
            modes.apply()
        _put(self._fd, self._line)
        self._line.clear()
        if must_hide and (now := Modes(self._fd)).local == modes.local:
            now.local |= ECHO
            now.apply()

    def close(self) -> None:
        if self._fd >= 0:
            os.close(self._far)
        super().close()

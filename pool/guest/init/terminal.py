"""Init's end of a command's terminal. It tells the daemon when a password is being asked for."""

from __future__ import annotations

import _struct
import fcntl
import os
import time

from ..common import frames
from ..common.terminal_modes import ECHO, ICANON, Modes
from .process_input import ProcessInput

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .loop import Loop

_TIOCSWINSZ = 0x5414
_CTRL_D = b"\x04"
# Nothing announces a change of modes. Most come close to a prompt or a key, so the looks start
# there and grow rarer.
_FIRST_LOOK, _RAREST_LOOK = 0.002, 1.0  # seconds


class Terminal(ProcessInput):
    def __init__(self, loop: Loop, fd: int, call: int, rows: int, columns: int) -> None:
        super().__init__(loop, fd, call)
        self.signals: list[str] = []  # for the foreground job, which the kernel has not sent
        self.due = 0.0  # when to call look()
        self.told_secret = False  # what the daemon believes
        self._interval = _FIRST_LOOK
        Terminal.resize(self, rows, columns)

    def take(self, data: bytes, is_last: bool) -> None:
        super().take(data, False)
        self.notice_activity()

    def type_end(self) -> None:
        if not self._unsent:
            self.take(_CTRL_D, False)

    def resize(self, rows: int, columns: int) -> None:
        fcntl.ioctl(self._fd, _TIOCSWINSZ, _struct.pack("4H", rows, columns, 0, 0))

    def foreground(self, worker: int) -> list[int]:
        """Where to send the signal of a key such as Ctrl-C. Empty if that is not known."""
        try:
            group = os.tcgetpgrp(self._fd)
        except OSError:
            return []
        return [-group] if group > 1 else []

    def notice_activity(self) -> None:
        self._interval = _FIRST_LOOK
        self.look()

    def look(self) -> None:
        try:
            is_secret = self._is_secret(Modes(self._fd))
        except (OSError, ValueError):  # it has been hung up, or closed
            is_secret = self.told_secret
        if is_secret != self.told_secret:
            self.told_secret = is_secret
            self._loop.send_message(frames.EVENT, self._call, {"secret": is_secret})
        self.due = time.monotonic() + self._interval
        self._interval = min(2 * self._interval, _RAREST_LOOK)

    def _is_secret(self, modes: Modes) -> bool:
        """A program that edits lines itself, such as a shell, has both off."""
        return modes.local & (ICANON | ECHO) == ICANON

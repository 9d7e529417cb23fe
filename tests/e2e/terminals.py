"""A user's terminal with `sandboxctl shell` on it, and a port that `sandboxctl forward` serves."""

import contextlib
import fcntl
import os
import re
import select
import signal
import socket
import struct
import termios
from subprocess import PIPE

from harness import PATIENCE, wait_for

PROMPT = b"$ "


def control_terminal():
    os.setsid()
    fcntl.ioctl(0, termios.TIOCSCTTY, 0)


class Terminal:
    def __init__(self):
        self.master, self.slave = os.openpty()
        os.set_blocking(self.master, False)
        self.resize(30, 100)
        self.usual_settings = self.settings()
        self.shown = b""
        self.process = None
        self._seen = 0

    def start(self, daemon, *arguments, **options):
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), self.slave)
        options = {"preexec_fn": control_terminal, **streams, **options}
        self.process = daemon.spawn("sandboxctl", "shell", *map(str, arguments), **options)
        return self

    def settings(self):
        return termios.tcgetattr(self.slave)

    def is_restored(self):
        return self.settings() == self.usual_settings

    def resize(self, rows, columns):
        fcntl.ioctl(self.master, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))

    def read(self):
        with contextlib.suppress(BlockingIOError):
            for _ in range(256):
                self.shown += os.read(self.master, 1 << 16)

    def type(self, keys):
        keys = memoryview(keys.encode() if isinstance(keys, str) else keys)
        while keys:
            readable, writable, _ = select.select([self.master], [self.master], [], PATIENCE)
            assert readable or writable, "the keys are not taken"
            self.read()
            if writable:
                keys = keys[os.write(self.master, keys[: 1 << 16]) :]

    def expect(self, text):
        """Waits for text that comes after all that was expected before."""
        text = text.encode() if isinstance(text, str) else text
        try:
            wait_for(lambda: self.read() or text in self.shown[self._seen :], text)
        except AssertionError as error:
            raise AssertionError(f"{error}, after {self.shown[-1000:]}") from None
        self._seen = self.shown.index(text, self._seen) + len(text)
        return self

    def run(self, line, output):
        """Types a line at the next prompt. Its echo must not hold the output."""
        self.expect(PROMPT).type(line + "\r")
        return self.expect(output)

    def wait(self):
        wait_for(lambda: self.read() or self.process.poll() is not None, "sandboxctl to end")
        self.read()
        return self.process.returncode

    def close(self):
        if self.process and self.process.poll() is None:
            self.process.send_signal(signal.SIGHUP)
            self.wait()
        os.close(self.master)
        os.close(self.slave)


class Forward(contextlib.AbstractContextManager):
    def __init__(self, daemon, name, port, **options):
        self.process = daemon.spawn(
            "sandboxctl", "forward", str(name), f"{port}:0", stdout=PIPE, **options
        )
        assert select.select([self.process.stdout], [], [], PATIENCE)[0]
        found = re.search(rb"localhost:(\d+)", self.process.stdout.readline())
        assert found, daemon.log("sandboxctl")
        self.port = int(found[1])

    def connect(self, address="127.0.0.1"):
        return socket.create_connection((address, self.port), PATIENCE)

    def __exit__(self, *_):
        self.process.send_signal(signal.SIGINT)
        self.process.communicate(timeout=PATIENCE)

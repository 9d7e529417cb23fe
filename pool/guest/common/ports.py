"""The TCP ports that are listened on. Connecting to find out would use up a server's one accept."""

from __future__ import annotations

from . import syscalls

_LISTEN = b"0A"


def parse(table: bytes) -> set[int]:
    rows = (line.split() for line in table.splitlines())
    return {int(row[1].rpartition(b":")[2], 16) for row in rows if row[3:4] == [_LISTEN]}


def listening() -> set[int]:
    return parse(syscalls.read("/proc/net/tcp") + syscalls.read("/proc/net/tcp6"))

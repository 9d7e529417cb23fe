"""What a daemon holds on the host, for tests of whether it gives everything back."""

import contextlib
import os
from pathlib import Path
from typing import NamedTuple

from engines import monitors
from harness import (
    KIB,
    cgroup_folders,
    children,
    descendants,
    is_init,
    proc_read,
    proc_status,
    wait_for,
)


class Footprint(NamedTuple):
    descriptors: int
    processes: int  # its children, and whatever has slipped out from under it
    containers: int
    cgroups: int  # of sandboxes, however many hierarchies each is in
    mounts: int


def descriptors(pid):
    """What each of the process's descriptors leads to, by its number."""
    found = {}
    for link in Path(f"/proc/{pid}/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            found[int(link.name)] = os.readlink(link)
    return found


def memory(pid, field="RssAnon"):
    return int(proc_status(pid)[field][0]) * KIB


def is_sanitized(pid):
    """AddressSanitizer holds on to freed memory, so sizes say nothing. It finds leaks itself."""
    return "libasan" in proc_read(pid, "maps")


def cgroup_branches(pid):
    """Where a daemon, which must have a sandbox now, makes their cgroups."""
    inits = filter(is_init, descendants(pid))
    return {folder.parent for init in inits for folder in cgroup_folders(init)}


class Gauge:
    """Measures a running daemon, without connecting to it, at times when it has no client."""

    def __init__(self, daemon, engine=None):
        self._root = str(daemon.root)
        self._pid = daemon.process.pid
        self._engine = engine
        self._strangers = descendants(os.getpid()) - descendants(self._pid)
        client = daemon.client()
        client.output("1")
        self._branches = cgroup_branches(self._pid)
        client.close()
        self._usual = None

    def read(self):
        escaped = descendants(os.getpid()) - descendants(self._pid) - self._strangers
        containers = self._engine.leftovers() if self._engine else ()
        watching = monitors(escaped)
        escaped -= watching | descendants(*watching)
        surplus = max(len(watching) - len(containers), 0)
        cgroups = {folder.name for branch in self._branches for folder in branch.glob("sandboxd-*")}
        # Other tests mount things meanwhile.
        mounts = proc_read(self._pid, "mountinfo").splitlines()
        ours = [line for line in mounts if self._root in line or " tmpfs stage " in line]
        processes = len(children(self._pid)) + len(escaped) + surplus
        # Last, so that those of a sandbox that was still going are not counted without it.
        # The thread that checkpoints the audit opens the log when it first has work.
        opened = [path for path in descriptors(self._pid).values() if "audit.db-wal" not in path]
        return Footprint(len(opened), processes, len(containers), len(cgroups), len(ours))

    def settle(self, warm=0, servers=0):
        """Waits until it has only these, and no more descriptors than it had the first time."""
        wanted = warm + servers, warm if self._engine else 0, warm if self._branches else 0, 0
        readings = []

        def settled():
            readings.append(now := self.read())
            if not self._usual:
                return now[1:] == wanted and readings[-2:] == [now, now]
            return now[1:] == wanted and now.descriptors <= self._usual.descriptors

        try:
            wait_for(settled, "the daemon to give back what it took")
        except AssertionError as error:
            raise AssertionError(f"{error}: it has {readings[-1]}, and had {self._usual}") from None
        self._usual = self._usual or readings[-1]
        return readings[-1]

"""Init's checks of the sandbox's memory, which cover what the kernel's limit does not.

Files take memory that killing a process does not free, and bubblewrap cannot limit their number.
They must stay below the limit, or no process could start to delete them. With no cgroup, this
module also enforces the limit on the sum of all processes and files.
"""

from __future__ import annotations

import os

from ..common import folders, procs, syscalls

_INODE = 1536  # bytes of kernel memory for a file with a long name
_RESERVE = 32 << 20  # bytes that files must leave to processes, beyond init's own
_SCRIPT_ROOM = 128 << 10  # bytes that a call may add once files are at their bound
_FASTEST = 4 << 30  # bytes that code can take in a second
_FILES_INTERVAL = 0.002  # the least seconds between checks
_TOTAL_INTERVAL = 0.02


def _files() -> tuple[int, int]:
    """The bytes that files take, and their number."""
    usages = [os.statvfs(path) for path in folders.sized]
    count = sum(usage.f_files - usage.f_ffree for usage in usages)
    data = sum((usage.f_blocks - usage.f_bfree) * usage.f_frsize for usage in usages)
    return data + count * _INODE, count


def _memory_files(pid: int) -> dict[int, int]:
    """The bytes in each memfd that a process has open, by inode."""
    found = {}
    try:
        names = os.listdir(f"/proc/{pid}/fd")
    except OSError:  # it has exited
        return {}
    for name in names:
        try:
            if os.readlink(path := f"/proc/{pid}/fd/{name}").startswith("/memfd:"):
                info = os.stat(path)
                found[info.st_ino] = info.st_blocks * 512
        except OSError:  # it has just been closed
            pass
    return found


def _segments() -> int:
    """The bytes in System V shared memory."""
    rows = [line.split() for line in syscalls.read("/proc/sysvipc/shm").splitlines()]
    return sum(int(row[14]) for row in rows[1:] if len(row) > 14)


def _own_share(pid: int, resident: int, memory_files: dict[int, int]) -> int:
    """A process's proportional share of memory, without the files that are counted already."""
    anonymous = syscalls.number(f"/proc/{pid}/smaps_rollup", b"Pss_Anon:") << 10
    if not anonymous:  # gVisor, or Linux before 5.3
        return resident
    shared, counts = 0, False
    for line in syscalls.read(f"/proc/{pid}/smaps").splitlines():
        words = line.split()
        if not words[0].endswith(b":"):  # a mapping's first line
            unnamed = b"".join(words[5:6]).startswith((b"/dev/zero", b"/memfd:", b"[anon_shmem"))
            counts = unnamed and int(words[4]) not in memory_files
        elif counts and words[0] == b"Pss:":
            shared += int(words[1]) << 10
    return anonymous + shared


class Monitor:
    def __init__(self, limit: int, checks_total: bool) -> None:
        """`checks_total` is true when no cgroup limits the total."""
        self.limit = limit
        self.checks_total = checks_total
        self._at_start = _files()[0]
        own = syscalls.number("/proc/self/status", b"RssAnon:") << 10
        self._bound = max(limit - own - min(_RESERVE, limit // 4), limit // 8)
        self._allowed = self._room = self._bound
        self.interval = self._bound / _FASTEST  # seconds of running code until the next check

    def admit(self, request_size: int) -> None:
        """A call starts. Files that are at their bound already do not stop it unless they grow."""
        if self._room < _RESERVE:
            used = _files()[0] - self._at_start
            self._allowed = max(self._bound, used + request_size + _SCRIPT_ROOM)

    def files_excess(self) -> str | None:
        """If files take too much memory, the notice for the calls that must be stopped."""
        used, count = _files()
        used -= self._at_start
        self._room = self._bound - used
        self._allowed = self._allowed if self._room < _RESERVE else self._bound
        self.interval = max(self._room / _FASTEST, _FILES_INTERVAL)
        if used <= self._allowed:
            return None
        return (
            f"{count} files and folders take {used >> 20} MiB of the sandbox's memory, counting "
            f"{_INODE} bytes for each besides its content. They are kept. Delete some to go on."
        )

    def room(self, table: dict[int, procs.Process], unchanged_forks: list[int]) -> int:
        """A quick estimate of the bytes left, which errs on the low side."""
        pids = table.keys() - unchanged_forks
        memory_files = {inode: size for pid in pids for inode, size in _memory_files(pid).items()}
        held = sum(map(procs.private_memory, pids)) + sum(memory_files.values()) + _segments()
        return self.limit - (_files()[0] - self._at_start) - held

    def check_within(self, room: int, least: float) -> None:
        """Brings the next check forward, to before code can have taken `room` bytes."""
        self.interval = min(self.interval, max(room / _FASTEST, least))

    def largest_if_over(self, workers: list[int]) -> int | None:
        """If the total is past the limit, the worker whose processes hold the most."""
        table = procs.scan()
        opened = {pid: _memory_files(pid) for pid in table}
        memory_files = {inode: size for files in opened.values() for inode, size in files.items()}
        room = self.limit - (self._bound - self._room) - _segments() - sum(memory_files.values())
        held = {pid: process.resident for pid, process in table.items()}
        if sum(held.values()) > room:  # that counts shared pages many times, but is quick
            held = {pid: _own_share(pid, held[pid], memory_files) for pid in held}
        room -= sum(held.values())
        self.interval = min(self.interval, max(room / _FASTEST, _TOTAL_INTERVAL))
        if room >= 0:
            return None

        def size(worker: int) -> int:
            members = procs.tree(table, [worker])
            return sum(held[pid] + sum(opened[pid].values()) for pid in members)

        return max(workers, key=size, default=None)

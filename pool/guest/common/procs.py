"""The sandbox's processes as /proc shows them: whose they are, what they use, and ending them."""

from __future__ import annotations

import _signal
import os
import resource

from . import syscalls

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Collection, Iterable

_TICK = os.sysconf("SC_CLK_TCK")
_PAGE = os.sysconf("SC_PAGE_SIZE")
_PF_EXITING = 0x4
_PF_FORKNOEXEC = 0x40
_RLIMITS = {name: value for name, value in vars(resource).items() if name.startswith("RLIMIT_")}

outsiders: set[int] = set()  # the runtime's pids, which are neither counted nor killed


class Process:
    __slots__ = ("cpu", "ending", "group", "parent", "resident", "starting", "threads", "zombie")

    def __init__(self, stat: bytes) -> None:
        # The name comes first and may hold anything, so count from its closing bracket.
        fields = stat[stat.rindex(b")") + 2 :].split()
        self.parent = int(fields[1])
        self.group = int(fields[2])
        self.cpu = sum(map(int, fields[11:15])) / _TICK  # its own, and its reaped children's
        self.threads = int(fields[17])
        self.resident = int(fields[21]) * _PAGE
        self.zombie = fields[0] == b"Z" and self.threads < 2
        flags = int(fields[6])
        self.starting = fields[0] in b"RD" and bool(flags & _PF_FORKNOEXEC)  # it may yet exec
        self.ending = bool(flags & _PF_EXITING or int(fields[28]) >> (_signal.SIGKILL - 1) & 1)


def pids() -> set[int]:
    return {int(name) for name in os.listdir("/proc") if name.isdigit()} - outsiders


def scan() -> dict[int, Process]:
    stats = ((pid, syscalls.read(f"/proc/{pid}/stat")) for pid in pids())
    return {pid: Process(stat) for pid, stat in stats if stat}


def tree(table: dict[int, Process], roots: Iterable[int]) -> list[int]:
    """The roots and all their descendants, parents first."""
    children: dict[int, list[int]] = {}
    for pid, process in table.items():
        children.setdefault(process.parent, []).append(pid)
    found = [pid for pid in roots if pid in table]
    for pid in found:
        found += children.pop(pid, ())
    return found


def tasks(table: dict[int, Process]) -> int:
    return sum(process.threads for process in table.values())


def memory(table: dict[int, Process], members: list[int]) -> int:
    """Bytes in use, with pages that forks share counted once."""
    if len(members) == 1:
        return table[members[0]].resident
    return sum(
        syscalls.number(f"/proc/{pid}/smaps_rollup", b"Pss:") * 1024 or table[pid].resident
        for pid in members
    )


def private_memory(pid: int) -> int:
    """A process's resident bytes, without the files that it maps."""
    fields = syscalls.read(f"/proc/{pid}/statm").split()
    return (int(fields[1]) - int(fields[2])) * _PAGE if fields else 0


def has_children() -> bool:
    try:
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT | syscalls.WAIT_ALL)
    except ChildProcessError:
        return False
    return True


def policy(pid: int) -> int:
    """A process's scheduling policy. Pid 0 is the caller."""
    try:
        return os.sched_getscheduler(pid)
    except OSError:  # musl never tells
        return os.SCHED_OTHER


def allowances(pid: int) -> dict[str, object]:
    """A process's rlimits, "nice", "cores" and "policy". Pid 0 is the caller."""
    limits = {name: resource.prlimit(pid, which) for name, which in _RLIMITS.items()}
    nice = os.getpriority(os.PRIO_PROCESS, pid)
    return {**limits, "nice": nice, "cores": os.sched_getaffinity(pid), "policy": policy(pid)}


def is_ending_or_stopped(pid: int) -> bool:
    stat = syscalls.read(f"/proc/{pid}/stat")
    return not stat or stat.rpartition(b") ")[2].startswith(b"T") or Process(stat).ending


def has_pending_signal(pid: int) -> bool:
    """Whether a stopped process would get a signal, other than SIGCHLD, once it goes on."""
    lines = syscalls.read(f"/proc/{pid}/status").splitlines()
    masks = [int(line[7:], 16) for line in lines if line.startswith((b"SigPnd:", b"ShdPnd:"))]
    harmless = 1 << _signal.SIGCHLD - 1 | 1 << _signal.SIGSTOP - 1
    return not lines or any(mask & ~harmless for mask in masks)


def activity(members: list[int]) -> tuple[bool, list[bytes]]:
    """Whether any thread is running or in sleep(), and values that change whenever one has run."""
    marks = []
    for pid in members:
        try:
            threads = os.listdir(f"/proc/{pid}/task")
        except OSError:  # it has exited
            continue
        for folder in (f"/proc/{pid}/task/{thread}/" for thread in threads):
            state = syscalls.read(folder + "stat").rpartition(b") ")[2][:1]
            if state == b"R" or b"nanosleep" in syscalls.read(folder + "wchan"):
                return True, []
            marks.append(syscalls.read(folder + "schedstat"))
    return False, marks


def signal(targets: Iterable[int], number: int) -> None:
    for pid in targets:
        try:
            os.kill(pid, number)
        except ProcessLookupError:
            pass


def kill_children(parent: int, spared: Collection[int]) -> float:
    """Kills and reaps the caller's children and their descendants, except those in `spared`.

    Returns the CPU seconds that they had used.
    """
    cpu = 0.0
    while True:
        # Stop them all first. Killing as we go would free room for a fork bomb to refill.
        doomed: dict[int, None] = {}
        while True:
            table = scan()
            roots = [pid for pid in table if table[pid].parent == parent and pid not in spared]
            fresh = [pid for pid in tree(table, roots) if pid not in doomed]
            if not fresh:
                break
            signal(fresh, _signal.SIGSTOP)
            doomed.update(dict.fromkeys(fresh))
        if not doomed:
            return cpu
        signal(doomed, _signal.SIGKILL)
        for pid in doomed:  # each is reparented to the caller as its parent dies
            try:
                usage = os.wait4(pid, syscalls.WAIT_ALL)[2]
                cpu += usage.ru_utime + usage.ru_stime
            except ChildProcessError:
                pass

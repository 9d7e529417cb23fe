"""What the guest asks of the kernel beyond the os module: prctl, and its own cgroup's files."""

from __future__ import annotations

import ctypes
import os

PR_SET_DUMPABLE = 4
PR_SET_SECCOMP = 22
PR_SET_CHILD_SUBREAPER = 36
WAIT_ALL = 0x40000000  # __WALL: also children that were cloned with an unusual exit signal

_CGROUP = "/sys/fs/cgroup/"

_libc = ctypes.CDLL(None, use_errno=True)
_prctl = _libc.prctl
_prctl.argtypes = [ctypes.c_int] + [ctypes.c_ulong] * 4
_fflush = _libc.fflush


def prctl(option: int, value: int) -> None:
    if _prctl(option, value, 0, 0, 0) != 0:
        raise OSError(ctypes.get_errno(), f"prctl({option}) failed")


def add_filter(program: bytes) -> bool:
    """Stacks a seccomp filter on those in force, which can only refuse more."""

    class Program(ctypes.Structure):
        _fields_ = [("length", ctypes.c_ushort), ("instructions", ctypes.c_char_p)]

    mode_filter = 2
    described = Program(len(program) // 8, program)
    return bool(_prctl(PR_SET_SECCOMP, mode_filter, ctypes.addressof(described), 0, 0) == 0)


def release_free_memory() -> None:
    if hasattr(_libc, "malloc_trim"):  # glibc's
        _libc.malloc_trim(0)


def flush_c_streams() -> None:
    _fflush(None)


def read(path: str) -> bytes:
    """A small file of /proc or /sys; empty if it cannot be read."""
    try:
        fd = os.open(path, os.O_RDONLY)
    except OSError:
        return b""
    try:
        return os.read(fd, 4096)
    except OSError:
        return b""
    finally:
        os.close(fd)


def write(path: str, data: bytes) -> None:
    fd = os.open(path, os.O_WRONLY | os.O_CREAT, 0o644)
    try:
        write_all(fd, data)
    finally:
        os.close(fd)


def write_all(fd: int, data: bytes) -> None:
    done = os.write(fd, data)
    while done < len(data):
        done += os.write(fd, memoryview(data)[done:])


def remove_shared_memory() -> None:
    """System V segments outlive their processes, and would count against later calls."""
    ipc_rmid = 0
    for line in read("/proc/sysvipc/shm").split(b"\n")[1:-1]:
        _libc.shmctl(int(line.split()[1]), ipc_rmid, None)


def number(path: str, key: bytes = b"") -> int:
    """The number that follows `key` in a file, or that starts it; 0 if there is none."""
    words = [b""] + read(path).split() + [b""]
    word = words[words.index(key) + 1] if key in words else b""
    return int(word) if word.isdigit() else 0


def cgroup_limits() -> dict[str, float]:
    """The limits that a container engine really set; 0 for each one that it did not."""
    if os.path.exists(_CGROUP + "cgroup.controllers"):
        quota = (read(_CGROUP + "cpu.max") or b"max 1").split()
        return {
            "version": 2,
            "memory": number(_CGROUP + "memory.max"),
            "pids": number(_CGROUP + "pids.max"),
            "cpus": int(quota[0]) / int(quota[1]) if quota[0].isdigit() else 0,
        }
    period = number(_CGROUP + "cpu/cpu.cfs_period_us") or 1
    return {
        "version": 1,
        "memory": number(_CGROUP + "memory/memory.limit_in_bytes"),
        "pids": number(_CGROUP + "pids/pids.max"),
        "cpus": number(_CGROUP + "cpu/cpu.cfs_quota_us") / period,
    }


def may_swap(memory: int) -> bool:
    """Engines drop the swap limit, with only a warning, where the kernel does not account swap."""
    if not number("/proc/meminfo", b"SwapTotal:") or read(_CGROUP + "memory.swap.max") == b"0\n":
        return False
    return not 0 < number(_CGROUP + "memory/memory.memsw.limit_in_bytes") <= memory


def cgroup_counters(version: float) -> dict[str, float]:
    """Running totals, for a daemon that cannot see this cgroup from outside."""
    if version == 2:
        return {
            "oom_kills": number(_CGROUP + "memory.events", b"oom_kill"),
            "refused_forks": number(_CGROUP + "pids.events", b"max"),
        }
    return {
        "oom_kills": number(_CGROUP + "memory/memory.oom_control", b"oom_kill"),
        "refused_forks": number(_CGROUP + "pids/pids.events", b"max"),
    }

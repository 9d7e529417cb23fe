"""What the sandbox's own cgroup shows from inside, when a container engine made it."""

from __future__ import annotations

import os

from .syscalls import number, read

_CGROUP = "/sys/fs/cgroup/"

memory_limit = 0  # bytes, the page cache included; 0 where no cgroup holds the sandbox to one


def limits() -> dict[str, float]:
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


def counters(version: float) -> dict[str, float]:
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

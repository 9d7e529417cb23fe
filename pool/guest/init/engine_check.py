"""Finds what a container engine gave this sandbox that its profile does not name."""

from __future__ import annotations

import os
import stat

from ..common import folders, syscalls

_DEVICES = {f"/dev/{name}" for name in ("full", "null", "random", "tty", "urandom", "zero", "ptmx")}
_ENGINE_MOUNTS = {
    *("/", "/proc", "/sys", "/dev", "/dev/pts", "/dev/mqueue", "/run/.containerenv"),
    *(f"/etc/{name}" for name in ("group", "hostname", "hosts", "passwd", "resolv.conf")),
    *("/etc/localtime", "/etc/crypto-policies/back-ends", "/etc/crypto-policies/config"),
    *_DEVICES,
    *folders.sized,
}
_KERNEL_TYPES = {"proc", "sysfs", "tmpfs", "devtmpfs", "cgroup", "cgroup2", "fuse.lxcfs"}


def _mount_table() -> dict[str, tuple[str, bool]]:
    """Maps each mount point to its file system's type, and whether it is read-only."""
    table = {}
    for row in syscalls.read("/proc/self/mounts").splitlines():
        _, point, kind, options, *_ = row.split(b" ")
        point = point.decode("unicode_escape").encode("latin-1")
        table[os.fsdecode(point)] = kind.decode(), options.startswith(b"ro")
    return table


def _is_the_engines(point: str, kind: str, read_only: bool) -> bool:
    if point.startswith(("/proc/", "/sys/")):
        return read_only or kind in _KERNEL_TYPES
    if point == "/run/secrets":  # a podman machine mounts this even with nothing to put in it
        return os.access(point, os.R_OK) and set(os.listdir(point)) <= {"system-fips"}
    return point in _ENGINE_MOUNTS


def _devices(folder: str) -> list[str]:
    found = []
    for entry in os.scandir(folder):
        mode = entry.stat(follow_symlinks=False).st_mode
        if stat.S_ISDIR(mode) and entry.path != "/dev/pts" and os.access(entry, os.R_OK):
            found += _devices(entry.path)
        elif (stat.S_ISCHR(mode) or stat.S_ISBLK(mode)) and entry.path not in _DEVICES:
            found.append(entry.path)
    return found


def _has_capabilities() -> bool:
    rows = syscalls.read("/proc/self/status").splitlines()
    return any(int(row.split()[1], 16) for row in rows if row.startswith(b"Cap"))


def problem_with_engine(named: list[str]) -> str | None:
    """`named` holds the targets of the mounts that the daemon asked for."""
    table = _mount_table()
    asked = tuple(os.path.realpath(target) + "/" for target in named)
    found = [
        f"the mount {point}"
        for point, details in table.items()
        if not f"{point}/".startswith(asked) and not _is_the_engines(point, *details)
    ]
    if not syscalls.IS_GVISOR:  # its devices are emulated
        found += [f"the device {path}" for path in _devices("/dev")]
    if _has_capabilities():
        found.append("capabilities")
    if not table.get("/", ("", False))[1]:
        found.append("a writable root")
    if not found:
        return None
    listed = ", ".join(found[:8]) + (" and more" if len(found) > 8 else "")
    return (
        f"the engine gave the sandbox what its profile does not name: {listed}; take that out of "
        "the settings on the engine's host (for Podman: containers.conf, mounts.conf or an OCI "
        "hook), or use another runtime"
    )

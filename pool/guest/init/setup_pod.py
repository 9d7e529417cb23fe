"""The part of the guest's set-up that only a Kubernetes pod needs."""

from __future__ import annotations

import _signal
import fcntl
import os
import select

from ..common import folders, procs, syscalls

_KERNEL_FOLDERS = "/dev/", "/proc/", "/sys/"


def _exit_with_usher(pid: int, line: int) -> None:
    """Exits when the usher does, even during a write, which in a pod may block for ever."""

    def look(*_: object) -> None:
        if select.select([line], [], [], 0)[0]:  # the usher sends a byte, unless it was killed
            os._exit(0 if os.read(line, 1) else 128 + _signal.SIGKILL)

    def forget() -> None:
        if _signal.getsignal(_signal.SIGIO) is look:  # and not a handler of the code's
            _signal.signal(_signal.SIGIO, _signal.SIG_DFL)

    procs.outsiders.add(pid)
    _signal.signal(_signal.SIGIO, look)
    os.register_at_fork(after_in_child=forget)
    fcntl.fcntl(line, fcntl.F_SETOWN, os.getpid())
    fcntl.fcntl(line, fcntl.F_SETFL, os.O_ASYNC)
    look()


def node_disk_problem() -> str | None:
    """A pod's spec cannot forbid an image's volumes, nor the file for a termination message."""
    sized = folders.WORKSPACE, folders.PRIVATE, folders.HOME, *folders.SCRATCH
    with open("/proc/self/mounts", "rb") as mounts:
        rows = [line.split(b" ") for line in mounts]
    for _, escaped, kind, *_ in rows:
        point = os.fsdecode(escaped.decode("unicode_escape").encode("latin-1"))
        harmless = kind == b"tmpfs" or point in sized or f"{point}/".startswith(_KERNEL_FOLDERS)
        if not harmless and os.access(point, os.W_OK):
            return (
                f"code could fill the node's disk through {point}; use an image whose /root and "
                "volumes are closed to the sandbox's user, in a namespace that adds no volumes"
            )
    return None


def enter() -> str:
    """Takes over from pool/runtime/pod_entrypoint.py. Returns the network that it left."""
    _exit_with_usher(*map(int, os.environ["SANDBOXD_USHER"].split()))
    # A pod's volumes are root's, and git distrusts another user's folder.
    if not os.path.lexists(git_config := folders.HOME + "/.gitconfig"):  # HOME may be kept
        syscalls.write(git_config, folders.POD_GIT_CONFIG)
    return os.environ["SANDBOXD_NETWORK"]

"""Forks new sandboxes, each in namespaces of its own within this one. It runs no user code.

It is a bubblewrap sandbox with no seccomp filter and no writable folder. For each new one it does
what bubblewrap would do on top of that. pool/forked_init.h describes the requests.
"""

from __future__ import annotations

import _signal
import _struct
import fcntl
import gc
import os
import sys

from ..common import frames, syscalls
from ..worker.main import prepare_workers
from .fork_server import c_socket

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ..common.frames import Message

_NEW_MOUNTS, _NEW_CGROUP, _NEW_UTS, _NEW_IPC = 0x20000, 0x2000000, 0x4000000, 0x8000000
_NEW_USER, _NEW_PID, _NEW_NETWORK = 0x10000000, 0x20000000, 0x40000000
_NOSUID, _NODEV, _NOEXEC = 2, 4, 8
_SIOCSIFFLAGS = 0x8914
_IFF_UP = 1
_REQUEST_FDS = 3
_LABEL = "/proc/self/attr/apparmor/current"


def _fork_as_process_1() -> None:
    """Returns only in a child, which has every capability in a new user namespace."""
    uid, gid = os.getuid(), os.getgid()
    syscalls.unshare(_NEW_USER | _NEW_PID)
    syscalls.prctl(syscalls.PR_SET_DUMPABLE, 1)  # or it could not write its own files in /proc
    syscalls.write("/proc/self/setgroups", b"deny")
    syscalls.write("/proc/self/uid_map", b"%d %d 1" % (uid, uid))
    syscalls.write("/proc/self/gid_map", b"%d %d 1" % (gid, gid))
    syscalls.prctl(syscalls.PR_SET_DUMPABLE, 0)
    if os.fork():
        os._exit(0)
    if os.getpid() != 1:
        raise OSError("it is not process 1")


def _await_admission(fd: int) -> None:
    os.write(fd, b".")
    if not os.read(fd, 1):
        raise OSError("the daemon did not admit it")
    os.close(fd)


def _own_memory() -> list[tuple[int, int]]:
    """The start of each writable mapping, and how many bytes of it have been written."""
    found = []
    for words in map(bytes.split, syscalls.read("/proc/self/smaps").splitlines()):
        if not words[0].endswith(b":"):  # a mapping's first line
            start, is_writable = int(words[0].partition(b"-")[0], 16), words[1] == b"rw-p"
        elif words[0] == b"Anonymous:" and is_writable:
            found.append((start, int(words[1]) << 10))
    return found


def _mount_own(sizes: dict[str, int]) -> None:
    syscalls.mount("proc", "/proc", _NOSUID | _NODEV | _NOEXEC)
    syscalls.mount("devpts", "/dev/pts", _NOSUID | _NOEXEC, "newinstance,ptmxmode=0666,mode=620")
    for path, size in sizes.items():
        syscalls.mount("tmpfs", path, _NOSUID | _NODEV, f"mode=0755,size={size}")


def _start_loopback() -> None:
    socket = c_socket.socket(c_socket.AF_INET, c_socket.SOCK_DGRAM)
    fcntl.ioctl(socket, _SIOCSIFFLAGS, _struct.pack("16sH22x", b"lo", _IFF_UP))
    socket.close()


def _become_sandbox(plan: Message, stream: int, errors: int, admission: int) -> None:
    for fd, place in (stream, 0), (stream, 1), (errors, 2):
        os.dup2(fd, place)
    os.close(stream)
    os.close(errors)
    _fork_as_process_1()
    os.setsid()
    _await_admission(admission)  # first, so that its own cgroup is the root of the new namespace
    syscalls.unshare(_NEW_MOUNTS | _NEW_NETWORK | _NEW_IPC | _NEW_UTS | _NEW_CGROUP)
    _mount_own(plan["folders"])
    for region in plan["memory"]:  # or it would not count, and code would have more room than usual
        syscalls.copy_shared_pages(*region)
    _start_loopback()
    syscalls.write("/proc/sys/user/max_user_namespaces", b"0")
    syscalls.drop_capabilities()
    if profile := os.environ.get("SANDBOXD_APPARMOR"):
        syscalls.write(_LABEL, b"stack " + profile.encode())
    if not syscalls.add_filter(bytes.fromhex(plan["filter"])):
        raise OSError("the seccomp filter was refused")


def _complain(fd: int, text: str) -> None:
    try:
        os.write(fd, text.encode())
    except BrokenPipeError:  # that sandbox is no longer wanted
        pass


def serve(plan: Message) -> None:
    """Returns only in the init of each new sandbox, whose standard streams are then its own."""
    # With no profile of its own, its forks would have a label to which no signal can be sent.
    if "SANDBOXD_APPARMOR" in os.environ and b"sandboxd-zygote" not in syscalls.read(_LABEL):
        sys.exit("the AppArmor profile is of an older release; install it again")
    prepare_workers()
    plan["memory"] = _own_memory()
    gc.freeze()
    _signal.signal(_signal.SIGCHLD, _signal.SIG_IGN)  # the kernel then reaps them
    daemon = c_socket.socket(fileno=0)
    daemon.send(frames.frame(frames.READY, 0, b"{}"))
    while True:
        request, ancillary, _, _ = daemon.recvmsg(1, c_socket.CMSG_LEN(4 * _REQUEST_FDS))
        if not request:
            os._exit(0)
        fds = tuple(memoryview(ancillary[0][2]).cast("i"))
        try:
            if os.fork() == 0:
                break
        except OSError as error:
            _complain(fds[1], f"the zygote cannot fork: {error.strerror}")
        for fd in fds:
            os.close(fd)
    daemon.detach()
    _signal.signal(_signal.SIGCHLD, _signal.SIG_DFL)
    try:
        _become_sandbox(plan, *fds)
    except OSError as error:
        sys.exit(f"a forked sandbox cannot be isolated: {error}")

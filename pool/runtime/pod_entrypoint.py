"""Gets the guest started in a Kubernetes pod, and keeps it off the pod's network.

A pod's own output is copied to its logs, and that of `kubectl exec` is not; but the guest must be
process 1. So this script runs twice. As the pod's command, it waits to be sent a stream and then
execs the guest. Under `kubectl exec`, as the process named `usher`, it sends its own stream, and
stays alive to keep that open.

A seccomp filter stops the guest from making an IP socket. The usher, which has no such filter,
makes them instead: each is bound to the loopback device, and only a capability could undo that.
"""

from __future__ import annotations

import ctypes
import errno
import fcntl
import os
import select
import signal
import socket
import struct
import sys
import time

HANDOVER_SOCKET = "/sandbox/.handover"
TIMEOUT = 120  # seconds for which each waits for the other; the daemon may have died

# The audit architecture, and the numbers of socket and seccomp.
MACHINES = {"x86_64": (0xC000003E, 41, 317), "aarch64": (0xC00000B7, 198, 277)}
IO_URING_SETUP, X32_CALLS = 425, 0x40000000

LOAD, IF_EQUAL, IF_AT_LEAST, IF_HAS, RETURN = 0x20, 0x15, 0x35, 0x45, 0x06
NUMBER, ARCHITECTURE, FIRST_ARGUMENT, SECOND_ARGUMENT = 0, 4, 16, 24
ALLOW, ASK_USHER, FAIL = 0x7FFF0000, 0x7FC00000, 0x00050000
SET_MODE_FILTER, NEW_LISTENER = 1, 8
NOTIF_RECV, NOTIF_SEND, NOTIF_ADDFD, ADDFD_AND_SEND = 0xC0502100, 0xC0182101, 0x40182103, 2
PR_SET_DUMPABLE, PR_SET_NAME = 4, 15

libc = ctypes.CDLL(None)


class Program(ctypes.Structure):
    _fields_ = [("length", ctypes.c_ushort), ("instructions", ctypes.c_char_p)]


def add_filter(for_ipv4: int, flags: int) -> int:
    """Returns what seccomp(2) does."""
    if os.uname().machine not in MACHINES or sys.maxsize < 1 << 32:
        return -1
    architecture, socket_call, seccomp_call = MACHINES[os.uname().machine]
    # Each is an operation, how many to skip if true and if false, and an operand.
    steps = [
        (LOAD, 0, 0, ARCHITECTURE),
        (IF_EQUAL, 0, 3, architecture),
        (LOAD, 0, 0, NUMBER),
        (IF_AT_LEAST, 1, 0, X32_CALLS),
        (IF_EQUAL, 0, 1, IO_URING_SETUP),
        (RETURN, 0, 0, FAIL | errno.ENOSYS),
        # With the usher gone, code could otherwise take its place.
        (IF_EQUAL, 0, 3, seccomp_call),
        (LOAD, 0, 0, SECOND_ARGUMENT),
        (IF_HAS, 0, 8, NEW_LISTENER),
        (RETURN, 0, 0, FAIL | errno.EPERM),
        (IF_EQUAL, 0, 6, socket_call),
        (LOAD, 0, 0, FIRST_ARGUMENT),
        (IF_EQUAL, 4, 0, socket.AF_UNIX),
        (IF_EQUAL, 3, 0, socket.AF_NETLINK),
        (IF_EQUAL, 0, 1, socket.AF_INET),
        (RETURN, 0, 0, for_ipv4),
        # IPv6 too: there, bind() can move a socket to another device.
        (RETURN, 0, 0, FAIL | errno.EAFNOSUPPORT),
        (RETURN, 0, 0, ALLOW),
    ]
    program = Program(len(steps), b"".join(struct.pack("HBBI", *step) for step in steps))
    arguments = seccomp_call, SET_MODE_FILTER, flags, ctypes.addressof(program)
    return int(libc.syscall(*map(ctypes.c_long, arguments)))


def sockets_stay_on_loopback() -> bool:
    try:
        with socket.socket() as made:
            try:
                made.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, b"")
            except PermissionError:
                return made.getsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, 16) == b"lo\0"
    except OSError:
        pass
    return False


def filter_sockets(peer: socket.socket) -> str:
    """Returns what is left of the network: "loopback", "none" or, if that failed, "all"."""
    listener = add_filter(ASK_USHER, NEW_LISTENER)
    if listener >= 0:
        socket.send_fds(peer, [b"."], [listener])
        os.close(listener)
        if sockets_stay_on_loopback():
            return "loopback"
    return "none" if add_filter(FAIL | errno.EAFNOSUPPORT, 0) == 0 else "all"


def entrypoint(filtered: bool, guest_arguments: list[str]) -> None:
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(HANDOVER_SOCKET)
        listener.listen()
        if not select.select([listener], [], [], TIMEOUT)[0]:
            sys.exit("no sandboxd came for this pod")
        peer, _ = listener.accept()
    os.unlink(HANDOVER_SOCKET)
    pid, stream, _, _ = socket.recv_fds(peer, 16, 3)
    for number, fd in enumerate(stream):
        os.dup2(fd, number)
        os.close(fd)
    peer.set_inheritable(True)
    os.environ["SANDBOXD_USHER"] = f"{pid.decode()} {peer.fileno()}"
    os.environ["SANDBOXD_NETWORK"] = filter_sockets(peer) if filtered else "all"
    os.execv(sys.executable, [sys.executable, *guest_arguments])


def make_socket(listener: int) -> None:
    """Answers one call of socket(AF_INET, kind, protocol)."""
    notice = bytearray(80)
    fcntl.ioctl(listener, NOTIF_RECV, notice)
    call, kind, protocol = struct.unpack_from("Q32xi4xi", notice)
    try:
        # Only TCP: a datagram can name the device that it is to leave by.
        plain = kind & ~(socket.SOCK_NONBLOCK | socket.SOCK_CLOEXEC)
        if plain != socket.SOCK_STREAM or protocol not in (0, socket.IPPROTO_TCP):
            raise OSError(errno.EPROTONOSUPPORT, "not TCP")
        with socket.socket(socket.AF_INET, kind) as made:
            made.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, b"lo")
            new_fd = struct.pack(
                "QIIII", call, ADDFD_AND_SEND, made.fileno(), 0, kind & os.O_CLOEXEC
            )
            fcntl.ioctl(listener, NOTIF_ADDFD, new_fd)
    except OSError as error:
        refusal = struct.pack("QqiI", call, 0, -(error.errno or errno.EIO), 0)
        fcntl.ioctl(listener, NOTIF_SEND, refusal)


def connect_to_entrypoint() -> socket.socket:
    peer = socket.socket(socket.AF_UNIX)
    deadline = time.monotonic() + TIMEOUT
    while peer.connect_ex(HANDOVER_SOCKET):
        if time.monotonic() > deadline:
            sys.exit("the pod's command is not waiting for its stream")
        time.sleep(0.02)
    return peer


def usher() -> None:
    # Code runs as the same user. It can kill this, and so end its own sandbox, but no more.
    if libc.prctl(PR_SET_DUMPABLE, *[ctypes.c_long(0)] * 4) != 0:
        sys.exit("cannot close the usher to other processes")
    libc.prctl(PR_SET_NAME, b"usher")
    signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    peer = connect_to_entrypoint()  # the guest ends when this closes
    socket.send_fds(peer, [b"%d" % os.getpid()], [0, 1, 2])

    waiting = select.poll()
    waiting.register(0, select.POLLRDHUP)
    waiting.register(peer, select.POLLIN)
    while True:
        for fd, events in waiting.poll():
            if events != select.POLLIN:
                peer.send(b".")  # as opposed to being killed
                return
            if fd == peer.fileno():
                waiting.register(socket.recv_fds(peer, 1, 1)[1][0], select.POLLIN)
                continue
            try:
                make_socket(fd)
            except OSError:  # the caller was interrupted, or killed
                pass


if sys.argv[1] == "usher":
    usher()
else:
    entrypoint(sys.argv[1] == "filtered", sys.argv[2:])

"""System calls that the os module lacks, and reads and writes without the cost of a file object."""

from __future__ import annotations

import _ctypes
import _signal
import _struct
import fcntl
import os
import select
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

PR_SET_DUMPABLE = 4
PR_SET_SECCOMP = 22
PR_SET_CHILD_SUBREAPER = 36
WAIT_ALL = 0x40000000  # __WALL: also children that were cloned with an unusual exit signal

IS_GVISOR = os.uname().version == "#1 SMP Sun Jan 10 15:06:54 PST 2016"
# From Python 3.10. gVisor's garbles or loses what goes from a pipe to a socket.
CAN_SPLICE = hasattr(os, "splice") and not IS_GVISOR

_PR_CAPBSET_DROP = 24
_PR_GET_TID_ADDRESS = 40
_CAPABILITY_VERSION_3 = 0x20080522
_FIONREAD = 0x541B
_MADV_POPULATE_WRITE = 23
_MFD_CLOEXEC = 1
_SIGSET_WORDS = 32  # enough for a sigset_t, whatever the size of a word

# The little that is needed of ctypes, whose Python half takes a twentieth of a sandbox's start.
_c: Any = _ctypes
_Int: Any = type("_Int", (_c._SimpleCData,), {"_type_": "i"})
_UnsignedLong: Any = type("_UnsignedLong", (_c._SimpleCData,), {"_type_": "L"})
_Function = type(
    "_Function",
    (_c.CFuncPtr,),
    {"_flags_": _c.FUNCFLAG_CDECL | _c.FUNCFLAG_USE_ERRNO, "_restype_": _Int},
)


class _Libc:
    _handle = _c.dlopen(None, os.RTLD_LOCAL)

    def __getattr__(self, name: str) -> Any:
        function = vars(self)[name] = _Function((name, self))
        return function


_libc = _Libc()
_prctl = _libc.prctl
_prctl.argtypes = [_Int] + [_UnsignedLong] * 4
_fflush = _libc.fflush
by_reference = _c.byref


def prctl(option: int, value: int) -> None:
    if _prctl(option, value, 0, 0, 0) != 0:
        raise OSError(_c.get_errno(), f"prctl({option}) failed")


def holding_gil(name: str) -> Any:
    """A function of libc or of Python's C API, called with the GIL held. None if it is missing."""
    flags = _c.FUNCFLAG_CDECL | _c.FUNCFLAG_PYTHONAPI
    kind = type("_Function", (_c.CFuncPtr,), {"_flags_": flags, "_restype_": _Int})
    return kind((name, _libc)) if hasattr(_libc, name) else None


def words(*values: int) -> tuple[Any, ...]:
    return tuple(map(_UnsignedLong, values))


def thread_id_address() -> int:
    """Where glibc keeps the main thread's id. 0 under musl, or if the kernel hides it."""
    address = _UnsignedLong()
    _prctl(_PR_GET_TID_ADDRESS, _c.addressof(address), 0, 0, 0)
    holds_id = address.value and _Int.from_address(address.value).value == os.getpid()
    return address.value if holds_id else 0


def rename_process(name: bytes) -> None:
    """Changes this process's name and command line, where /proc says where that is."""
    try:
        write("/proc/self/comm", name)
        start, end = map(int, read("/proc/self/stat").rpartition(b")")[2].split()[45:47])
    except (OSError, ValueError):
        return
    if start and end > start + len(name):
        character: Any = type("_Character", (_c._SimpleCData,), {"_type_": "c"})
        (character * (end - start)).from_address(start).raw = name.ljust(end - start, b"\0")


def _describe_filter(program: bytes) -> Any:
    """A struct sock_fprog."""
    instructions = (_Int * (len(program) // 4)).from_buffer_copy(program)
    fields = _struct.pack("HP", len(program) // 8, _c.addressof(instructions))
    described = (_UnsignedLong * 2).from_buffer_copy(fields)
    described.instructions = instructions  # which keeps them alive
    return described


def add_filter(program: bytes) -> bool:
    """Adds a seccomp filter to those in force. A further filter can only refuse more."""
    mode_filter = 2
    described = _describe_filter(program)
    return bool(_prctl(PR_SET_SECCOMP, mode_filter, _c.addressof(described), 0, 0) == 0)


def seccomp(call_number: int, flags: int, program: bytes) -> int:
    """Adds a filter by the system call, which takes flags and may return a descriptor, or -1."""
    set_mode_filter = 1
    described = _describe_filter(program)
    numbers = map(_UnsignedLong, (call_number, set_mode_filter, flags))
    return int(_libc.syscall(*numbers, described))


def connect(fd: int, address: bytes) -> int:
    """Returns 0 or an errno."""
    return int(_c.get_errno()) if _libc.connect(fd, address, len(address)) else 0


def _checked(result: int, subject: str | None = None) -> int:
    if result < 0:
        raise OSError(_c.get_errno(), os.strerror(_c.get_errno()), subject)
    return result


def unshare(flags: int) -> None:
    _checked(_libc.unshare(flags), "unshare")


def copy_shared_pages(start: int, length: int) -> None:
    """Takes this process's own copy of memory that it shares by a fork. From Linux 5.14."""
    _libc.madvise(*words(start, length), _MADV_POPULATE_WRITE)


def mount(kind: str, path: str, flags: int, options: str = "") -> None:
    """Mounts a new file system that needs no device."""
    name = kind.encode()
    _checked(_libc.mount(name, path.encode(), name, _UnsignedLong(flags), options.encode()), path)


def drop_capabilities() -> None:
    """Empties every set, the bounding one too."""
    for capability in range(int(read("/proc/sys/kernel/cap_last_cap")) + 1):
        prctl(_PR_CAPBSET_DROP, capability)
    header, empty_sets = (_Int * 2)(_CAPABILITY_VERSION_3, 0), (_Int * 6)()
    _checked(_libc.capset(header, empty_sets), "capset")


def memory_file(data: bytes) -> int:
    """A descriptor that reads as `data`. Some builds of Python have no os.memfd_create."""
    fd = _checked(_libc.memfd_create(b"sandboxd", _MFD_CLOEXEC))
    write_all(fd, data)
    os.lseek(fd, 0, os.SEEK_SET)
    return fd


def signal_descriptor(number: int) -> int:
    """Blocks a signal, and returns a non-blocking signalfd for it."""
    _signal.pthread_sigmask(_signal.SIG_BLOCK, [number])
    mask = (_UnsignedLong * _SIGSET_WORDS)()
    _libc.sigaddset(mask, number)
    return _checked(_libc.signalfd(-1, mask, os.O_NONBLOCK | os.O_CLOEXEC))


def wait_ready(fd: int, milliseconds: int, writable: bool = False) -> bool:
    """Whether the descriptor becomes readable, or writable, within that time."""
    waiting = select.poll()
    waiting.register(fd, select.POLLOUT if writable else select.POLLIN)
    return bool(waiting.poll(milliseconds))


def unread(fd: int) -> int:
    """How many bytes are in a pipe, asked at either end."""
    return int.from_bytes(fcntl.ioctl(fd, _FIONREAD, bytes(4)), sys.byteorder)


def release_free_memory() -> None:
    if hasattr(_libc, "malloc_trim"):  # glibc's
        _libc.malloc_trim(0)


def flush_c_streams() -> None:
    _fflush(None)


def read(path: str) -> bytes:
    """A file of /proc or /sys; empty if it cannot be read."""
    try:
        fd = os.open(path, os.O_RDONLY)
    except OSError:
        return b""
    try:
        data = b""
        while more := os.read(fd, 4096):
            data += more
        return data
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


def write_all(fd: int, data: bytes | memoryview) -> None:
    done = os.write(fd, data)
    while done < len(data):
        done += os.write(fd, memoryview(data)[done:])


def remove_shared_memory() -> None:
    """Removes System V segments. They outlive their processes, and would burden later calls."""
    ipc_rmid = 0
    for line in read("/proc/sysvipc/shm").split(b"\n")[1:-1]:
        _libc.shmctl(int(line.split()[1]), ipc_rmid, None)


def number(path: str, key: bytes = b"") -> int:
    """The number that follows `key` in a file, or that starts it; 0 if there is none."""
    words = [b""] + read(path).split() + [b""]
    word = words[words.index(key) + 1] if key in words else b""
    return int(word) if word.isdigit() else 0

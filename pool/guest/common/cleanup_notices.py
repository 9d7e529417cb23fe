"""Notices about what a call leaves behind: killed processes, and files that fill a folder."""

from __future__ import annotations

import os
import time

from . import procs, syscalls

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Collection

_NAMED_MAX = 5
_COMMAND_MAX = 80  # characters
_START_WAIT = 0.05  # seconds for a process that has just been forked to become its program
_ENTRIES_MAX = 50_000  # entries examined in a full folder
_PYTHONS_OWN = (b"multiprocessing.resource_tracker", b"multiprocessing.forkserver")


def _survivors(parent: int, spared: Collection[int]) -> dict[int, bytes]:
    """Their command lines, by pid."""
    deadline = time.monotonic() + _START_WAIT
    while True:
        table = procs.scan()
        roots = [pid for pid in table if table[pid].parent == parent and pid not in spared]
        live = [pid for pid in procs.tree(table, roots) if not table[pid].ending]
        lines = {pid: syscalls.read(f"/proc/{pid}/cmdline") for pid in live}
        starting = any(table[pid].starting or not lines[pid] for pid in live)
        if not starting or time.monotonic() > deadline:
            return lines
        time.sleep(0.001)


def _name(line: bytes) -> str:
    if line.endswith(b"# sandboxd\0"):
        return "a fork of the script"
    if line.endswith(b"\0$_0\0"):
        return "a subshell of the command"
    return line.replace(b"\0", b" ").decode("utf-8", "replace").strip()[:_COMMAND_MAX]


def running_commands(parent: int, spared: Collection[int]) -> list[str]:
    """The descendants of `parent`, but for the trees of `spared`."""
    return [
        _name(line)
        for line in _survivors(parent, spared).values()
        if line and not any(name in line for name in _PYTHONS_OWN)
    ]


def join_commands(commands: list[str]) -> str:
    distinct = list(dict.fromkeys(commands))
    return "; ".join(distinct[:_NAMED_MAX]) + ("; and more" if distinct[_NAMED_MAX:] else "")


def describe_processes(parent: int, spared: Collection[int]) -> str | None:
    """The notice for what procs.kill_children() is about to kill, if that is anything."""
    if not (commands := running_commands(parent, spared)):
        return None
    count = "1 process was" if len(commands) == 1 else f"{len(commands)} processes were"
    return (
        f"{count} still running when the call ended, and killed: {join_commands(commands)}. "
        "Start it, use it and wait for it in one call, or start it with run_command's background "
        "if the profile has that."
    )


def _size(bytes_: int) -> str:
    return f"{bytes_ / (1 << 20):.1f} MiB" if bytes_ >= 1 << 20 else f"{bytes_ >> 10} KiB"


def describe_contents(folder: str) -> str:
    """The notice for a full folder: its largest entries."""
    used: dict[str, int] = {}
    pending = [(folder, "")]
    seen = 0
    while pending and seen < _ENTRIES_MAX:
        path, top = pending.pop()
        try:
            with os.scandir(path) as entries:
                for entry, _ in zip(entries, range(_ENTRIES_MAX - seen)):
                    seen += 1
                    blocks = entry.stat(follow_symlinks=False).st_blocks
                    used[top or entry.path] = used.get(top or entry.path, 0) + blocks * 512
                    if entry.is_dir(follow_symlinks=False):
                        pending.append((entry.path, top or entry.path))
        except OSError:  # it is locked, or another call has just removed it
            pass
    largest = sorted(used, key=used.__getitem__, reverse=True)[:_NAMED_MAX]
    named = ", ".join(f"{path} ({_size(used[path])})" for path in largest if used[path])
    if not named:
        return f"What filled {folder} is not there now, or it is a great many empty files."
    return f"The largest in {folder}: {named}."

"""A template: a process that holds imported modules, and forks workers that have them ready.

It takes requests from init on a socket, one at a time, and answers each. It runs no script.
"""

from __future__ import annotations

import _signal
import gc
import os
import sys

from ..common import daemon_link, folders, frames, prefault, procs, syscalls
from . import held_modules, import_recorder, imported, main, script

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, NoReturn

    from ..common.frames import Message

_LOAD_SECONDS = 60
_GATHER_AHEAD = 4  # imports of a module
_IMPORT_PATH = prefault.objects_of(held_modules, sys.modules["_frozen_importlib"])


def _set_policy(policy: int) -> None:
    """A batch process yields to one that wakes. Unlike `nice`, that can be undone for workers."""
    try:
        os.sched_setscheduler(0, policy, os.sched_param(0))
    except OSError:  # gVisor and musl
        pass


def _load(names: list[str]) -> Message:
    policy = procs.policy(0)
    _set_policy(os.SCHED_BATCH)
    _signal.alarm(_LOAD_SECONDS)
    path, sys.path[:] = list(sys.path), held_modules.search_path
    for name in names:
        parts = name.split(".")
        for prefix in (".".join(parts[: at + 1]) for at in range(len(parts))):
            try:
                import_recorder.load(prefix)
            except import_recorder.Refused as reason:
                return {"refused": prefix, "reason": str(reason)}
    sys.path[:] = path
    held = held_modules.held
    import_recorder.rest()
    for name in held:  # those that scripts name, and that take long to gather
        if name.count(".") <= 1 and "._" not in name and len(held[name].imports) >= _GATHER_AHEAD:
            if name in names and name not in held_modules.bundles:
                held_modules.bundles[name] = held_modules.Bundle(name)
    libraries = {n.partition(".")[0] for n in held if imported.is_library(held[n].module)}
    gc.collect()
    if libraries:  # the standard modules leave few free blocks
        prefault.fill_free_blocks()
    gc.freeze()
    syscalls.release_free_memory()
    _signal.alarm(0)
    _set_policy(policy)
    return {"libraries": sorted(libraries), "size": procs.private_memory(os.getpid())}


class Check:
    """Decides, in a worker that has just got its call, whether the held modules may serve it."""

    def __init__(self, packages: list[str]) -> None:
        self._packages = packages

    def warm_up(self) -> None:
        """Takes ahead of the call the page faults that checking and importing would take in it."""
        self.objection({}, b"import")
        prefault.touch(_IMPORT_PATH)
        for name in self._packages:
            if name in held_modules.bundles:
                held_modules.bundles[name].modules.copy()

    def objection(self, request: Message, source: bytes) -> str | None:
        try:
            if held_modules.has_changed(held_modules.files):
                return "outdated"
            words = imported.words(source) if self._packages else set()
            folder = os.path.dirname(request.get("script_path") or "") or folders.WORKSPACE
            return "shadowed" if held_modules.is_shadowed(words, folder) else None
        except OSError:
            return "shadowed"


def _fork_worker(settings: Message, request: Message, ends: tuple[int, ...]) -> Message:
    """Forks twice, so that the worker becomes init's child like any other."""
    answer, tell = os.pipe()
    try:
        if (middle := os.fork()) == 0:
            try:
                if (pid := os.fork()) == 0:
                    os.environ.update(request["variables"])
                    check = Check(request["packages"])
                    main.serve(settings, ends, max(tell, *ends), check)
                os.write(tell, b"%d" % pid)
            finally:
                os._exit(0)
        os.waitpid(middle, 0)
        return {"pid": int(os.read(answer, 16)) if syscalls.wait_ready(answer, 0) else 0}
    finally:
        for fd in (answer, tell, *ends):
            os.close(fd)


def _prepare(settings: Message, socket_fd: int, highest_fd: int) -> None:
    output = syscalls.memory_file(b"")
    main.keep_only((output, output, socket_fd, socket_fd), max(highest_fd, output, socket_fd))
    main.detach(settings)
    script.enter_workspace()
    for path in sys.path:
        if imported.is_read_only(path if os.path.exists(path) else os.path.dirname(path)):
            held_modules.search_path.append(path)
            held_modules.files[path] = held_modules.signature(path)
    for finder in filter(None, sys.path_importer_cache.values()):
        getattr(finder, "invalidate_caches", int)()
    sys.meta_path.insert(0, held_modules.Finder)
    import_recorder.begin()


def serve(settings: Message, socket: Any, highest_fd: int, ancillary_size: int) -> NoReturn:
    """Runs in the child of init's fork."""
    try:
        _prepare(settings, socket.fileno(), highest_fd)
        socket.detach()
        link = type(socket)(socket.family, socket.type, 0, daemon_link.INCOMING)
        while True:
            data, ancillary, _, _ = link.recvmsg(frames.READ_SIZE, ancillary_size)
            request = frames.head(data)
            if "load" in request:
                answer = _load(request["load"])
            else:
                ends = tuple(memoryview(ancillary[0][2]).cast("i"))
                answer = _fork_worker(settings, request, ends)
            link.send(frames.encode(answer))
    finally:
        os._exit(1)

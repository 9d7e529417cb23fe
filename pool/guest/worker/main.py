"""A worker: the process that init forks ahead of a call, and that then serves it."""

from __future__ import annotations

import _signal
import _thread
import fcntl
import os
import resource
import sys

from ..codemode import install as codemode
from ..common import (
    cleanup_notices,
    daemon_link,
    folders,
    frames,
    prefault,
    procs,
    syscalls,
    write_order,
)
from . import (
    figures,
    import_advice,
    import_hook,
    imported,
    reimport,
    script,
    script_exit,
    streams,
)

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, NoReturn

    from ..common.frames import Message

_UNFLUSHED = 120  # Python's exit status when its standard streams cannot be flushed
_NICEST = 19
_DRY_SCRIPT = b"a = [1, 'b']\nprint(f'{a}'[:0], end='') or None\n"
_PLACES = (
    1,
    2,
    daemon_link.INCOMING,
    daemon_link.OUTGOING,
    0,
    daemon_link.SHELL_STATE,
    daemon_link.SHELL_SCRIPT,
)
_call_path: list[object] = []  # the code of calls that warm_up() cannot run
_has_state_of_init = True  # a fork server has dropped it for its workers


def prepare_workers() -> None:
    """Loads the common operations other than Python, so that later workers have them ready."""
    if not _call_path:
        from . import operations

        _call_path.extend(operations.COMMON_PATH)
        own = sys.modules[__name__]
        _call_path.extend(prefault.objects_of(own, daemon_link, script_exit, streams))


def keep_only(ends: tuple[int, ...], highest_fd: int) -> None:
    first_free = max(_PLACES[: len(ends)]) + 1
    copies = [(fcntl.fcntl(fd, fcntl.F_DUPFD, first_free), to) for fd, to in zip(ends, _PLACES)]
    for copy, to in copies:
        os.dup2(copy, to, inheritable=to < 3)
    os.closerange(3, daemon_link.INCOMING)
    os.closerange(first_free, max(highest_fd, copies[-1][0]) + 1)


def _become_subreaper() -> None:
    try:
        syscalls.prctl(syscalls.PR_SET_CHILD_SUBREAPER, 1)
    except OSError:  # an old gVisor: orphans are then reparented to init, which kills them early
        pass


def _drop_state_of_init() -> None:
    _signal.set_wakeup_fd(-1)
    _signal.signal(_signal.SIGCHLD, _signal.SIG_DFL)
    _signal.pthread_sigmask(_signal.SIG_UNBLOCK, [write_order.SIGNAL])
    syscalls.prctl(syscalls.PR_SET_DUMPABLE, 1)  # or it could not write its own file in /proc
    try:
        syscalls.write("/proc/self/oom_score_adj", b"1000")
    except OSError:  # gVisor has no such file, and no OOM killer that would read it
        pass
    # Until it has a call, the code of other calls must not look into it or change it.
    syscalls.prctl(syscalls.PR_SET_DUMPABLE, 0)


def own_allowances(settings: Message) -> dict[str, object]:
    """What detach() sets, in the form of procs.allowances()."""
    limits: dict[str, object] = {name: (most, most) for name, most in settings["rlimits"].items()}
    return {**limits, "nice": _NICEST} if settings["throttled"] else limits


def detach(settings: Message) -> None:
    """Drops the state of init that code must not have, and applies a call's limits."""
    global _has_state_of_init
    os.setsid()
    if _has_state_of_init:
        _has_state_of_init = False
        _drop_state_of_init()
    if settings["throttled"]:  # init shares the CPU quota, and needs some of it to stop a run
        os.setpriority(os.PRIO_PROCESS, 0, _NICEST)
    for name, value in settings["rlimits"].items():
        resource.setrlimit(getattr(resource, name), (value, value))


def _reseed() -> None:
    """Reseeds preloaded random generators, which would give every call the same numbers."""
    for name in ("numpy.random", "torch"):
        if name in sys.modules:
            sys.modules[name].seed()


def _usage() -> tuple[float, int]:
    """CPU seconds and peak bytes, of this process and of the children that it has reaped."""
    own = resource.getrusage(resource.RUSAGE_SELF)
    reaped = resource.getrusage(resource.RUSAGE_CHILDREN)
    cpu = own.ru_utime + own.ru_stime + reaped.ru_utime + reaped.ru_stime
    return cpu, max(own.ru_maxrss, reaped.ru_maxrss) * 1024


def _run_source(request: Message, source: bytes, interpreter: script.Interpreter) -> int:
    argv = request.get("script_argv")
    if not argv or argv[0] == "-c":
        return interpreter.run_code(source, argv)
    if request.get("script_bytes"):
        source = source.decode().encode("latin-1")
    return interpreter.run_file(source, argv, request.get("script_path"))


def _run_python(request: Message, source: bytes, interpreter: script.Interpreter) -> int:
    codemode.begin(request, vars(interpreter.module))
    streams.give_python_input(request.get("stdin", ""), interpreter.lasting)
    if b"os.write" in source:
        streams.keep_order_of_os_write()
    if interpreter.lasting and (b"import" in source or reimport.is_watching()):
        reimport.refresh()
    status = _run_source(request, source, interpreter)
    if interpreter.lasting:
        codemode.end()
        reimport.report_outdated(vars(interpreter.module))
    figures.finish_call()
    if b"__file__" in source and interpreter.left_files():
        daemon_link.report(
            notice="Files beside __file__ do not last. Write to /workspace to keep them."
        )
    if interpreter.uncaught in (ImportError, ModuleNotFoundError):
        daemon_link.report(notice=import_advice.advice())
    return status


def _perform(request: Message, body: bytes) -> int:
    # Operations import library modules, which a file in the workspace must not shadow.
    sys.path.remove(folders.WORKSPACE)
    from . import operations

    return operations.perform(request, body)


def _fork_by_default(module: Any) -> None:
    """From Python 3.14, a child would run the last script again, and lack a context's functions."""
    if default := getattr(module, "_default_context", None):
        default._default_context = default.get_context("fork")


def _reset_multiprocessing() -> None:
    """multiprocessing's own processes were killed with the rest, and must be started anew."""
    for module, name in ("resource_tracker", "_resource_tracker"), ("forkserver", "_forkserver"):
        helper = getattr(sys.modules.get("multiprocessing." + module), name, None)
        for field in "_fd", "_pid", "_forkserver_pid":
            if hasattr(helper, field):
                setattr(helper, field, None)
    # A new tracker would complain of names that it never saw. It is killed too, and need not know.
    if tracker := sys.modules.get("multiprocessing.resource_tracker"):
        vars(tracker).update(unregister=lambda *_: None)


def _conclude(settings: Message, interpreter: script.Interpreter, status: int) -> Message:
    # Measured before the code's exit, which deletes temporary files and joins threads.
    summary: Message = {"exit": status, "full": folders.full()}
    summary["out_of_space"] = interpreter.out_of_space
    if settings["sampled"]:
        summary["out_of_memory"] = interpreter.uncaught is MemoryError
        summary["tasks"] = procs.tasks(procs.scan())

    forked = os.getpid() != daemon_link.owner
    if interpreter.lasting and not forked:
        script_exit.flush_standard_streams()
        if procs.has_children():
            if notice := cleanup_notices.describe_processes(daemon_link.owner, ()):
                daemon_link.report(notice=notice)
            procs.kill_children(daemon_link.owner, ())
            _reset_multiprocessing()
    else:
        if len(sys.modules) > interpreter.inherited_modules + len(imported.given):
            summary["imported"] = imported.report(interpreter.inherited_modules)
        summary["exit"] = status if interpreter.close() else _UNFLUSHED
        summary["exiting"] = forked or _thread._count() > 0 or procs.has_children()
    summary["cpu"], summary["peak"] = _usage()
    return summary


def _serve_one(settings: Message, interpreter: script.Interpreter, held: Any) -> None:
    request, body = daemon_link.receive_call()
    if not interpreter.lasting:
        syscalls.prctl(syscalls.PR_SET_DUMPABLE, 1)
    script.enter_workspace()
    other_python = None
    if settings["virtual_env"] and request["op"] in ("python", "command"):
        from . import virtual_env

        other_python = virtual_env.prepare(request)
    if held and (objection := held.objection(request, body)):
        daemon_link.send(frames.DECLINE, {"objection": objection})
        return
    if "context" in request and request["op"] == "python" and not interpreter.lasting:
        interpreter.lasting = True
        reimport.install()
        import_hook.when_loaded("multiprocessing.context", _fork_by_default)

    if other_python:
        status = virtual_env.run_with(other_python, request, body, interpreter.folder)
    elif request["op"] == "python":
        status = _run_python(request, body, interpreter)
    else:
        status = _perform(request, body)

    try:
        summary = _conclude(settings, interpreter, status)
        status = summary["exit"]
        daemon_link.send(frames.DONE, summary)
    except (
        Exception
    ):  # the code closed the pipe to init or broke the os module; init will see the exit
        os._exit(status)
    if summary.get("exiting"):
        os._exit(status)


def warm_up(folder: str, source: bytes = _DRY_SCRIPT) -> None:
    """Makes a dry run of a call, so that the page faults happen before a real one comes."""
    script.enter_workspace()
    interpreter = script.Interpreter(folder)
    interpreter.on_interrupt = _signal.SIG_DFL  # init passes over a spare that a signal is killing
    _run_python(frames.warm_up({"window": 0, "servers": {}}), source, interpreter)
    interpreter.discard()
    prefault.touch(_call_path)
    frames.warm_up({"full": folders.full(), "exiting": procs.has_children(), "usage": _usage()})


def serve(settings: Message, ends: tuple[int, ...], highest_fd: int, held: Any = None) -> NoReturn:
    """Runs in the child of init's fork. Init kills a worker that has nothing more to do.

    `ends` are its stdout, its stderr, its pipes from and to init, and perhaps its stdin and a
    lasting shell's two files.
    `held` is a template.Check, if a template has forked it.
    """
    try:
        keep_only(ends, highest_fd)
        detach(settings)
        _become_subreaper()
        _reseed()
        streams.keep_order()
        daemon_link.owner = os.getpid()
        folder = folders.of_worker(daemon_link.owner)
        try:
            os.mkdir(folder)
            # With no call waiting, there is time for a dry run.
            wait = settings["call_wait"]
            if not settings["hurried"] and not syscalls.wait_ready(daemon_link.INCOMING, wait):
                warm_up(folder)
                if held:
                    held.warm_up()
        except OSError:  # the code of an earlier call filled or locked the folder above
            pass
        sys.path.insert(0, folders.WORKSPACE)
        interpreter = script.Interpreter(folder)
        while True:
            _serve_one(settings, interpreter, held)
    except BaseException as error:
        os.write(2, f"sandboxd: the worker failed: {error!r}\n".encode("utf-8", "replace"))
    finally:
        os._exit(1)

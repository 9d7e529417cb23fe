"""run_command: one program, or one line for the sandbox's shell."""

from __future__ import annotations

import _signal
import errno
import fcntl
import os

from ..common import daemon_link, folders, frames, procs, syscalls
from . import streams

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, NoReturn

    from ..common.frames import Message

# As shells have them.
_CANNOT_RUN = 126
_NOT_FOUND = 127

_PATH_MAX = 4096
_TIOCSCTTY = 0x540E
# An ignored signal would stay so in the program.
_IGNORED_BY_PYTHON = (_signal.SIGPIPE, _signal.SIGXFSZ)
# A terminal whose size nobody gave is read as text, which has no pages and no redrawn prompts.
_FOR_A_MODEL = {"PAGER": "cat", "GIT_PAGER": "cat", "PYTHON_BASIC_REPL": "1"}


def _has_bash() -> bool:
    """Agents write bash, whatever they are told."""
    return os.access("/bin/bash", os.X_OK)


def _prepare_shell(command: str, cwd_file: int | None = None) -> list[str]:
    """Returns the shell's arguments. They do not hold the command, or `pgrep -f` would find it.

    The shell writes the folder in which it ends to the descriptor `cwd_file`.
    """
    fd = syscalls.memory_file(command.encode())
    os.set_inheritable(fd, True)
    has_bash = _has_bash()
    text = f'"$(</dev/fd/{fd})"' if has_bash else f'"$(/bin/cat <&{fd})"'
    if has_bash and command.endswith("\n"):  # which $() drops
        text += r"$'\n'"
    script = f"eval {text} {fd}<&-"
    if cwd_file is not None:
        os.set_inheritable(cwd_file, True)
        # Not in $_0, where "?" would match the names of files.
        os.environ["_1"] = (
            f'__sandboxd_end() {{ set -- "$?"; command pwd -P >&{cwd_file} || :; return $1; }}'
        )
        script = f'eval "$_1"; unset _1; {script} {cwd_file}>&-; {{ __sandboxd_end; }} 2>/dev/null'
    os.environ["_0"] = f"eval unset _0; {script}"
    return ["/bin/bash" if has_bash else "/bin/sh", "-c", "$_0"]


def _explain(program: str, error: OSError) -> str:
    if error.errno == errno.ENOENT and "/" not in program:
        hint = "; for a whole line, use 'command' instead of 'argv'" if " " in program else ""
        return f"Program '{program}' was not found on PATH ({os.environ.get('PATH')}){hint}"
    if error.errno == errno.ENOEXEC:
        return f"Cannot run '{program}': it is not a program, and has no #! line"
    if error.errno == errno.E2BIG:
        return "The arguments or variables are too long; pass long text in a file, or as 'stdin'"
    return f"Cannot run '{program}': {error.strerror}"


def _exit_code(status: int) -> int:
    code = os.waitstatus_to_exitcode(status)
    return code if code >= 0 else 128 - code


def _enter(request: Message) -> None:
    try:
        os.chdir(request.get("cwd") or ".")
    except OSError as error:
        raise daemon_link.Failure(
            f"Cannot use '{request['cwd']}' as cwd: {error.strerror}", 1
        ) from error
    os.environ.update(request.get("env", {}))


def _replace_self(argv: list[str]) -> NoReturn:
    for number in _IGNORED_BY_PYTHON:
        _signal.signal(number, _signal.SIG_DFL)
    os.execvp(argv[0], argv)


def _spawn_on_terminal(argv: list[str]) -> int:
    """Standard input is the terminal. The program leads a session on it, unless it is partial."""
    from ..common import terminal_modes

    if is_partial := terminal_modes.is_partial:
        from . import foreground
    if child := foreground.fork() if is_partial else os.fork():
        return child
    try:
        if not is_partial:
            os.setsid()
            fcntl.ioctl(0, _TIOCSCTTY, 0)
        os.dup2(0, 1)
        os.dup2(0, 2)
        _replace_self(argv)
    except OSError as error:
        os.write(2, _explain(argv[0], error).encode() + b"\n")
        os._exit(_NOT_FOUND if error.errno == errno.ENOENT else _CANNOT_RUN)


def _spawn(argv: list[str], leads_group: bool) -> int:
    group: dict[str, Any] = {"setpgroup": 0} if leads_group else {}
    try:
        return os.posix_spawnp(argv[0], argv, os.environ, setsigdef=_IGNORED_BY_PYTHON, **group)
    except OSError as error:
        status = _NOT_FOUND if error.errno == errno.ENOENT else _CANNOT_RUN
        raise daemon_link.Failure(_explain(argv[0], error), status) from error


def _wait_for_all() -> int:
    """Returns the exit code of the last."""
    status = 0
    try:
        while True:
            status = os.wait()[1]
    except ChildProcessError:
        return _exit_code(status)


def _report_cwd(cwd_file: int) -> None:
    if folder := os.pread(cwd_file, _PATH_MAX, 0)[:-1].decode(errors="replace"):
        daemon_link.report(cwd=os.path.relpath(folder, os.path.realpath(folders.WORKSPACE)))


def _wait(child: int, request: Message, cwd_file: int | None) -> int:
    while (ended := os.wait())[0] != child:  # the others are orphans that this worker inherited
        pass
    code = _exit_code(ended[1])
    if "server" in request:  # it is gone, whatever it has left running
        return code
    if cwd_file is not None:
        _report_cwd(cwd_file)
    if "background" in request:
        _wait_for_all()
    elif "may_leave" in request and procs.has_children():
        daemon_link.send(frames.STATUS, {"exit": code})
        return _wait_for_all()
    return code


def _become_shell(name: str) -> NoReturn:
    from . import shell

    argv = _prepare_shell(shell.lasting(name, _has_bash()))
    for fd in range(daemon_link.INCOMING, daemon_link.SHELL_SCRIPT + 1):
        os.set_inheritable(fd, True)
    _replace_self(argv)


def _prepare(request: Message, cwd_file: int | None) -> list[str]:
    variables = _FOR_A_MODEL if "tty" in request and "rows" not in request else {}
    if "context" in request:
        from . import shell

        os.set_inheritable(daemon_link.SHELL_SCRIPT, True)
        return _prepare_shell(shell.for_one_command(request["context"], _has_bash(), variables))
    os.environ.update(variables)
    _enter(request)
    if "argv" in request:
        return list(request["argv"])
    return _prepare_shell(request["command"], cwd_file)


def run(request: Message, stdin: bytes) -> int:
    if "context" in request and request.keys().isdisjoint(("background", "tty")):
        _become_shell(request["context"])
    if "background" in request or "may_leave" in request:
        syscalls.rename_process(b"sandboxd")  # or `pkill -f python` would end other commands too
    if stdin:
        streams.give_input(stdin)
    cwd_file = syscalls.memory_file(b"") if "reports_cwd" in request else None
    argv = _prepare(request, cwd_file)
    child = _spawn_on_terminal(argv) if "tty" in request else _spawn(argv, "background" in request)
    return _wait(child, request, cwd_file)

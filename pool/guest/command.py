"""run_command: one program, or one line for the sandbox's shell."""

from __future__ import annotations

import _signal
import errno
import os

from . import kernel, link

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .wire import Message

# As shells have them.
_CANNOT_RUN = 126
_NOT_FOUND = 127


def _arguments(request: Message) -> list[str]:
    if "argv" in request:
        return list(request["argv"])
    # Agents write bash, whatever they are told.
    shell = "/bin/bash" if os.access("/bin/bash", os.X_OK) else "/bin/sh"
    return [shell, "-c", request["command"]]


def _give_input(data: bytes) -> None:
    fd = os.memfd_create("stdin")
    kernel.write_all(fd, data)
    os.lseek(fd, 0, os.SEEK_SET)
    os.dup2(fd, 0)


def _explain(program: str, error: OSError) -> str:
    if error.errno == errno.ENOENT and "/" not in program:
        hint = "; for a whole line, use 'command' instead of 'argv'" if " " in program else ""
        return f"Program '{program}' was not found on PATH ({os.environ.get('PATH')}){hint}"
    if error.errno == errno.ENOEXEC:
        return f"Cannot run '{program}': it is not a program, and has no #! line"
    if error.errno == errno.E2BIG:
        return "The command is too long; put it in a script with write_file, and run that"
    return f"Cannot run '{program}': {error.strerror}"


def run(request: Message, stdin: bytes) -> int:
    try:
        os.chdir(request.get("cwd") or ".")
    except OSError as error:
        raise link.Failure(f"Cannot use '{request['cwd']}' as cwd: {error.strerror}", 1) from error
    os.environ.update(request.get("env", {}))
    if stdin:
        _give_input(stdin)

    argv = _arguments(request)
    try:
        # Python ignores these two, and an ignored signal would stay so in the program.
        ignored = (_signal.SIGPIPE, _signal.SIGXFSZ)
        child = os.posix_spawnp(argv[0], argv, os.environ, setsigdef=ignored)
    except OSError as error:
        status = _NOT_FOUND if error.errno == errno.ENOENT else _CANNOT_RUN
        raise link.Failure(_explain(argv[0], error), status) from error

    while (ended := os.wait())[0] != child:  # the others are orphans that fell to us
        pass
    code = os.waitstatus_to_exitcode(ended[1])
    return code if code >= 0 else 128 - code

"""run_command: one program, or one line for the sandbox's shell."""

from __future__ import annotations

import _signal
import errno
import os

from ..common import daemon_link, syscalls
from . import streams

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ..common.frames import Message

# As shells have them.
_CANNOT_RUN = 126
_NOT_FOUND = 127


def _prepare_shell(command: str) -> list[str]:
    """Returns the shell's arguments. They do not hold the command, or `pgrep -f` would find it."""
    fd = syscalls.memory_file(command.encode())
    os.set_inheritable(fd, True)
    # Agents write bash, whatever they are told.
    has_bash = os.access("/bin/bash", os.X_OK)
    text = f'"$(</dev/fd/{fd})"' if has_bash else f'"$(/bin/cat <&{fd})"'
    if has_bash and command.endswith("\n"):  # which $() drops
        text += r"$'\n'"
    os.environ["_0"] = f"eval unset _0; eval {text} {fd}<&-"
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


def run(request: Message, stdin: bytes) -> int:
    try:
        os.chdir(request.get("cwd") or ".")
    except OSError as error:
        raise daemon_link.Failure(
            f"Cannot use '{request['cwd']}' as cwd: {error.strerror}", 1
        ) from error
    os.environ.update(request.get("env", {}))
    if stdin:
        streams.give_input(stdin)

    argv = list(request["argv"]) if "argv" in request else _prepare_shell(request["command"])
    try:
        # Python ignores these two, and an ignored signal would stay so in the program.
        ignored = (_signal.SIGPIPE, _signal.SIGXFSZ)
        child = os.posix_spawnp(argv[0], argv, os.environ, setsigdef=ignored)
    except OSError as error:
        status = _NOT_FOUND if error.errno == errno.ENOENT else _CANNOT_RUN
        raise daemon_link.Failure(_explain(argv[0], error), status) from error

    while (ended := os.wait())[0] != child:  # the others are orphans that this worker inherited
        pass
    code = os.waitstatus_to_exitcode(ended[1])
    return code if code >= 0 else 128 - code

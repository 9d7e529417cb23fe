"""The state that a lasting shell saves after each command: a script that sets it all again."""

from __future__ import annotations

PROXY = "# proxy "  # the first line, with the ports of the shell's proxy and services
PORTS_VARIABLE = "SANDBOXD_PORTS"  # has those, if there are services
COMPLETE = "# end"  # the last line
EXITED = "# exited"  # in place of it all
OUTDATED = "# outdated"  # follows a state if a later one could not be saved
SIZE_MAX = 1 << 20

_FUNCTIONS = "# functions"
# Options come before functions, since extglob changes how those are parsed.
SAVE_BASH = (
    'builtin echo "shopt -s ${BASHOPTS//:/ }"; builtin declare -p; '
    f'builtin echo "{_FUNCTIONS}"; builtin declare -f; builtin alias -p; builtin umask -p; '
    'builtin echo "set -o ${SHELLOPTS//:/ -o }"'
)
SAVE_SH = "set; export -p; set +o"

_OWN_VARIABLES = frozenset(
    b"_ BASH BASHOPTS BASHPID BASH_ALIASES BASH_ARGC BASH_ARGV BASH_ARGV0 BASH_CMDS BASH_COMMAND "
    b"BASH_EXECUTION_STRING BASH_LINENO BASH_MONOSECONDS BASH_REMATCH BASH_SOURCE BASH_SUBSHELL "
    b"BASH_TRAPSIG BASH_VERSINFO BASH_VERSION COMP_WORDBREAKS DIRSTACK EPOCHREALTIME EPOCHSECONDS "
    b"EUID FUNCNAME GROUPS HISTCMD LINENO PIPESTATUS PPID RANDOM SECONDS SHELLOPTS SRANDOM "
    b"UID SANDBOXD_PORTS".split()
)


def quote(text: str) -> str:
    """For a POSIX shell. Importing shlex would bring re into init."""
    return "'" + text.replace("'", "'\\''") + "'"


def is_whole(state: bytes) -> bool:
    return state == f"{EXITED}\n".encode() or state.endswith(f"\n{COMPLETE}\n".encode())


def _is_own_variable(line: bytes) -> bool:
    words = line.split(b" ", 2)
    return words[0] == b"declare" and words[-1].partition(b"=")[0] in _OWN_VARIABLES


def _with_ports(state: bytes, before: bytes, ports: dict[bytes, bytes]) -> bytes:
    """Replaces in one pass, since a new port may be another's old one."""
    first, *pieces = state.split(before)
    for index, piece in enumerate(pieces):
        rest = piece.lstrip(b"0123456789")
        port = piece[: len(piece) - len(rest)]
        pieces[index] = ports.get(port, port) + rest
    return before.join([first, *pieces])


def restorable(state: bytes, ports: bytes) -> bytes:
    """The state for a new shell, which sets some of it itself, and which has other ports."""
    first, _, state = state.partition(b"\n")
    old = first.removeprefix(PROXY.encode())
    moved = dict(zip(filter(bytes.isdigit, old.split()), ports.split()))
    for before in (b"//127.0.0.1:", b".proxyPort="):
        state = _with_ports(state, before, moved)
    variables, mark, rest = state.partition(f"\n{_FUNCTIONS}\n".encode())
    variables = b"\n".join(line for line in variables.split(b"\n") if not _is_own_variable(line))
    rest = mark + rest
    before, is_defined, after = rest.partition(b"\nexit () \n")  # POSIX mode would refuse it
    return variables + (before + b"\n" + after.partition(b"\n}\n")[2] if is_defined else rest)

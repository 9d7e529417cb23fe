"""The script that a lasting shell runs. init/shells.py is its other end.

The script restores the saved state, and then repeats: evaluate a command, save the state, report
the status, and wait. It is one line, so that an error in a command has that command's line number.
"""

from __future__ import annotations

import os

from ..common import daemon_link, folders, frames, syscalls
from ..common.shell_words import quote

_STATE = f"/dev/fd/{daemon_link.SHELL_STATE}"
_SCRIPT = f"/dev/fd/{daemon_link.SHELL_SCRIPT}"
_STATE_MAX = 16 << 20
_EXITED = "# exited"
_PROXY = b"# proxy "

# The shell sets these itself, as it does all that start with BASH.
_OWN_VARIABLES = frozenset(
    b"_ COMP_WORDBREAKS DIRSTACK EPOCHREALTIME EPOCHSECONDS EUID FUNCNAME GROUPS HISTCMD LINENO "
    b"PIPESTATUS PPID RANDOM SECONDS SHELLOPTS SRANDOM UID".split()
)

# Options come before functions, since extglob changes how those are parsed.
_SAVE_BASH = (
    'builtin echo "shopt -s ${BASHOPTS//:/ }"; builtin declare -p; builtin declare -f; '
    'builtin alias -p; builtin umask -p; builtin echo "set -o ${SHELLOPTS//:/ -o }"'
)
_SAVE_SH = "set; export -p; set +o"


def _port() -> str:
    """Of this worker's proxy."""
    return os.environ.get("https_proxy", "").rpartition(":")[2]


def _is_own(line: bytes) -> bool:
    words = line.split(b" ", 2)
    name = words[-1].partition(b"=")[0]
    return words[0] == b"declare" and (name in _OWN_VARIABLES or name.startswith(b"BASH"))


def restorable(state: bytes, port: bytes) -> bytes:
    """The saved state as a script for a new shell, whose proxy has another port."""
    first, _, state = state.partition(b"\n")
    old = first.removeprefix(_PROXY)
    if old.isdigit() and port:
        state = state.replace(b"//127.0.0.1:" + old, b"//127.0.0.1:" + port)
        state = state.replace(b".proxyPort=" + old, b".proxyPort=" + port)
    return b"\n".join(line for line in state.split(b"\n") if not _is_own(line))


def _restore(name: str, port: str) -> str:
    """The first part of the script. If the folder has gone, the command must not run elsewhere."""
    size = os.fstat(daemon_link.SHELL_STATE).st_size
    state = os.pread(daemon_link.SHELL_STATE, min(size, _STATE_MAX), 0)
    if state.startswith(_EXITED.encode()):
        daemon_link.report(notice=f"Shell '{name}' had exited, so this is a new one.")
    if not state.startswith(_PROXY):
        return f". {_SCRIPT}"
    os.environ.clear()
    fd = syscalls.memory_file(restorable(state, port.encode()))
    os.set_inheritable(fd, True)
    refusal = (
        f'cd {quote(folders.WORKSPACE)}; echo "Nothing was run, because the folder '
        '$__sandboxd_folder is gone. The shell is now in $PWD." >&2; false'
    )
    return (
        f"{{ . /dev/fd/{fd}; exec {fd}<&-; . {_SCRIPT}; __sandboxd_folder=$PWD; "
        f'cd -- "$PWD" || __sandboxd_command={quote(refusal)}; }} 2>/dev/null'
    )


def script(name: str, has_bash: bool, is_lasting: bool) -> str:
    """One that is not lasting runs a single command, and saves nothing."""
    port = _port()
    start = ("shopt -s expand_aliases; " if has_bash else "") + _restore(name, port)
    if not is_lasting:
        return f'{start}; eval "$__sandboxd_command"'

    # Only bash takes descriptors above 9, and can so keep them from the command.
    wait, reply = daemon_link.INCOMING, daemon_link.OUTGOING
    by_number = "&" if has_bash else "/dev/fd/"
    hide = f"{wait}<&- {reply}>&- {daemon_link.SHELL_SCRIPT}<&-" if has_bash else ""
    header = frames.HEADER.pack(len('{"exit":255}'), frames.STATUS, 0)
    frame = "".join(f"\\{byte:03o}" for byte in header) + '{"exit":%3d}'
    save = f'command echo "{_PROXY.decode()}{port}"; {_SAVE_BASH if has_bash else _SAVE_SH}'
    evaluate = "eval" if has_bash else "command eval"  # or a syntax error would end sh
    # An exit for any other reason, such as a timeout or `set -e`, keeps the state.
    on_exit = f'echo "{_EXITED}" >|{_STATE}'
    if has_bash:
        start += '; exit() { __sandboxd_exit=${1-$?}; builtin exit "$__sandboxd_exit"; }'
        on_exit = f"if [[ -v __sandboxd_exit ]]; then {on_exit}; else __sandboxd_save; fi"
    return "; ".join(
        (
            start,
            f"__sandboxd_save() {{ {{ {save}; }} >|{_STATE}; }}",
            "__sandboxd_next() { __sandboxd_status=$?; unset __sandboxd_command; __sandboxd_save; "
            f"command printf {quote(frame)} $__sandboxd_status >{by_number}{reply}; "
            f"command read -r __sandboxd_input <{by_number}{wait} && . {_SCRIPT}; }}",
            "__sandboxd_last() { return ${__sandboxd_status:-0}; }",
            f"trap {quote(f'{{ {on_exit}; }} 2>/dev/null')} EXIT",
            "__sandboxd_started=",
            "while { ${__sandboxd_started:+__sandboxd_next}; } 2>/dev/null",
            "do { __sandboxd_started=1; __sandboxd_last && :; } 2>/dev/null",
            f'{evaluate} "$__sandboxd_command" <"$__sandboxd_input" {hide}',
            "done",
        )
    )

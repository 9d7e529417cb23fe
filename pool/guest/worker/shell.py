"""The script that a lasting shell runs. init/shell.py is its other end.

The script restores the saved state, and then repeats: evaluate a command, save the state, report
the status, and wait. It is one line, so that an error in a command has that command's line number.
"""

from __future__ import annotations

import os

from ..common import daemon_link, folders, frames, shell_state, syscalls
from ..common.shell_state import quote

_STATE = f"/dev/fd/{daemon_link.SHELL_STATE}"
_SCRIPT = f"/dev/fd/{daemon_link.SHELL_SCRIPT}"


def _port() -> str:
    """Of this worker's proxy, and then those of its services, with spaces between."""
    return (
        os.environ.get(shell_state.PORTS_VARIABLE)
        or os.environ.get("https_proxy", "").rpartition(":")[2]
    )


def _refuse(reason: str) -> str:
    """Puts an error in the place of the command, which would not find what it expects."""
    message = f'echo "Nothing was run, because {reason}. The shell is now in $PWD." >&2; false'
    return f"__sandboxd_command={quote(message)}"


def _restore(name: str, port: str) -> list[str]:
    state = os.pread(daemon_link.SHELL_STATE, 2 * shell_state.SIZE_MAX, 0)
    if state.startswith(shell_state.EXITED.encode()):
        daemon_link.report(notice=f"Shell '{name}' had exited, so this is a new one.")
    steps = [f". {_SCRIPT}"]
    if state.startswith(shell_state.PROXY.encode()):
        os.environ.clear()
        fd = syscalls.memory_file(shell_state.restorable(state, port.encode()))
        os.set_inheritable(fd, True)
        gone = _refuse("the folder $__sandboxd_folder is gone")
        steps = [
            f". /dev/fd/{fd}; command exec {fd}<&-; . {_SCRIPT}",
            "__sandboxd_folder=$PWD __sandboxd_before=${OLDPWD-}",
            f'command cd -- "$PWD" || {{ command cd {quote(folders.WORKSPACE)}; {gone}; }}',
            "OLDPWD=$__sandboxd_before",
        ]
    if state.endswith(shell_state.OUTDATED.encode()):
        lost = "the shell's latest state was lost: it was over 1 MiB, or could not be written"
        steps.append(_refuse(lost))
    return steps


def _report(key: str, has_bash: bool) -> str:
    """Sends init the status, and waits for the next script. Only bash has descriptors above 9."""
    by_number = "&" if has_bash else "/dev/fd/"
    header = frames.HEADER.pack(len(f'{{"{key}":255}}'), frames.STATUS, 0)
    frame = "".join(f"\\{byte:03o}" for byte in header) + f'{{"{key}":%3d}}'
    return (
        f"command printf {quote(frame)} $__sandboxd_status >{by_number}{daemon_link.OUTGOING} && "
        f"TMOUT= command read -r __sandboxd_input <{by_number}{daemon_link.INCOMING} && . {_SCRIPT}"
    )


def _definitions(port: str, has_bash: bool) -> list[str]:
    """Only `exit` drops the state. Any other end, such as a timeout or `set -e`, keeps it."""
    save = shell_state.SAVE_BASH if has_bash else shell_state.SAVE_SH
    save = (
        f'command echo "{shell_state.PROXY}{port}"; {save}; command echo "{shell_state.COMPLETE}"'
    )
    drop = f'command echo "{shell_state.EXITED}" >|{_STATE}'
    on_exit = (
        f'__sandboxd_status=$?; if [ "${{__sandboxd_exit-}}" ]; then {drop}; else __sandboxd_save; '
        f'fi; if [ "${{!:-}}" ]; then {_report("last", has_bash)} && eval "$__sandboxd_command"; fi'
    )
    exits = (
        f"exit() {{ __sandboxd_exit=${{1-$?}}; [[ $BASHPID != $$ ]] || {drop}; "
        'builtin exit "$__sandboxd_exit"; }'
        if has_bash
        else "trap '\\exit 143' TERM; alias exit='__sandboxd_exit=1 exit'"
    )
    return [
        f"__sandboxd_save() {{ {{ {save}; }} >|{_STATE}; }}",
        "__sandboxd_next() { __sandboxd_status=$?; unset __sandboxd_command; __sandboxd_save; "
        f"{_report('exit', has_bash)}; }}",
        "__sandboxd_last() { return ${__sandboxd_status:-0}; }",
        exits,
        f"trap {quote(f'{{ {on_exit}; }} 2>/dev/null')} EXIT",
    ]


def _quietly(steps: list[str]) -> str:
    """Also under `set -x`."""
    return f"{{ {'; '.join(steps)}; }} 2>/dev/null"


def for_one_command(name: str, has_bash: bool, variables: dict[str, str]) -> str:
    """A copy of the shell, which saves nothing."""
    steps = ["shopt -s expand_aliases"] * has_bash + _restore(name, _port())
    steps += [f"export {variable}={quote(value)}" for variable, value in variables.items()]
    return f'{_quietly(steps)}; eval "$__sandboxd_command"'


def lasting(name: str, has_bash: bool) -> str:
    port = _port()
    start = ["shopt -s expand_aliases"] * has_bash + _definitions(port, has_bash)
    start += [*_restore(name, port), "__sandboxd_started="]
    before = ["__sandboxd_started=1", "__sandboxd_last && :"]
    evaluate = 'eval "$__sandboxd_command" <"$__sandboxd_input"'
    if has_bash:
        before.insert(1, "builtin export -n ${!__sandboxd_@}")  # after `set -a`
    else:  # or a syntax error would end it
        evaluate = "command " + evaluate
    return (
        f"{_quietly(start)}; while {_quietly(['${__sandboxd_started:+__sandboxd_next}'])}; "
        f"do {_quietly(before)}; {evaluate}; done"
    )

"""The part of SETUP for `toolchains`: PATH, git's identity, and a `pip` that always exists.

It writes only to the sandbox's new tmpfs, and reads nothing that code can have written.
"""

from __future__ import annotations

import os
import sys

from ..common import folders, syscalls

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ..common.frames import Message

_COMMANDS = folders.PRIVATE + "/bin"
_FOUND = folders.PRIVATE + "/toolchains"  # `sandboxctl doctor` reads it
_GIT_CONFIG = folders.PRIVATE + "/gitconfig"
_INSTALLED = [f"{folders.HOME}/{name}/bin" for name in (".local", "go", ".cargo")]


def _give_git_identity(identity: dict[str, str]) -> None:
    """As the system's config, so that a repository's own name and email take precedence."""
    lines = ["[include]", "path = /etc/gitconfig", "[user]"]
    for key, value in identity.items():
        escaped = value.replace("\\", "\\\\").replace('"', '\\"')
        lines.append(f'{key} = "{escaped}"')
    syscalls.write(_GIT_CONFIG, "\n".join([*lines, ""]).encode())
    os.environ.setdefault("GIT_CONFIG_SYSTEM", _GIT_CONFIG)


def _find_pip() -> str | None:
    """A pip that another interpreter can run, since an environment made by uv has none."""
    for folder in sys.path:
        if os.path.isfile(runner := f"{folder}/pip/__pip-runner__.py"):
            return runner
    for folder in os.path.dirname(os.__file__) + "/ensurepip/_bundled", "/usr/share/python-wheels":
        for name in os.listdir(folder) if os.path.isdir(folder) else ():
            if name.startswith("pip-"):
                return f"{folder}/{name}/pip"
    return None


def _add_pip_commands() -> None:
    pip = _find_pip()
    arguments = "'" + pip.replace("'", "'\\''") + "'" if pip else "-m pip"
    os.makedirs(_COMMANDS, exist_ok=True)
    for name in "pip", "pip3":
        path = f"{_COMMANDS}/{name}"
        syscalls.write(path, os.fsencode(f'#!/bin/sh\nexec python3 {arguments} "$@"\n'))
        os.chmod(path, 0o755)


def apply(toolchains: Message, path_is_the_profiles: bool) -> None:
    for name, value in toolchains.get("env", {}).items():
        os.environ.setdefault(name, value)
    os.environ.setdefault("NPM_CONFIG_PREFIX", folders.HOME + "/.local")
    old = os.environ["PATH"].split(":")
    ours = [_COMMANDS, *_INSTALLED, *toolchains.get("path", ())]
    os.environ["PATH"] = ":".join(dict.fromkeys(old + ours if path_is_the_profiles else ours + old))
    _add_pip_commands()

    found = list(toolchains.get("found", ()))
    if identity := toolchains.get("git"):
        _give_git_identity(identity)
        found.append(f"git commits as {identity.get('name', '')} <{identity.get('email', '')}>")
    syscalls.write(_FOUND, "\n".join(found).encode())

"""With `toolchains`, a call runs in a virtual environment: the project's .venv, or one in HOME.

Code can write to both, so only a worker that has its call enters one. Init and templates never do.
"""

from __future__ import annotations

import os
import site
import sys

from ..common import daemon_link, folders, syscalls

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ..common.frames import Message

_VERSION = "python{}.{}".format(*sys.version_info)
_IN_HOME = f"{folders.HOME}/.venvs/{_VERSION}"
_PACKAGES = f"lib/{_VERSION}/site-packages"
_OWN_PYTHON = sys.executable
_OWN_PATH = os.environ["PATH"]
_OWN_SITES = [path for path in sys.path if path.endswith(("/site-packages", "/dist-packages"))]

_entered: tuple[str, int] | None = None  # the environment, and when its packages last changed
_added: list[str] = []  # to sys.path


def _of_project() -> str:
    return os.path.realpath(folders.WORKSPACE) + "/.venv"


def _is_usable(prefix: str) -> bool:
    return os.path.isfile(prefix + "/pyvenv.cfg") and os.access(prefix + "/bin/python", os.X_OK)


def _read(path: str) -> str:
    if not os.path.isfile(path):
        return ""
    with open(path, errors="replace") as file:
        return file.read(1 << 16)


def _make_in_home() -> None:
    """As `python -m venv` would, which takes seconds and which Debian packages separately."""
    base = os.path.realpath(_OWN_PYTHON)
    config = f"home = {os.path.dirname(base)}\ninclude-system-site-packages = true\n"
    config += f"version = {sys.version.split()[0]}\nsandbox-python = {_OWN_PYTHON}\n"
    if _read(_IN_HOME + "/pyvenv.cfg") == config and _is_usable(_IN_HOME):
        return
    for folder in "bin", _PACKAGES:
        os.makedirs(f"{_IN_HOME}/{folder}", exist_ok=True)
    for name in "python", "python3", _VERSION:
        os.symlink(base, new := f"{_IN_HOME}/bin/.{os.getpid()}")
        os.replace(new, f"{_IN_HOME}/bin/{name}")
    # The profile's "python" may be a virtual environment itself.
    inherited = "".join(f"import site; site.addsitedir({path!r})\n" for path in _OWN_SITES)
    syscalls.write(f"{_IN_HOME}/{_PACKAGES}/sandbox.pth", inherited.encode())
    syscalls.write(new := f"{_IN_HOME}/.{os.getpid()}", os.fsencode(config))
    os.replace(new, _IN_HOME + "/pyvenv.cfg")


def _activate() -> str | None:
    """Sets the variables for programs. Returns the environment, unless there can be none."""
    project = _of_project()
    prefix = project if _is_usable(project) else _IN_HOME
    first = [prefix + "/bin"]
    if not os.path.lexists(project):  # the same command may make it, and then use it
        first.insert(0, project + "/bin")
    if prefix == project:
        os.environ["VIRTUAL_ENV"] = project
    else:
        try:
            _make_in_home()
        except OSError:  # HOME is full, and code must still run to make room
            return None
    path = os.environ.get("PATH", _OWN_PATH).split(":")
    os.environ["PATH"] = ":".join(dict.fromkeys(first + path))
    return prefix


def _enter(prefix: str) -> None:
    """Gives this interpreter the environment's packages. A context does so before each call."""
    global _entered
    packages = f"{prefix}/{_PACKAGES}"
    state = prefix, os.stat(packages).st_mtime_ns
    if state == _entered:
        return
    _entered = state
    config = _read(prefix + "/pyvenv.cfg").replace(" ", "").lower()
    inherited = _OWN_SITES if "include-system-site-packages=true" in config else []
    sys.path[:] = [path for path in sys.path if path not in _added and path not in _OWN_SITES]
    sys.prefix = sys.exec_prefix = prefix
    sys.executable = prefix + "/bin/python"
    before = len(sys.path)
    known = {*sys.path, *_OWN_SITES}
    site.addsitedir(packages, known)
    _added[:] = sys.path[before:]
    sys.path += [path for path in inherited if path not in sys.path]
    for path in _added:
        sys.path_importer_cache.pop(path, None)


def prepare(request: Message) -> str | None:
    """Returns the project's interpreter, if a script needs it and this process cannot be it."""
    prefix = _activate()
    if request["op"] != "python":
        return None
    project = _of_project()
    if prefix != project and os.path.isfile(project + "/pyvenv.cfg"):
        daemon_link.report(
            notice="The project's .venv is not used, since its interpreter is not in the sandbox."
        )
    if prefix and os.path.isdir(f"{prefix}/{_PACKAGES}"):
        _enter(prefix)
    elif prefix == project and "context" in request:
        daemon_link.report(
            notice=f"This context runs {_VERSION} without the project's .venv, which is for "
            "another version. A call without a context uses the .venv."
        )
    elif prefix == project:
        return project + "/bin/python"
    return None


def run_with(python: str, request: Message, source: bytes, folder: str) -> int:
    """Runs the script as a plain program."""
    from . import command

    argv = request.get("script_argv") or [""]
    path = request.get("script_path")
    if not path:
        raw = source.decode().encode("latin-1") if request.get("script_bytes") else source
        syscalls.write(path := folder + "/main.py", raw)
    daemon_link.report(
        notice="The project's .venv is for another version of Python than the sandbox's, so this "
        "ran as a plain script: print what you want to see."
    )
    search = ":".join(filter(None, [folders.WORKSPACE, os.environ.get("PYTHONPATH")]))
    program = {"argv": [python, path, *argv[1:]], "env": {"PYTHONPATH": search}}
    return command.run(program, request.get("stdin", "").encode())

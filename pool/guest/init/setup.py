"""Applies the daemon's SETUP message, once, before the sandbox is offered to anyone."""

from __future__ import annotations

import os
import resource
import sys
import time

from ..common import cgroup, folders, syscalls
from ..worker import figures

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ..common.frames import Message
    from .proxy import Network

_WGETRC = folders.PRIVATE + "/wgetrc"
_COMMANDS = folders.PRIVATE + "/bin"
_OUR_ZONES = folders.PRIVATE + "/zoneinfo"
_SYSTEM_ZONES = "/usr/share/zoneinfo"
_USUAL_STACK = 8 << 20
_TRUST_VARIABLES = (
    "SSL_CERT_FILE",
    "REQUESTS_CA_BUNDLE",
    "CURL_CA_BUNDLE",
    "GIT_SSL_CAINFO",
    "PIP_CERT",
    "NODE_EXTRA_CA_CERTS",
)


class Unusable(Exception):
    """The sandbox cannot be what its profile asks for."""


def _set_environment(variables: dict[str, str]) -> None:
    # An image's own PATH is how its tools are found. Nothing else of an engine's is kept.
    path = os.environ.get("PATH", os.defpath)
    os.environ.clear()
    os.environ.update({"PATH": path, **variables})
    # The interpreter is already running, so it has not seen this.
    sys.path[:0] = [entry for entry in variables.get("PYTHONPATH", "").split(":") if entry]


def _set_time_zone(name: str, rules: bytes) -> None:
    """TZ is a name wherever that works, since Node and Java understand nothing else."""
    os.environ.setdefault("TZ", name)
    if rules and not (name and os.path.isfile(f"{_SYSTEM_ZONES}/{name}")):
        path = f"{_OUR_ZONES}/{name or 'localtime'}"
        os.makedirs(os.path.dirname(path), exist_ok=True)
        syscalls.write(path, rules)
        if name:
            os.environ.setdefault("TZDIR", _OUR_ZONES)
            os.environ.setdefault("PYTHONTZPATH", f"{_SYSTEM_ZONES}:{_OUR_ZONES}")
        if not name or "CS_GNU_LIBC_VERSION" not in os.confstr_names:  # musl ignores TZDIR
            os.environ["TZ"] = ":" + path
    time.tzset()


def _runs_this_python(command: str) -> bool:
    """Compares the folder too, which tells a virtual environment from its base."""
    for folder in os.environ["PATH"].split(":"):
        if os.access(path := f"{folder}/{command}", os.X_OK):
            beside = os.path.samefile(folder or "/", os.path.dirname(sys.executable))
            return beside and os.path.samefile(path, sys.executable)
    return False


def _add_python_commands(path_is_the_profiles: bool) -> None:
    """Makes `python` and `python3` this interpreter, unless the profile's PATH has others."""
    missing = [name for name in ("python", "python3") if not _runs_this_python(name)]
    if not missing:
        return
    os.makedirs(_COMMANDS, exist_ok=True)
    quoted = sys.executable.replace("'", "'\\''")
    for name in missing:
        path = f"{_COMMANDS}/{name}"
        if os.access("/bin/sh", os.X_OK):  # through a link, Python would miss its environment
            syscalls.write(path, os.fsencode(f"#!/bin/sh\nexec '{quoted}' \"$@\"\n"))
            os.chmod(path, 0o755)
        else:
            os.symlink(sys.executable, path)
    old = os.environ["PATH"]
    os.environ["PATH"] = f"{old}:{_COMMANDS}" if path_is_the_profiles else f"{_COMMANDS}:{old}"


def _add_filter(offer: Message) -> bool:
    """The filter is for the daemon's architecture; on another it would refuse every call."""
    bits = sys.maxsize.bit_length() + 1
    fits = (offer["machine"], offer["bits"]) == (os.uname().machine, bits)
    return fits and syscalls.add_filter(bytes.fromhex(offer["program"]))


def _trust(certificates: bytes) -> None:
    """Makes the usual clients use the host's CA certificates, unless the profile names others."""
    try:
        syscalls.write(folders.CERTIFICATES, certificates)
        syscalls.write(_WGETRC, f"ca_certificate = {folders.CERTIFICATES}\n".encode())
    except OSError as error:
        raise Unusable(
            f"cannot store the host's CA certificates ({error.strerror}); raise limits.tmp"
        ) from error
    for name in _TRUST_VARIABLES:
        os.environ.setdefault(name, folders.CERTIFICATES)
    os.environ.setdefault("SYSTEM_WGETRC", _WGETRC)


def _preload(names: list[str]) -> None:
    for name in names:
        try:
            __import__(name)
        except Exception as error:
            raise Unusable(
                f"cannot preload {name} ({type(error).__name__}: {error}); install it for "
                f'{sys.executable}, or take it out of the profile\'s "preload"'
            ) from error


def _proxy_maker(network: str | None, request: Message) -> Network:
    if network == "none":
        raise Unusable(
            "network.allow needs a loopback, which on this node the guest cannot give code without "
            "giving it the pod's network; use another node or runtime class, or set "
            "limits.loopback_only to false and rely on the cluster's NetworkPolicy"
        )
    from .proxy import Network

    os.environ.setdefault("NODE_USE_ENV_PROXY", "1")
    return Network(request["services"], request["direct"])


def apply(request: Message, certificates: bytes) -> tuple[Message, Message]:
    """Returns the settings that init and workers go by, and the facts to tell the daemon."""
    if os.getuid() == 0:
        raise Unusable('the sandbox would run as root; set the profile\'s "user" to another uid')
    facts: Message = {}
    os.umask(0o022)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    if (named := os.environ.get("SANDBOXD_MOUNTS")) is not None:
        from .engine_check import problem_with_engine

        if unasked := problem_with_engine(named.splitlines()):
            raise Unusable(unasked)
    folders.prepare(request["shared_workspace"], request["tmp_on_disk"])
    if "SANDBOXD_USHER" in os.environ:
        from .setup_pod import enter, node_disk_problem

        facts["network"] = enter()
        if problem := node_disk_problem():
            raise Unusable(problem)
    _set_environment(request["env"])
    try:
        _set_time_zone(request["zone"]["name"], bytes.fromhex(request["zone"]["rules"]))
        _add_python_commands("PATH" in request["env"])
        if "toolchains" in request:
            from . import setup_toolchains

            setup_toolchains.apply(request["toolchains"], "PATH" in request["env"])
    except OSError as error:
        raise Unusable(
            f"cannot write to {folders.PRIVATE} ({error.strerror}); raise limits.tmp"
        ) from error
    if certificates:
        _trust(certificates)

    holds = dict.fromkeys(("memory", "pids"), request["cgroup"] == "daemon")
    version = 0.0
    if request["cgroup"] == "engine":
        found = facts["cgroup"] = cgroup.limits()
        holds = {name: 0 < found[name] <= request[name] for name in holds}
        version = found["version"]
        facts["may_swap"] = cgroup.may_swap(request["memory"])
    facts["holds"] = holds
    cgroup.memory_limit = request["memory"] if holds["memory"] else 0
    if "filter" in request:
        facts["filtered"] = _add_filter(request["filter"])

    rlimits = {}
    if not holds["memory"]:
        # Only a backstop for memory.py, since it counts each thread's stack whole, used or not.
        stack = resource.getrlimit(resource.RLIMIT_STACK)[0]
        rlimits["RLIMIT_DATA"] = request["memory"] + request["pids"] * max(stack, _USUAL_STACK)
    # Without a user namespace of its own, this one would count the uid's processes everywhere.
    if not holds["pids"] and request["cgroup"] == "none":
        rlimits["RLIMIT_NPROC"] = request["pids"]

    figures.install()
    _preload(request["preload"])
    settings = {"rlimits": rlimits, "sampled": not all(holds.values()), "cgroup_version": version}
    settings["memory"], settings["memory_held"] = request["memory"], holds["memory"]
    settings["virtual_env"] = "toolchains" in request
    settings["pids"] = request["pids"]
    settings["throttled"] = request["throttled"]
    settings["hurried"] = request["hurried"]
    settings["preloaded"] = bool(request["preload"])
    settings["call_wait"] = 1  # milliseconds after which a new worker makes a dry run
    settings["proxy"] = _proxy_maker(facts.get("network"), request) if request["proxy"] else None
    return settings, facts

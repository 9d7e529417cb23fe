"""Does for a script what the interpreter does when it exits.

A real exit finalises the whole interpreter, which in a forked process copies most of its
pages and costs more than the rest of a call. This does the part that a script can observe.
"""

from __future__ import annotations

import _io
import _thread
import _weakref
import atexit
import gc
import sys

from ..common import folders, syscalls
from . import imported

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def _flush(stream: Any) -> bool:
    try:
        if stream is not None and not getattr(stream, "closed", False):
            stream.flush()
        return True
    except OSError as error:
        syscalls.write_all(2, f"Exception ignored in: {stream!r}\nOSError: {error}\n".encode())
        return False
    except Exception:  # a detached wrapper, or a stream that was never finished
        return True


def flush_standard_streams() -> bool:
    return _flush(sys.stdout) & _flush(sys.stderr)


def _flush_files() -> None:
    # What init made is frozen, so this visits only the script's own objects.
    base = _io._IOBase
    for stream in [item for item in gc.get_objects() if issubclass(type(item), base)]:
        if stream is not sys.stdout and stream is not sys.stderr:
            try:
                stream.flush()
            except Exception:  # its finaliser will try again
                pass


def _drop_own_modules(inherited: int) -> None:
    """Releases the script and modules from the workspace, so that finalisers run."""
    for name in imported.loaded_here(inherited):
        module = sys.modules.get(name)
        path = vars(module).get("__file__") if type(module) is type(sys) else None
        if isinstance(path, str) and path.startswith(folders.WORKSPACE + "/"):
            del sys.modules[name]
        del module
    sys.modules.pop("__mp_main__", None)
    sys.modules.pop("__main__", None)
    gc.collect()


def _clear_namespace(marker: object) -> None:
    """Clears the script's globals when something else, such as a signal handler, holds them."""
    for holder in gc.get_referrers(marker):
        if type(holder) is dict and holder.get("__loader__") is marker:
            for name in reversed(list(holder)):
                if not name.startswith("__"):
                    holder[name] = None
    gc.collect()


def release(inherited_modules: int, marker: _weakref.ReferenceType[Any]) -> bool:
    """`marker` refers to the script's __loader__, which lives as long as its globals do.

    Returns whether the standard streams could be flushed.
    """
    _flush_files()
    _drop_own_modules(inherited_modules)
    # Daemon threads run on until the process ends, and their globals must stay intact.
    if marker() is not None and _thread._count() == 0:
        _clear_namespace(marker())
    _flush_files()
    syscalls.flush_c_streams()
    return flush_standard_streams()


def finish(inherited_modules: int, marker: _weakref.ReferenceType[Any]) -> bool:
    threading: Any = sys.modules.get("threading")
    try:
        if hasattr(threading, "_shutdown"):
            threading._shutdown()
    except Exception as error:  # as in Python, the rest is done all the same
        syscalls.write_all(2, f"Exception ignored on threading shutdown: {error!r}\n".encode())
    atexit._run_exitfuncs()
    return release(inherited_modules, marker)

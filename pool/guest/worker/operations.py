"""What a call can ask of a worker, besides running Python."""

from __future__ import annotations

import errno

from ..common import daemon_link, prefault, syscalls
from ..files import atomic_write, charsets, read, safe_path, write
from . import command

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Callable

    from ..common.frames import Message

    Operation = Callable[[Message, bytes], int]

COMMON_PATH = prefault.objects_of(
    command, syscalls, write, atomic_write, safe_path, safe_path.Place, charsets
)


def _lazy(module: str, function: str) -> Operation:
    """An operation whose module is loaded only by the worker that is asked for it."""

    def operation(request: Message, body: bytes) -> int:
        loaded = __import__(module, globals(), fromlist=[function], level=2)
        return int(getattr(loaded, function)(request, body))

    return operation


# Each takes the request and its body, and returns an exit status.
_TABLE: dict[str, Operation] = {
    "command": command.run,
    "read": read.read_file,
    "list": _lazy("files.listing", "list_files"),
    "search": _lazy("files.search", "search_files"),
    "write": write.write_file,
    "edit": write.edit_file,
    "move": write.move_file,
    "delete": write.delete_file,
    "fetch": _lazy("web.fetch", "run"),
    "load": _lazy("archive.resources", "read"),
    "index": _lazy("archive.resources", "list_page"),
    "copy to": _lazy("archive.copy_in", "run"),
    "copy": _lazy("archive.copy_out", "run"),
    "forward": _lazy("worker.forward", "run"),
    "save": _lazy("archive.transfer", "save"),
    "restore": _lazy("archive.transfer", "restore"),
}


def perform(request: Message, body: bytes) -> int:
    try:
        safe_path.correct_spelling(request)
        return _TABLE[request["op"]](request, body)
    except daemon_link.Failure as failure:
        daemon_link.report(error=str(failure))
        return failure.status
    except (OSError, RecursionError) as error:
        cause = getattr(error, "strerror", None) or str(error)
        if isinstance(error, RecursionError):
            cause = "it is nested too deeply"
        elif error.errno == errno.EOVERFLOW:  # how an idmapped mount says so
            cause = "its owner or group is not that of the mounted folder"
        subject = request.get("path") or request.get("url", ".")
        daemon_link.report(error=f"Cannot {request['op']} '{subject}': {cause}")
        return 0

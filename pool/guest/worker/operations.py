"""What a call can ask of a worker, besides running Python."""

from __future__ import annotations

import errno
import sys

from . import command, folders, link, reading, writing

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Callable

    from .wire import Message

    Operation = Callable[[Message, bytes], int]


def _deferred(module: str, function: str) -> Operation:
    """An operation whose module is loaded only by the worker that is asked for it."""

    def operation(request: Message, body: bytes) -> int:
        loaded = __import__(module, globals(), level=1)
        return int(getattr(loaded, function)(request, body))

    return operation


# Each takes the request and its body, and returns an exit status.
_TABLE: dict[str, Operation] = {
    "command": command.run,
    "read": reading.read_file,
    "list": _deferred("listing", "list_files"),
    "write": writing.write_file,
    "edit": writing.edit_file,
    "move": writing.move_file,
    "delete": writing.delete_file,
    "fetch": _deferred("fetch", "run"),
    "save": _deferred("archive", "save"),
    "restore": _deferred("archive", "restore"),
}


def perform(request: Message, body: bytes) -> int:
    # They import as they go, and a tarfile.py in the workspace is not what they mean.
    sys.path.remove(folders.WORKSPACE)
    try:
        return _TABLE[request["op"]](request, body)
    except link.Failure as failure:
        link.report(error=str(failure))
        return failure.status
    except (OSError, RecursionError) as error:
        cause = getattr(error, "strerror", None) or str(error)
        if isinstance(error, RecursionError):
            cause = "it is nested too deeply"
        elif error.errno == errno.EOVERFLOW:  # how an idmapped mount says so
            cause = "its owner or group is not that of the mounted folder"
        subject = request.get("path") or request.get("url", ".")
        link.report(error=f"Cannot {request['op']} '{subject}': {cause}")
        return 0

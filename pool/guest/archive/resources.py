"""The workspace's files as MCP resources. daemon/mcp/resources.c says what each prints."""

from __future__ import annotations

import binascii
import itertools
import mimetypes
import os
import stat

from ..common import daemon_link, frames, syscalls
from ..files.safe_path import Place

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ..common.frames import Message

_FILE_MAX = 8 << 20
_PAGE = 500  # entries


def _media_type(path: str) -> str | None:
    kind, compression = mimetypes.guess_type("/" + path)
    return None if compression else kind


def _is_text(data: bytes) -> bool:
    try:
        return "\0" not in data.decode()
    except UnicodeDecodeError:
        return False


def read(request: Message, _body: bytes) -> int:
    path = request["path"]
    with open(Place(path).open_file(os.O_RDONLY), "rb") as file:
        data = file.read(_FILE_MAX + 1)
    if len(data) > _FILE_MAX:
        raise daemon_link.Failure(
            f"'{path}' is larger than the {_FILE_MAX >> 20} MiB that a resource may have. Read it "
            "in pages with read_file, or copy it out with `sandboxctl cp`."
        )
    if _is_text(data):
        head = _media_type(path) or "text/plain"
    else:
        head = (_media_type(path) or "application/octet-stream") + ";base64"
        data = binascii.b2a_base64(data, newline=False)
    syscalls.write_all(1, head.encode() + b"\n" + data)
    return 0


def _describe(path: str) -> Message | None:
    """None for all but a regular file whose name is UTF-8."""
    from urllib.parse import quote

    try:
        info, quoted = os.lstat(path), quote(path)
    except (OSError, UnicodeEncodeError):
        return None
    entry = {"name": path, "quoted": quoted, "type": _media_type(path), "size": info.st_size}
    return entry if stat.S_ISREG(info.st_mode) else None


def list_page(request: Message, _body: bytes) -> int:
    from ..files.listing import Walk

    start = request.get("offset", 0)
    lines = Walk({"recursive": True}).lines()
    paths = [path for path, _ in itertools.islice(lines, start, start + _PAGE + 1)]
    page: Message = {"files": list(filter(None, map(_describe, paths[:_PAGE])))}
    if len(paths) > _PAGE:
        page["next"] = start + _PAGE
    syscalls.write_all(1, frames.encode(page))
    return 0

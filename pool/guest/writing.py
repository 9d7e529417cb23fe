"""write_file, edit_file, move_file and delete_file. One that fails leaves the file as it was."""

from __future__ import annotations

import fcntl
import os
import stat

from . import charsets, edits, folders, kernel, patch
from .link import Failure
from .places import FOLDER_FLAGS, Place

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .wire import Message

_EDITED_MAX = 32 << 20


def _take_turn() -> None:
    """Clients send edits together, and each must see the one before. The worker's end unlocks."""
    fcntl.flock(os.open(folders.PRIVATE, FOLDER_FLAGS), fcntl.LOCK_EX)


def _replace(place: Place, data: bytes) -> None:
    before = place.stat()
    if before:
        place.require_file(before.st_mode)
        if not before.st_mode & 0o222:
            raise Failure(f"'{place.path}' is read-only; chmod it first if it is meant to change")
    place.make_folders()
    draft = f".sandboxd-{os.urandom(8).hex()}"
    fd = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666, dir_fd=place.folder)
    try:
        if before:
            os.fchmod(fd, before.st_mode & 0o777)
        kernel.write_all(fd, data)
        os.fsync(fd)
        os.rename(draft, place.name, src_dir_fd=place.folder, dst_dir_fd=place.folder)
    except BaseException:
        folders.remember_full()
        os.unlink(draft, dir_fd=place.folder)
        raise
    finally:
        os.close(fd)


def _append(place: Place, data: bytes) -> None:
    fd = place.open_file(os.O_WRONLY | os.O_APPEND)
    length = os.fstat(fd).st_size
    try:
        kernel.write_all(fd, data)
    except BaseException:
        folders.remember_full()
        os.ftruncate(fd, length)
        raise


def _decode_base64(content: bytes) -> bytes:
    import binascii

    digits = content.translate(None, b" \t\r\n").rstrip(b"=")
    try:
        data = binascii.a2b_base64(digits + b"==")
    except binascii.Error:
        data = b""
    # The decoder skips what it does not know, which would write something else in silence.
    if len(data) != len(digits) * 3 // 4 or len(digits) % 4 == 1 or not _is_base64(digits):
        raise Failure("'content' is not valid base64; nothing was written")
    return data


def _is_base64(digits: bytes) -> bool:
    return not digits or digits.translate(bytes.maketrans(b"+/", b"AA")).isalnum()


def write_file(request: Message, content: bytes) -> int:
    path = request["path"]
    data = _decode_base64(content) if request.get("encoding") == "base64" else content
    _take_turn()
    place = Place(path)
    if path.endswith("/"):
        raise Failure(f"'{path}' names a folder; give the name of a file in it")
    if request.get("append") and place.stat():
        _append(place, data)
    else:
        _replace(place, data)
    print(f"{'Appended' if request.get('append') else 'Wrote'} {len(data)} bytes to {path}")
    return 0


def _read_text(place: Place) -> tuple[bytes, str, str]:
    """The file's byte order mark, codec and text."""
    with open(place.open_file(os.O_RDONLY), "rb") as file:
        data = file.read(_EDITED_MAX + 1)
    detected = charsets.detect(data[: charsets.SAMPLE_SIZE])
    if detected is None or len(data) > _EDITED_MAX:
        kind = "a binary file" if detected is None else f"larger than {_EDITED_MAX >> 20} MiB"
        raise Failure(f"'{place.path}' is {kind}; change it with run_python")
    mark, codec = detected
    codec = (codec == "utf-8" and not mark and charsets.legacy(data)) or codec
    try:
        return mark, codec, data[len(mark) :].decode(codec, "surrogateescape")
    except UnicodeDecodeError as error:
        raise Failure(f"'{place.path}' is not valid {charsets.name(codec)}") from error


def edit_file(request: Message, _body: bytes) -> int:
    _take_turn()
    place = Place(request["path"])
    headers = request.get("diff", "").partition("@@")[0]
    creating = "--- /dev/null" in headers
    if creating and (existing := place.stat()) and existing.st_size:
        raise Failure(f"The diff makes a new file, and '{place.path}' already exists")
    if "+++ /dev/null" in headers:
        raise Failure("The diff deletes the file; use delete_file for that")
    mark, codec, text = (b"", "utf-8", "") if creating else _read_text(place)
    if "diff" in request:
        text, count = patch.apply(text, request["diff"])
    else:
        text, count = edits.replace(text, request["old"], request["new"], request.get("all", False))
    try:
        data = mark + text.encode(codec, "surrogateescape")
    except UnicodeEncodeError as error:
        raise Failure(
            f"'{place.path}' is in {charsets.name(codec)}, which has no "
            f"{error.object[error.start]!r}; write the file anew with write_file to make it UTF-8"
        ) from error
    _replace(place, data)
    print(f"Edited {place.path} in {count} place{'' if count == 1 else 's'}")
    return 0


def _existing(path: str) -> tuple[Place, os.stat_result]:
    place = Place(path, follow=False)
    if place.is_workspace:
        raise Failure(f"{folders.WORKSPACE} itself cannot be moved or deleted")
    return place, os.stat(place.name, dir_fd=place.folder, follow_symlinks=False)


def move_file(request: Message, _body: bytes) -> int:
    _take_turn()
    source, _ = _existing(request["path"])
    there = Place(request["to"]).stat()
    into = request["to"].endswith("/") or (there and stat.S_ISDIR(there.st_mode))
    to = f"{request['to'].rstrip('/')}/{source.name}" if into else request["to"]
    target = Place(to, follow=False)
    if target.stat():
        raise Failure(f"'{to}' already exists; delete it first, or choose another name")
    if target.is_inside(source):
        raise Failure(f"'{source.path}' cannot be moved into itself")
    target.make_folders()
    os.rename(source.name, target.name, src_dir_fd=source.folder, dst_dir_fd=target.folder)
    print(f"Moved {source.path} to {to}")
    return 0


def _delete_tree(folder: int, name: str) -> None:
    fd = os.open(name, FOLDER_FLAGS, dir_fd=folder)
    with os.scandir(fd) as entries:
        for entry in list(entries):
            if entry.is_dir(follow_symlinks=False):
                _delete_tree(fd, entry.name)
            else:
                os.unlink(entry.name, dir_fd=fd)
    os.close(fd)
    os.rmdir(name, dir_fd=folder)


def delete_file(request: Message, _body: bytes) -> int:
    _take_turn()
    place, info = _existing(request["path"])
    if not stat.S_ISDIR(info.st_mode):
        os.unlink(place.name, dir_fd=place.folder)
    elif request.get("recursive"):
        _delete_tree(place.folder, place.name)
    elif os.listdir(os.open(place.name, FOLDER_FLAGS, dir_fd=place.folder)):
        raise Failure(f"'{place.path}' is a folder that is not empty; set 'recursive' to delete it")
    else:
        os.rmdir(place.name, dir_fd=place.folder)
    print(f"Deleted {place.path}")
    return 0

"""write_file, edit_file, move_file and delete_file. One that fails leaves the file as it was."""

from __future__ import annotations

import fcntl
import os
import stat

from ..common import daemon_link, folders
from ..common.daemon_link import Failure
from . import atomic_write, charsets, edits
from .safe_path import FOLDER_FLAGS, Place

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator

    from ..common.frames import Message
    from . import patch
    from .charsets import Splice

_EDITED_MAX = 32 << 20
_SCANNED_PIECE = 1 << 16  # small enough to stay in the cache, and for malloc to reuse


def _lock_edits() -> None:
    """Serialises edits that a client sends together. The lock is released when the worker exits."""
    fcntl.flock(os.open(folders.PRIVATE, FOLDER_FLAGS), fcntl.LOCK_EX)


def _start(place: Place) -> bytes:
    """Enough of the file to show how it is written. Empty if there is none that can be read."""
    try:
        return next(atomic_write.pieces(place), b"")
    except (FileNotFoundError, PermissionError):
        return b""


def _decode_base64(content: bytes) -> bytes:
    import base64

    digits = content.translate(None, b" \t\r\n").rstrip(b"=")
    try:
        return base64.b64decode(digits + b"=" * (-len(digits) % 4), validate=True)
    except ValueError:
        raise Failure("'content' is not valid base64; nothing was written") from None


def _not_utf8(place: Place) -> Failure:
    return Failure(
        f"'{place.path}' is not valid UTF-8 and declares no encoding. To put text that is not "
        f"ASCII into it, {charsets.ADVICE}. Nothing was changed."
    )


def _with_line_ends(content: str, start: bytes, encoding: charsets.Encoding) -> str:
    """Gives the content the line ends of a file that has this start and encoding."""
    if "\n" not in content or (not encoding.is_known and charsets.is_binary(start)):
        return content
    sample = (
        start if encoding.codec == "utf-8" else start.decode(encoding.codec, "replace").encode()
    )
    return edits.adopt_line_ends(content, sample)


def _encode_addition(place: Place, start: bytes, content: str, named: str | None) -> bytes:
    encoding = charsets.Encoding(start, named)
    encoding.require_agreement(place.path)
    if not encoding.is_known and charsets.is_binary(start):
        raise Failure(
            f"'{place.path}' is a binary file; append to it with 'encoding' base64 or utf-8. "
            f"If it is text, {charsets.ADVICE}. Nothing was changed."
        )
    if not (encoding.is_known or content.isascii() or charsets.is_utf8(atomic_write.pieces(place))):
        raise _not_utf8(place)
    content = _with_line_ends(content, start, encoding)
    if encoding.codec != "utf-8" and not encoding.continues(atomic_write.pieces(place), content):
        raise Failure(
            f"After the last bytes of '{place.path}', the content would be read back as other "
            f"text in {encoding.name}; add its bytes with base64. Nothing was changed."
        )
    return encoding.encode(content)


def _encode_whole(place: Place, start: bytes, content: str, named: str | None) -> bytes:
    before = charsets.Encoding(start, None)
    encoding = charsets.Encoding(start, named, content[: charsets.SAMPLE_SIZE].encode())
    # A file with no mark is taken to be in the encoding that is named, if it can be.
    is_in_named = not before.mark and encoding.is_wide == (b"\0" in start)
    content = _with_line_ends(content, start, encoding if is_in_named else before)
    data = encoding.mark + encoding.encode_all(
        content.removeprefix("\ufeff" if encoding.mark else "")
    )
    if before.mark and not data.startswith(before.mark):
        edits.notices.append(
            f"The file was {before.name} with a byte order mark, and is now "
            f"{encoding.name} with{'' if encoding.mark else 'out'} one."
        )
    elif before.mark and not named:
        edits.notices.append(
            f"The file keeps its {before.name} byte order mark; 'encoding' changes that."
        )
    elif encoding.in_text and encoding.in_text != encoding.codec:
        edits.notices.append(
            f"The file is written as {encoding.name}, but its text declares "
            f"{encoding.in_text.upper()}."
        )
    elif encoding.in_text and encoding.codec != "utf-8" and not content.isascii():
        edits.notices.append(f"The file is written as {encoding.name}, which its text declares.")
    elif (
        start
        and not encoding.is_known
        and (b"\0" in start or not charsets.is_utf8(atomic_write.pieces(place)))
    ):
        edits.notices.append(
            f"The file was not UTF-8 text, and now is. To keep another, {charsets.ADVICE}."
        )
    return data


def _is_plain(place: Place, start: bytes) -> bool:
    """Whether the file is UTF-8 with no mark and LF line ends, so that new text needs no change."""
    if b"\r" in start or b"\0" in start or charsets.Encoding(start, None).is_known:
        return False
    if len(start) < atomic_write.PIECE:  # it is the whole file
        return charsets.is_utf8([start])
    return charsets.is_utf8(atomic_write.pieces(place, _SCANNED_PIECE))


def _encode(place: Place, content: bytes, named: str | None, append: bool) -> bytes:
    if named and named.lower() == "base64":
        return _decode_base64(content)
    start = _start(place)
    if not (named or b"coding" in content[: charsets.SAMPLE_SIZE]):
        if not start or (not append and b"\r" not in content and _is_plain(place, start)):
            return content
    encode = _encode_addition if append and start else _encode_whole
    try:
        return encode(place, start, content.decode(), named)
    except charsets.CODEC_ERRORS as error:  # a few codecs take no error handler
        raise Failure(f"'{place.path}' cannot be written as {named}: {error}") from None


def _report(summary: str) -> None:
    print(summary)
    for notice in dict.fromkeys(edits.notices):
        daemon_link.report(notice=notice)


def write_file(request: Message, content: bytes) -> int:
    path, append = request["path"], request.get("append", False)
    _lock_edits()
    place = Place(path)
    if path.endswith("/"):
        raise Failure(f"'{path}' names a folder; give the name of a file in it")
    data = _encode(place, content, request.get("encoding"), append)
    if append and place.stat():
        atomic_write.append(place, data)
    else:
        atomic_write.replace(place, data)
    _report(f"{'Appended' if append else 'Wrote'} {len(data)} bytes to {path}")
    return 0


def _read_for_edit(
    place: Place, named: str | None, is_new: bool
) -> tuple[charsets.Encoding, bytes]:
    """The file's encoding, and its bytes after the byte order mark."""
    if is_new:
        if (existing := place.stat()) and existing.st_size:
            raise Failure(f"The diff makes a new file, and '{place.path}' already exists")
        return charsets.Encoding(b"", named, new_text=b""), b""
    with open(place.open_file(os.O_RDONLY), "rb") as file:
        data = file.read(_EDITED_MAX + 1)
    encoding = charsets.Encoding(data, named)
    encoding.require_agreement(place.path)
    if not encoding.is_known and charsets.is_binary(data):
        raise Failure(
            f"'{place.path}' is a binary file; change it with run_python. "
            f"If it is text, {charsets.ADVICE}."
        )
    if len(data) > _EDITED_MAX:
        raise Failure(
            f"'{place.path}' is larger than {_EDITED_MAX >> 20} MiB; change it with run_python"
        )
    return encoding, data[len(encoding.mark) :]


def _only_ascii(place: Place, splices: Iterable[Splice]) -> Iterator[Splice]:
    for splice in splices:
        if not splice[2].isascii():
            raise _not_utf8(place)
        yield splice


def _edit(
    place: Place,
    request: Message,
    diff: patch.Diff | None,
    encoding: charsets.Encoding,
    body: bytes,
) -> tuple[bytearray, int]:
    """The new body, and how many places changed."""
    text = encoding.to_utf8(body)
    pieces = (body[at : at + atomic_write.PIECE] for at in range(0, len(body), atomic_write.PIECE))
    is_unknown = not (encoding.is_known or body.isascii() or charsets.is_utf8(pieces))
    splices: Iterable[Splice]
    try:
        if diff:
            splices, count = diff.apply(text)
        else:
            everywhere = request.get("all", False)
            splices, count = edits.replace(text, request["old"], request["new"], everywhere)
    except edits.NotFound as failure:
        if not is_unknown:
            raise
        raise Failure(f"{failure} The file is not valid UTF-8; {charsets.ADVICE}.") from None
    edited = encoding.edit(body, text, _only_ascii(place, splices) if is_unknown else splices)
    if is_unknown:
        edits.notices.append(
            "The file is not valid UTF-8, so its bytes were matched, and all others kept. "
            f"To match characters, {charsets.ADVICE}."
        )
    return edited, count


def _follow_declaration(before: charsets.Encoding, body: bytes, edited: bytes) -> bytes:
    """An edit may add, change or remove the line that declares the encoding."""
    after = charsets.Encoding(edited, None)
    if after.declared or after.codec == before.codec or edited.isascii():
        return edited
    if body.isascii():  # so all that differs between the two is new text
        return after.encode_all(edited.decode(before.codec))
    edits.notices.append(
        f"The file will now be read as {after.name}, not {before.name}, but its bytes were not "
        "converted. To convert them, write the whole file."
    )
    return edited


def edit_file(request: Message, _body: bytes) -> int:
    _lock_edits()
    place = Place(request["path"])
    diff = None
    if "diff" in request:
        from .patch import parse

        diff = parse(request["diff"])
    if diff:
        diff.require_only(request.get("given_path", place.path))
    encoding, body = _read_for_edit(place, request.get("encoding"), bool(diff and diff.creates))
    if diff and encoding.mark:
        diff.drop_mark()
    try:
        edited, count = _edit(place, request, diff, encoding, body)
        data = encoding.mark + edited
        if not (encoding.mark or request.get("encoding")):
            data = _follow_declaration(encoding, body, data)
    except charsets.CODEC_ERRORS as error:
        raise Failure(
            f"'{place.path}' is not valid {encoding.name} ({error}); change it with run_python"
        ) from None
    atomic_write.replace(place, data)
    _report(f"Edited {place.path} in {count} place{'' if count == 1 else 's'}")
    return 0


def _existing(path: str) -> tuple[Place, os.stat_result]:
    place = Place(path, follow=False)
    if place.is_workspace:
        raise Failure(f"{folders.WORKSPACE} itself cannot be moved or deleted")
    return place, os.stat(place.name, dir_fd=place.folder, follow_symlinks=False)


def move_file(request: Message, _body: bytes) -> int:
    _lock_edits()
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
    _lock_edits()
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

"""write_file, edit_file, move_file and delete_file. One that fails leaves the file as it was."""

from __future__ import annotations

import _signal
import errno
import fcntl
import os
import stat

from . import charsets, edits, folders, kernel, link, patch
from .link import Failure
from .places import FOLDER_FLAGS, Place

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator

    from .charsets import Splice
    from .wire import Message

_EDITED_MAX = 32 << 20
_PIECE = 1 << 20
_SMALL_APPEND = 1 << 16


def _take_turn() -> None:
    """Clients send edits together, and each must see the one before. The worker's end unlocks."""
    fcntl.flock(os.open(folders.PRIVATE, FOLDER_FLAGS), fcntl.LOCK_EX)


def _defer_stop() -> None:
    """From here on a cancelled call ends at _require_not_stopped(), where it can clear up."""
    _signal.pthread_sigmask(_signal.SIG_BLOCK, [_signal.SIGTERM])


def _require_not_stopped() -> None:
    if _signal.SIGTERM in _signal.sigpending():
        raise Failure("The call was stopped. Nothing was changed.")


def _attributes(file: int | str) -> dict[str, bytes]:
    """The extended attributes, ACLs among them."""
    try:
        return {name: os.getxattr(file, name) for name in os.listxattr(file)}
    except OSError as error:
        if error.errno != errno.ENOTSUP:
            raise
        return {}


class _Draft:
    """A new file beside a place. It has no name until it is complete, so a kill leaves nothing."""

    def __init__(self, place: Place, mode: int) -> None:
        self._place = place
        self._name = f".sandboxd-{os.urandom(8).hex()}"
        self._is_named = False
        try:
            self.fd = os.open(".", os.O_WRONLY | os.O_TMPFILE, mode, dir_fd=place.folder)
        except OSError as error:
            if error.errno not in (errno.ENOTSUP, errno.EISDIR):  # as on NFS
                raise
            flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
            self.fd = os.open(self._name, flags, mode, dir_fd=place.folder)
            self._is_named = True

    def take_attributes(self, before: os.stat_result) -> bool:
        """False if it cannot, as when an owner or an ACL names a user whom the sandbox lacks."""
        try:
            original = os.open(
                self._place.name, os.O_PATH | os.O_NOFOLLOW, dir_fd=self._place.folder
            )
            wanted, present = _attributes(f"/proc/self/fd/{original}"), _attributes(self.fd)
            own = os.fstat(self.fd)
            if (own.st_uid, own.st_gid) != (before.st_uid, before.st_gid):
                os.fchown(self.fd, before.st_uid, before.st_gid)
            for name in present.keys() - wanted.keys():  # the folder's default ACL
                os.removexattr(self.fd, name)
            for name, value in wanted.items() - present.items():
                os.setxattr(self.fd, name, value)
        except OSError:
            return False
        os.fchmod(self.fd, before.st_mode & 0o1777)
        return True

    def publish(self) -> None:
        folder = self._place.folder
        if not self._is_named:
            os.link(f"/proc/self/fd/{self.fd}", self._name, dst_dir_fd=folder)
            self._is_named = True
        os.rename(self._name, self._place.name, src_dir_fd=folder, dst_dir_fd=folder)
        self._is_named = False

    def close(self) -> None:
        if self._is_named:
            os.unlink(self._name, dir_fd=self._place.folder)
        os.close(self.fd)


def _extend(fd: int, data: bytes) -> None:
    """Writes at the end of the file, all of the data or none."""
    length = os.lseek(fd, 0, os.SEEK_END)
    try:
        kernel.write_all(fd, data)
        _require_not_stopped()
    except BaseException:
        folders.remember_full()
        os.ftruncate(fd, length)
        raise


def _overwrite(place: Place, data: bytes) -> None:
    """Writes into the file itself. What needs more room goes first, since that can be undone."""
    fd = place.open_file(os.O_WRONLY)
    length = os.fstat(fd).st_size
    _extend(fd, data[length:])
    os.lseek(fd, 0, os.SEEK_SET)
    kernel.write_all(fd, data[:length])
    os.ftruncate(fd, len(data))
    os.fsync(fd)


def _replace(place: Place, data: bytes) -> None:
    before = place.stat()
    if before:
        place.require_file(before.st_mode)
        if not before.st_mode & 0o222:
            raise Failure(f"'{place.path}' is read-only; chmod it first if it is meant to change")
    _defer_stop()
    place.make_folders()
    draft = _Draft(place, 0o600 if before else 0o666)
    try:
        if before and not draft.take_attributes(before):
            _overwrite(place, data)
            return
        kernel.write_all(draft.fd, data)
        os.fsync(draft.fd)
        _require_not_stopped()
        draft.publish()
    except BaseException:
        folders.remember_full()
        raise
    finally:
        draft.close()


def _append(place: Place, data: bytes) -> None:
    """SIGKILL can cut a long write short, so that goes through a copy where one does no harm."""
    fd = place.open_file(os.O_WRONLY | os.O_APPEND)
    info = os.fstat(fd)
    if len(data) > _SMALL_APPEND and info.st_nlink == 1 and info.st_size <= _EDITED_MAX:
        usage = os.fstatvfs(fd)
        has_room = usage.f_bavail * usage.f_frsize > info.st_size + len(data) + _PIECE
        can_copy = os.access(place.name, os.R_OK, dir_fd=place.folder)
        if has_room and can_copy and os.access(".", os.W_OK, dir_fd=place.folder):
            _replace(place, b"".join([*_pieces(place), data]))
            return
    _defer_stop()
    _extend(fd, data)


def _pieces(place: Place) -> Iterator[bytes]:
    with open(place.open_file(os.O_RDONLY), "rb", buffering=0) as file:
        while piece := file.read(_PIECE):
            yield piece


def _start(place: Place) -> bytes:
    """Enough of the file to show how it is written. Empty if there is none that can be read."""
    try:
        return next(_pieces(place), b"")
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
    if not (encoding.is_known or content.isascii() or charsets.is_utf8(_pieces(place))):
        raise _not_utf8(place)
    content = _with_line_ends(content, start, encoding)
    if encoding.codec != "utf-8" and not encoding.continues(_pieces(place), content):
        raise Failure(
            f"After the last bytes of '{place.path}', the content would be read back as other "
            f"text in {encoding.name}; add its bytes with base64. Nothing was changed."
        )
    return encoding.encode(content)


def _encode_whole(place: Place, start: bytes, content: str, named: str | None) -> bytes:
    before, encoding = charsets.Encoding(start, None), charsets.Encoding(start, named, is_new=True)
    # A file with no mark is taken to be in the encoding that is named, if it can be.
    is_in_named = not before.mark and encoding.is_wide == (b"\0" in start)
    content = _with_line_ends(content, start, encoding if is_in_named else before)
    data = encoding.mark + encoding.encode(content.removeprefix("\ufeff" if encoding.mark else ""))
    if before.mark and not data.startswith(before.mark):
        edits.notices.append(
            f"The file was {before.name} with a byte order mark, and is now "
            f"{encoding.name} with{'' if encoding.mark else 'out'} one."
        )
    elif before.mark and not named:
        edits.notices.append(
            f"The file keeps its {before.name} byte order mark; 'encoding' changes that."
        )
    elif (
        start and not encoding.is_known and (b"\0" in start or not charsets.is_utf8(_pieces(place)))
    ):
        edits.notices.append(
            f"The file was not UTF-8 text, and now is. To keep another, {charsets.ADVICE}."
        )
    return data


def _encode(place: Place, content: bytes, named: str | None, append: bool) -> bytes:
    if named and named.lower() == "base64":
        return _decode_base64(content)
    start = _start(place)
    encode = _encode_addition if append and start else _encode_whole
    try:
        return encode(place, start, content.decode(), named)
    except UnicodeError as error:  # a few codecs take no error handler
        raise Failure(f"'{place.path}' cannot be written as {named}: {error}") from None


def _report(summary: str) -> None:
    print(summary)
    for notice in dict.fromkeys(edits.notices):
        link.report(notice=notice)


def write_file(request: Message, content: bytes) -> int:
    path, append = request["path"], request.get("append", False)
    _take_turn()
    place = Place(path)
    if path.endswith("/"):
        raise Failure(f"'{path}' names a folder; give the name of a file in it")
    data = _encode(place, content, request.get("encoding"), append)
    if append and place.stat():
        _append(place, data)
    else:
        _replace(place, data)
    _report(f"{'Appended' if append else 'Wrote'} {len(data)} bytes to {path}")
    return 0


def _read_for_edit(
    place: Place, named: str | None, is_new: bool
) -> tuple[charsets.Encoding, bytes]:
    """The file's encoding, and its bytes after the byte order mark."""
    if is_new:
        if (existing := place.stat()) and existing.st_size:
            raise Failure(f"The diff makes a new file, and '{place.path}' already exists")
        return charsets.Encoding(b"", named, is_new=True), b""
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
    pieces = (body[at : at + _PIECE] for at in range(0, len(body), _PIECE))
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


def edit_file(request: Message, _body: bytes) -> int:
    _take_turn()
    place = Place(request["path"])
    diff = patch.Diff(request["diff"]) if "diff" in request else None
    if diff:
        diff.require_only(place.path)
    encoding, body = _read_for_edit(place, request.get("encoding"), bool(diff and diff.creates))
    if diff and encoding.mark:
        diff.drop_mark()
    try:
        edited, count = _edit(place, request, diff, encoding, body)
    except UnicodeError as error:
        raise Failure(
            f"'{place.path}' is not valid {encoding.name} ({error}); change it with run_python"
        ) from None
    _replace(place, encoding.mark + edited)
    _report(f"Edited {place.path} in {count} place{'' if count == 1 else 's'}")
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

"""What a client sends for `sandboxctl cp`, as it is made into files in the workspace. The target
exists already, with links that lead out of it."""

from __future__ import annotations

import os
import stat
from collections.abc import Iterator
from pathlib import Path

from guest.archive import copy_in, copying
from guest.common import daemon_link, folders, frames, syscalls

from . import stand_in

_NAMES = [b"", b"a", b"..", b"a/b", b"exit", b"exit-file"]
_MODES = [stat.S_IFDIR | 0o755, stat.S_IFREG | 0o4755, stat.S_IFLNK, stat.S_IFIFO]
WORDS = [
    copying.END_OF_FOLDER,
    *(copying.ENTRY.pack(mode, len(name), 1, 0, 0) + name for mode in _MODES for name in _NAMES),
]
_make = copy_in._Receiver.make


def make_inside(self: object, entry: object, folder: int, name: str, path: str) -> None:
    """Fails before anything could be made outside the workspace."""
    place = os.readlink(f"/proc/self/fd/{folder}")
    assert f"{place}/".startswith(f"{folders.WORKSPACE}/") and "/" not in name and name != ".."
    _make(self, entry, folder, name, path)


def hang_up(_status: int) -> None:
    raise daemon_link.Failure("The stream has ended")


def describe(folder: Path, data: bytes) -> Iterator[object]:
    folder.chmod(0o700)
    for path in sorted(folder.iterdir()):
        mode = path.lstat().st_mode
        assert not mode & 0o7000 and (b".sandboxd-" in data or ".sandboxd-" not in path.name)
        yield path.name, mode
        if stat.S_ISDIR(mode):
            yield list(describe(path, data))
        elif stat.S_ISLNK(mode):
            yield os.readlink(path)
        else:
            assert stat.S_ISREG(mode)
            path.chmod(0o600)
            content = path.read_bytes()
            # It is whole: some entry has this size, and these bytes were sent.
            assert len(content).to_bytes(8, "little") in data and content in data
            yield content


def receive(data: bytes, piece: int, can_splice: bool) -> object:
    pieces = (data[at : at + piece] for at in range(0, len(data), piece))
    with stand_in.workspace() as folder:
        beside = folder.parent / "beside"
        beside.write_bytes(b"mine")
        before = beside.stat()
        (folder / "target").mkdir()
        (folder / "target/exit").symlink_to("../..")
        (folder / "target/exit-file").symlink_to("../../beside")

        def run(request: dict, body: bytes) -> int:
            incoming, outgoing = os.memfd_create("incoming"), os.memfd_create("outgoing")
            stream = b"".join(frames.frame(frames.ANSWER, 0, b"null\n" + each) for each in pieces)
            os.pwrite(incoming, stream, 0)
            with stand_in.replaced(daemon_link, INCOMING=incoming, OUTGOING=outgoing):
                return copy_in.run(request, body)

        with (
            stand_in.replaced(os, _exit=hang_up),
            stand_in.replaced(copying.Tally, record=lambda _: None),
        ):
            with stand_in.replaced(copy_in._Receiver, make=make_inside):
                with stand_in.replaced(syscalls, CAN_SPLICE=can_splice):
                    error = stand_in.perform(run, path=".", name="target", size_limit=1 << 20).error
        assert sorted(os.listdir(folder.parent)) == ["beside", "workspace"]
        after = beside.stat()
        assert (after.st_ctime_ns, after.st_mode, after.st_size) == (
            before.st_ctime_ns,
            before.st_mode,
            4,
        )
        assert os.listdir(folder) == ["target"]
        return error, list(describe(folder, data))


def check(data: bytes) -> None:
    """The same comes of it however it is cut, and with or without splice()."""
    data = data[:3000]  # so that no path is longer than PATH_MAX
    assert receive(data, len(data) + 1, syscalls.CAN_SPLICE) == receive(
        data, 1 + len(data) % 29, False
    )

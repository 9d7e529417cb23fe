"""search_files. It prints at most the request's "cap" bytes.

The walk of list_files chooses the files, and ripgrep or grep only matches lines. So both programs
search the same files. They get open descriptors, and never a name or a link to follow.
"""

from __future__ import annotations

import codecs
import contextlib
import os
import shutil
import stat
import subprocess

from ..common import daemon_link, folders, syscalls
from . import listing
from .safe_path import Place

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Generator, Iterator
    from typing import IO

    from ..common.frames import Message

_MATCHES_MAX = 200
_TEXT_MAX = 300  # characters of a line
_LINE_BYTES = 4 * _TEXT_MAX + 64  # enough for those, after the descriptor and the line number
_PATTERN_MAX = 16384
_FAULT_MAX = 1000
_BINARY_PROBE = 8000  # a NUL in this many bytes makes a file binary, as it does for git
_FILES_AT_ONCE = 128
_CONVERTED_MAX = 4 << 20  # bytes of a file with a byte order mark, which is converted in memory
_MARKS = {
    codecs.BOM_UTF8: "utf-8-sig",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_DESCRIPTORS = "/dev/fd/"
_ENVIRONMENT = {"LC_ALL": "C.UTF-8"}


def _find_ripgrep() -> str | None:
    """Only read-only folders count, so that a search never runs a program that an agent wrote."""
    for folder in os.get_exec_path():
        program = os.path.isabs(folder) and shutil.which("rg", path=folder)
        if program and os.statvfs(folder).f_flag & os.ST_RDONLY:
            return program
    return None


def _command(pattern: str) -> list[str]:
    """A command that prints file:line:text for each match, in the order of its files."""
    if "\n" in pattern:
        raise daemon_link.Failure(
            "The pattern has a line break, but each line is matched alone. Search for one line, "
            "or join several with |"
        )
    if len(pattern) > _PATTERN_MAX:
        raise daemon_link.Failure(
            f"The pattern is longer than {_PATTERN_MAX} characters; shorten it"
        )
    common = ["--text", "--with-filename", "--line-number"]
    if ripgrep := _find_ripgrep():
        options = ["--no-config", "--engine=auto", "--crlf", "--encoding=none", "--threads=1"]
        return [ripgrep, *common, *options, "-e", pattern]
    if grep := shutil.which("grep", path=os.defpath):
        # With these options, $ matches before a CR and \w matches any letter, as in ripgrep.
        return [grep, *common, "--perl-regexp", "-e", "(*ANYCRLF)(*UCP)(?m)" + pattern]
    raise daemon_link.Failure("The sandbox has neither ripgrep nor grep; install ripgrep")


def _fault(errors: bytes) -> str:
    """The program's message. Of the two that ripgrep's engines give, the first is the clearer."""
    text = errors.decode(errors="replace")
    if (start := text.find("regex parse error:")) >= 0:
        text = text[start:].partition("\n~~~")[0]
    return text.strip()[-_FAULT_MAX:]


def _check_pattern(command: list[str]) -> None:
    done = subprocess.run([*command, os.devnull], env=_ENVIRONMENT, capture_output=True)
    if done.returncode not in (0, 1):
        raise daemon_link.Failure(
            f"Cannot search for this pattern: {_fault(done.stderr)}\n"
            "To match one of ()[]{}.*+?|^$\\ itself, put a backslash before it."
        )


def _line_starts(stream: IO[bytes]) -> Iterator[bytes]:
    """The start of each line. The rest of a long line is read and dropped."""
    while start := stream.readline(_LINE_BYTES):
        yield start
        while start and not start.endswith(b"\n"):
            start = stream.readline(1 << 16)


class _ProgramFailed(Exception):
    """Holds the first line of the program's errors."""


def _run(command: list[str], fds: list[int]) -> Iterator[tuple[int, int, bytes]]:
    """Each match's descriptor, line number and text. Closing the iterator kills the program."""
    names = {f"{_DESCRIPTORS}{fd}": fd for fd in fds}
    argv = [*command, *names]
    with open(syscalls.memory_file(b""), "rb") as errors:
        with subprocess.Popen(
            argv, env=_ENVIRONMENT, stdout=subprocess.PIPE, stderr=errors, pass_fds=fds
        ) as program:
            assert program.stdout
            try:
                for line in _line_starts(program.stdout):
                    name, _, rest = line.partition(b":")
                    number, _, text = rest.partition(b":")
                    fd = names.get(name.decode("latin-1"))
                    is_whole = line.endswith(b"\n") or len(line) == _LINE_BYTES
                    if fd is None or not number.isdigit() or not is_whole:
                        raise _ProgramFailed("the search program's output broke off")
                    yield fd, int(number), text
            except (GeneratorExit, _ProgramFailed):
                program.kill()
                raise
        if program.returncode not in (0, 1):
            fault = _fault(os.pread(errors.fileno(), _FAULT_MAX, 0)).partition("\n")[0]
            raise _ProgramFailed(fault or "the search program was killed")


def _shown_text(line: bytes) -> str:
    text = line.rstrip(b"\r\n").decode(errors="replace")
    return text if len(text) <= _TEXT_MAX else text[:_TEXT_MAX] + " [line cut]"


def _open_entry(path: str) -> int | None:
    """Opens what the walk found, if it is a regular file."""
    folder, name = os.path.split(path)
    parent = listing.open_folder(folder)
    try:
        if not stat.S_ISREG(os.lstat(name, dir_fd=parent).st_mode):
            return None
        return os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=parent)
    finally:
        os.close(parent)


def _as_text(fd: int) -> int | None:
    """Takes over an open file, and returns one with its text as UTF-8. None if it is binary."""
    start = os.pread(fd, _BINARY_PROBE, 0)
    codec = _MARKS.get(start[:2]) or _MARKS.get(start[:3])
    if codec and os.fstat(fd).st_size <= _CONVERTED_MAX:
        with open(fd, "rb") as file:
            text = file.read(_CONVERTED_MAX).decode(codec, "replace").encode()
        return None if b"\0" in text[:_BINARY_PROBE] else syscalls.memory_file(text)
    if b"\0" not in start:
        return fd
    os.close(fd)
    return None


def _next_batch(files: Iterator[tuple[int, str]]) -> dict[int, str]:
    """Files for one run of the program. Their size is bounded, as some may be in memory."""
    batch, size = {}, 0
    for fd, path in files:
        batch[fd] = path
        size += os.fstat(fd).st_size
        if len(batch) == _FILES_AT_ONCE or size > _CONVERTED_MAX:
            break
    return batch


def _relative(real: str) -> str:
    return listing.shown(real.removeprefix(folders.WORKSPACE + "/"))


class Search:
    def __init__(self, request: Message) -> None:
        self._request = request
        self._command = _command(request["pattern"])
        _check_pattern(self._command)
        self.searched = 0
        self.ignored = 0
        self.failures: list[str] = []

    def lines(self) -> Generator[str, None, None]:
        files = self._files()
        while batch := _next_batch(files):
            self.searched += len(batch)
            yield from self._match(batch)
            for fd in batch:
                os.close(fd)

    def _files(self) -> Iterator[tuple[int, str]]:
        """Each text file to search, open, with its path as it is shown."""
        path = self._request.get("path", ".")
        place = Place(path)
        real = os.path.realpath(os.path.join(folders.WORKSPACE, path))
        if (info := place.stat()) and stat.S_ISDIR(info.st_mode):
            yield from self._files_below(real)
        elif (fd := _as_text(place.open_file(os.O_RDONLY))) is None:
            raise daemon_link.Failure(f"'{path}' is a binary file, and only text is searched")
        else:
            yield fd, _relative(real)

    def _files_below(self, top: str) -> Iterator[tuple[int, str]]:
        for real in self._paths_below(top):
            try:
                fd = _open_entry(real)
                if fd is not None and (fd := _as_text(fd)) is not None:
                    yield fd, _relative(real)
            except OSError as error:
                self.failures.append(f"{_relative(real)[-200:]} ({error.strerror})")

    def _paths_below(self, top: str) -> Iterator[str]:
        """The real paths of what the glob selects, other than folders that can be read."""
        glob = self._request.get("glob", "")
        excluded = _Exclusion(glob[1:], top) if glob.startswith("!") else None
        walk = listing.Walk(
            {**self._request, "pattern": "" if excluded else glob, "recursive": True}
        )
        real_folders: dict[str, str] = {}  # a glob may lead through a link
        for path, line in walk.lines():
            folder, _, name = path.rpartition("/")
            if excluded and excluded.has(path):
                continue
            if name:
                if folder not in real_folders:
                    real_folders[folder] = os.path.realpath(f"{top}/{folder}")
                yield f"{real_folders[folder]}/{name}"
            elif cause := line.partition("\tcannot be examined: ")[2]:
                self.failures.append(f"{_relative(f'{top}/{path}')[-200:]} ({cause})")
        self.ignored = walk.left_out

    def _match(self, files: dict[int, str]) -> Iterator[str]:
        order, done = list(files), 0
        while done < len(order):
            left = order[done:]
            try:
                for fd, number, text in _run(self._command, left):
                    done = order.index(fd) + 1
                    yield f"{files[fd]}:{number}:{_shown_text(text)}"
                return
            except _ProgramFailed as failure:
                name, _, cause = str(failure).partition(_DESCRIPTORS)[2].partition(": ")
                if name not in map(str, left):
                    self.failures.append(f"some files ({failure})")
                    return
                # grep stops at a file for which the pattern backtracks too much.
                self.failures.append(f"{files[int(name)][-200:]} ({cause})")
                done = max(done, order.index(int(name)) + 1)


class _Exclusion:
    """A glob after a `!`. A folder that it matches is left out with all that it holds."""

    def __init__(self, glob: str, top: str) -> None:
        self._globs, self._start = listing.compile_pattern(glob, top)

    def has(self, path: str) -> bool:
        state = self._start
        names = path.split("/")
        for depth, name in enumerate(names, 1):
            state = self._globs.feed(state, name)
            if self._globs.matching(state, depth < len(names)):
                return True
            state = self._globs.feed(state, "/")
        return False


def _explain_nothing(search: Search) -> str:
    words = f"Nothing matches in {search.searched} text file{'s' * (search.searched != 1)}."
    if search.ignored:
        words += " Set all to true to search ignored and version-control files too."
    return words


def search_files(request: Message, _body: bytes) -> int:
    search = Search(request)
    output = bytearray()
    with contextlib.closing(search.lines()) as lines:
        for count, text in enumerate(lines):
            line = text.encode() + b"\n"
            if count == _MATCHES_MAX or len(output) + len(line) > request["cap"]:
                daemon_link.report(
                    notice=f"The search stops at {count} lines, and more match. "
                    "Narrow it with path, glob or a longer pattern."
                )
                break
            output += line
        else:
            if not output:
                daemon_link.report(notice=_explain_nothing(search))
    if failures := search.failures:
        more = " and more" * (len(failures) > 3)
        daemon_link.report(notice=f"Could not search {', '.join(failures[:3])}{more}.")
    syscalls.write_all(1, bytes(output))
    return 0

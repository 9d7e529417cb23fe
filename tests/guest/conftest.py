"""Tests of the guest's logic, with its modules imported on the host and no sandbox.

Never import boot.py, init or worker here: they signal and kill processes, and empty /tmp.
"""

import os

import pytest
from guest.common import daemon_link, folders
from guest.files import atomic_write, edits, write


@pytest.fixture
def workspace(tmp_path, monkeypatch):
    """An empty folder that stands for /workspace."""
    path = tmp_path.resolve() / "workspace"
    path.mkdir()
    monkeypatch.setattr(folders, "WORKSPACE", str(path))
    return path


def open_descriptors():
    """Without the one that listed them, which is closed by then."""
    return {int(fd) for fd in os.listdir("/proc/self/fd") if os.path.lexists(f"/proc/self/fd/{fd}")}


@pytest.fixture
def call(workspace):
    """Calls a function, then closes the descriptors that it leaves to its worker's exit."""

    def call(function, *arguments):
        before = open_descriptors()
        try:
            return function(*arguments)
        finally:
            for fd in open_descriptors() - before:
                os.close(fd)

    return call


class Editor:
    """edit_file on a file called f. `error` is the reason for the last refusal."""

    def __init__(self, file, call):
        self.file, self.call, self.error = file, call, None

    def __call__(self, before, **arguments):
        """Returns what a file that held `before` holds after the edit, or None if it is refused."""
        self.file.write_bytes(before)
        edits.notices.clear()
        try:
            self.call(write.edit_file, {"path": "f", **arguments}, b"")
        except daemon_link.Failure as failure:
            self.error = str(failure)
            assert self.file.read_bytes() == before
            return None
        return self.file.read_bytes()


@pytest.fixture
def edit(workspace, call, monkeypatch):
    file = workspace / "f"
    monkeypatch.setattr(folders, "PRIVATE", str(workspace))  # which an edit locks
    # The real one blocks signals for the rest of the process. tests/e2e/test_files.py covers it.
    monkeypatch.setattr(atomic_write, "replace", lambda _place, data: file.write_bytes(data))
    return Editor(file, call)

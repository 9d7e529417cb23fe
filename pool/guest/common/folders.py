"""The sandbox's writable folders: where they are, whether they are full, and emptying them."""

from __future__ import annotations

import os

WORKSPACE_LINK = "/workspace"  # with host_path a link to the folder, and else the folder itself
WORKSPACE = os.path.realpath(WORKSPACE_LINK)
PRIVATE = "/sandbox"  # HOME, and a folder for each worker
HOME = PRIVATE + "/home"
CERTIFICATES = PRIVATE + "/ca-certificates.pem"
TMP = "/tmp"
SHARED_MEMORY = "/dev/shm"
SCRATCH = (TMP, SHARED_MEMORY)
POD_GIT_CONFIG = b"[safe]\n\tdirectory = /workspace\n"  # ~/.gitconfig in a pod

sized = [*SCRATCH, PRIVATE, WORKSPACE]
_mount_points: set[str] = set()
_were_full: list[str] = []
_empty_sizes: dict[str, int] = {}


def prepare(shared_workspace: bool, tmp_on_disk: bool) -> None:
    os.makedirs(HOME, exist_ok=True)
    if shared_workspace:
        sized.remove(WORKSPACE)
    for path in SCRATCH:
        _mount_points.update(f"{path}/{name}" for name in os.listdir(path))
        _empty_sizes[path] = os.stat(path).st_size
    if tmp_on_disk:
        sized.remove(TMP)
        del _empty_sizes[TMP]


def has_files(path: str) -> bool:
    """`path` is in SCRATCH. A tmpfs folder's size counts its entries, except in gVisor."""
    if path in _empty_sizes and (size := os.stat(path).st_size):
        return size != _empty_sizes[path]
    try:
        with os.scandir(path) as entries:
            return any(entry.path not in _mount_points for entry in entries)
    except PermissionError:
        return True


def of_worker(pid: int) -> str:
    return f"{PRIVATE}/{pid}"


def full(slack: int = 0) -> list[str]:
    """The folders with at most `slack` blocks left. A tmpfs does not count refused writes."""
    found = list(_were_full)
    for path in sized:
        usage = os.statvfs(path)
        if usage.f_blocks and (usage.f_bavail <= slack or (usage.f_files and usage.f_favail == 0)):
            found.append(path)
    return found


def remember_full() -> None:
    """Records the full folders, before a worker frees their space by undoing a failed write."""
    _were_full[:] = full()


def _remove_files(folder: str, kept: str | None = None) -> list[str]:
    """Unlinks all but the folders in `folder`, and returns those."""
    folders = []
    with os.scandir(folder) as entries:
        for entry in entries:
            if entry.path in _mount_points or (kept and entry.path.startswith(kept)):
                continue
            if entry.is_dir(follow_symlinks=False):
                os.chmod(entry.path, 0o700)
                folders.append(entry.path)
            else:
                os.unlink(entry.path)
    return folders


def _empty(top: str, kept: str | None = None) -> None:
    # Subfolders are moved to the top instead of entered, so no depth is too great.
    pending = _remove_files(top, kept)
    while pending:
        folder = pending.pop()
        for child in _remove_files(folder):
            pending.append(f"{top}/.{os.urandom(8).hex()}")
            os.rename(child, pending[-1])
        os.rmdir(folder)


def tidy(has_contexts: bool) -> list[str]:
    """Empties /dev/shm, and returns the folders that are still nearly full.

    Call it only while no code runs. A failure ends the sandbox rather than leave files.
    """
    for path in SCRATCH:
        if os.stat(path).st_mode & 0o700 != 0o700:
            os.chmod(path, 0o1777)
    if has_files(SHARED_MEMORY):
        # A context may hold multiprocessing locks, which it removes by name.
        _empty(SHARED_MEMORY, "/dev/shm/sem.mp-" if has_contexts else None)
    return full(slack=2)  # the last script has just given its blocks back


def remove(path: str) -> None:
    """Removes a worker's folder if it can; another call may be at work in there."""
    try:
        if not os.path.islink(path):
            _empty(path)
            os.rmdir(path)
    except OSError:
        pass

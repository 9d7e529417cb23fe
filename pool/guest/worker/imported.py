"""What a script names and what it has imported, from which init learns what templates hold."""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ..common.frames import Message

STANDARD_FOLDER = os.path.dirname(os.__file__)
_SEPARATORS = bytes.maketrans(b",.;:()'\"", b" " * 8)

given: set[str] = set()  # the modules that a template has handed to this process


def words(source: bytes) -> set[str]:
    """The words on the lines that import: among them, every package that the script names."""
    lines = b" ".join(line for line in source.splitlines() if b"import" in line)
    return set(lines.translate(_SEPARATORS).decode("utf-8", "replace").split())


def may_patch_before_import(source: bytes) -> bool:
    """Whether a script may replace part of a module, such as `time.time`, and then import another.

    A module that was loaded earlier would have kept the original.
    """
    last = source.rfind(b"import ")
    if b"  import " not in source and b"  from " not in source and b"\t" not in source:
        source = source[: max(last, 0)]  # no import is in a function, to be run later
    if any(text in source for text in (b"patch", b"setattr(")):
        return True
    statements = source.replace(b";", b"\n").splitlines()
    targets = [each.partition(b"=")[0].strip() for each in statements if b"=" in each]
    owners = {
        target.partition(b".")[0].decode()
        for target in targets
        if b"." in target and target.replace(b".", b"").replace(b"_", b"").isalnum()
    }
    return bool(owners) and not owners.isdisjoint(words(source))


def file_of(module: object) -> str:
    path = vars(module).get("__file__") if isinstance(module, type(sys)) else None
    return path if isinstance(path, str) else ""


def is_library(module: object) -> bool:
    """Whether it comes from a file that is not the standard library's."""
    path = file_of(module)
    return bool(path) and (not path.startswith(STANDARD_FOLDER + "/") or "-packages/" in path)


def is_read_only(path: str) -> bool:
    try:
        return bool(os.statvfs(path).f_flag & os.ST_RDONLY)
    except (OSError, ValueError):
        return False


def loaded_here(inherited: int) -> list[str]:
    """Leaves out the given modules: looking at each would copy its pages."""
    if len(sys.modules) <= inherited:  # even listing the names copies their pages
        return []
    return [name for name in list(sys.modules)[inherited:] if name not in given]


def report(inherited: int) -> Message:
    """The modules that this process had to load itself, of those that a template could hold."""
    found: Message = {"standard": [], "libraries": []}
    kinds: dict[str, str | None] = {}
    for name in loaded_here(inherited):
        if not isinstance(name, str) or not file_of(sys.modules.get(name)):
            continue
        top = name.partition(".")[0]
        if top not in kinds:
            package = sys.modules.get(top)
            module = package if file_of(package) else sys.modules.get(name)
            kind = "libraries" if is_library(module) else "standard"
            kinds[top] = kind if is_read_only(file_of(module)) else None
        if known := kinds[top]:
            found[known].append(name)
    return found

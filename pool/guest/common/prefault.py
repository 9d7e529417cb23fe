"""Avoids page faults in a call, or takes them ahead for code that a dry run cannot execute.

After a fork, the first write to each page copies it. Running a function writes to the reference
counts of its code, its constants and what it names. So does copying a tuple that holds them.
"""

from __future__ import annotations

import gc
import os

_BLOCK_SIZES = range(48, 513, 16)  # of Python's small-object allocator
_PAGE = 4096
_FILLERS_MAX = 50_000

_fillers: list[bytes] = []


def objects_of(*owners: object) -> tuple[object, ...]:
    """What running the functions of these modules and classes would write to."""
    found: dict[int, object] = {}
    for owner in owners:
        for value in vars(owner).values():
            if type(value) is type(objects_of):
                code = value.__code__
                scopes = value.__globals__, vars(os)
                named = [scope[name] for name in code.co_names for scope in scopes if name in scope]
                found.update((id(each), each) for each in (value, code, *code.co_consts, *named))
    return tuple(found.values())


def touch(objects: tuple[object, ...] | list[object]) -> None:
    list(objects)


def fill_free_blocks() -> None:
    """Occupies the free blocks that lie scattered over the heap.

    After a fork, each new object in such a block would copy a page. Now they lie side by side.
    """
    for size in _BLOCK_SIZES:
        length = size - b"".__sizeof__()
        adjacent = last = 0
        while adjacent * size < _PAGE and len(_fillers) < _FILLERS_MAX:
            _fillers.append(filler := bytes(length))
            adjacent = adjacent + 1 if id(filler) - last == size else 0
            last = id(filler)
        del _fillers[len(_fillers) - adjacent :]


def freeze_heap() -> None:
    """Leaves no garbage and no gaps, and keeps a worker's collections off the shared pages."""
    gc.collect()
    fill_free_blocks()
    gc.freeze()

"""Takes page faults ahead of a call, for code that a dry run cannot execute.

After a fork, the first write to each page copies it. Running a function writes to the reference
counts of its code and constants, and so does copying a tuple that holds them.
"""

from __future__ import annotations


def objects_of(*owners: object) -> tuple[object, ...]:
    """What running the functions of these modules and classes would write to."""
    found: dict[int, object] = {}
    for owner in owners:
        for value in vars(owner).values():
            if type(value) is type(objects_of):
                code = value.__code__
                found.update((id(each), each) for each in (value, code, *code.co_consts))
    return tuple(found.values())


def touch(objects: tuple[object, ...]) -> None:
    list(objects)

"""Imports the guest's modules. Until a process asks for one, it is only bytecode or text."""

from __future__ import annotations

import marshal
import sys

_PREFIX = "_guest."


class Importer:
    def __init__(self, compiled: dict[str, bytes], sources: bytes) -> None:
        """`sources` has each other module's name and text, with a NUL after each."""
        self.compiled = compiled
        self.sources = b"\0" + sources

    def source(self, name: str) -> bytes:
        after = self.sources.partition(b"\0%b\0" % name.encode())[2]
        return after.partition(b"\0")[0]

    def find_spec(self, full_name: str, *_: object) -> object:
        name = full_name.removeprefix(_PREFIX)
        ours = name != full_name and (name in self.compiled or self.source(name))
        return sys.modules["_frozen_importlib"].ModuleSpec(full_name, self) if ours else None

    def create_module(self, _spec: object) -> None:
        return None

    def exec_module(self, module: object) -> None:
        name = vars(module)["__name__"].removeprefix(_PREFIX)
        if name in self.compiled:
            code = marshal.loads(self.compiled.pop(name))
        else:
            code = compile(self.source(name), f"<guest {name}>", "exec", optimize=2)
        exec(code, vars(module))

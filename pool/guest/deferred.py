"""Imports the modules that few sandboxes need. Until a process asks for one, it is only text."""

from __future__ import annotations

import sys

_PREFIX = "_guest."


class Importer:
    def __init__(self, sources: bytes) -> None:
        """`sources` has each module's name and text, with a NUL after each."""
        self.sources = b"\0" + sources

    def source(self, name: str) -> bytes:
        after = self.sources.partition(b"\0%b\0" % name.removeprefix(_PREFIX).encode())[2]
        return after.partition(b"\0")[0]

    def find_spec(self, name: str, *_: object) -> object:
        ours = name.startswith(_PREFIX) and self.source(name)
        return sys.modules["_frozen_importlib"].ModuleSpec(name, self) if ours else None

    def create_module(self, _spec: object) -> None:
        return None

    def exec_module(self, module: object) -> None:
        name = vars(module)["__name__"]
        label = f"<guest {name.removeprefix(_PREFIX)}>"
        exec(compile(self.source(name), label, "exec", optimize=2), vars(module))

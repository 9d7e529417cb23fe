"""Imports the guest's modules. Until a process asks for one, it is only bytecode or text."""

from __future__ import annotations

import marshal
import sys

_PREFIX = "_guest."


class Importer:
    """Modules are named `package.module`. A package's __init__.py has no code, and is not sent."""

    def __init__(self, compiled: dict[str, bytes], sources: bytearray) -> None:
        """`sources` has each uncompiled module's name and text, with a NUL after each."""
        self.compiled = compiled
        self.sources = b"\0" + sources
        self.packages = {name.partition(".")[0] for name in compiled}

    def source(self, name: str) -> bytes:
        after = self.sources.partition(b"\0%b\0" % name.encode())[2]
        return after.partition(b"\0")[0]

    def find_spec(self, full_name: str, *_: object) -> object:
        if not full_name.startswith(_PREFIX):
            return None
        name = full_name.removeprefix(_PREFIX)
        is_package = "." not in name
        if is_package:
            exists = name in self.packages or b"\0%b." % name.encode() in self.sources
        else:
            exists = name in self.compiled or b"\0%b\0" % name.encode() in self.sources
        spec = sys.modules["_frozen_importlib"].ModuleSpec
        return spec(full_name, self, is_package=is_package) if exists else None

    def create_module(self, _spec: object) -> None:
        return None

    def exec_module(self, module: object) -> None:
        name = vars(module)["__name__"].removeprefix(_PREFIX)
        if name in self.compiled:
            exec(marshal.loads(self.compiled.pop(name)), vars(module))
        elif "." in name:
            exec(compile(self.source(name), f"<guest {name}>", "exec", optimize=2), vars(module))

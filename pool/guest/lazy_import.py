"""Imports the guest's modules. Until a process asks for one, it is only bytecode or text."""

from __future__ import annotations

import marshal
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    Table = dict[str, tuple[int, int]]  # where each module is in the archive

_PREFIX = "_guest."


class Importer:
    """Modules are named `package.module`. A package's __init__.py has no code, and is not sent."""

    def __init__(self, archive: bytes | memoryview, compiled: Table, texts: Table) -> None:
        """Slices of a mapped archive stay shared. Others are copies, freed when used."""
        self.compiled = {name: archive[start:end] for name, (start, end) in compiled.items()}
        self.texts = {name: archive[start:end] for name, (start, end) in texts.items()}
        self.packages = {name.partition(".")[0] for name in (*compiled, *texts)}

    def find_spec(self, full_name: str, *_: object) -> object:
        if not full_name.startswith(_PREFIX):
            return None
        name = full_name.removeprefix(_PREFIX)
        is_package = name in self.packages
        exists = is_package or name in self.compiled or name in self.texts
        spec = sys.modules["_frozen_importlib"].ModuleSpec
        return spec(full_name, self, is_package=is_package) if exists else None

    def create_module(self, _spec: object) -> None:
        return None

    def exec_module(self, module: object) -> None:
        name = vars(module)["__name__"].removeprefix(_PREFIX)
        if name in self.compiled:
            exec(marshal.loads(self.compiled.pop(name)), vars(module))
        elif name in self.texts:
            exec(compile(self.texts[name], f"<guest {name}>", "exec", optimize=2), vars(module))


def load_init(archive: bytes | memoryview, compiled: Table, texts: Table) -> None:
    package = sys.modules["_guest"] = type(sys)("_guest")
    package.__path__ = []
    importer: Any = Importer(archive, compiled, texts)
    sys.meta_path.append(importer)
    sys.meta_path.insert(0, importer)  # for now, so that the other finders are not asked in vain
    __import__("_guest.init.main")
    sys.meta_path.remove(importer)

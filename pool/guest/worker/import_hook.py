"""Adapts a library's module as it is loaded, whether for a call or ahead of one."""

from __future__ import annotations

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable

_PathFinder = sys.modules["_frozen_importlib_external"].PathFinder
_adapters: dict[str, Callable[[Any], None]] = {}


class _Hook:
    @staticmethod
    def find_spec(name: str, path: object = None, target: object = None) -> Any:
        spec = _PathFinder.find_spec(name, path, target) if name in _adapters else None
        if spec is not None and spec.loader is not None:
            load = spec.loader.exec_module

            def load_and_adapt(module: Any) -> None:
                load(module)
                _adapters[name](module)

            spec.loader.exec_module = load_and_adapt
        return spec


def when_loaded(name: str, adapt: Callable[[Any], None]) -> None:
    """Calls `adapt` with the module, at once if that is loaded already."""
    if not _adapters:
        sys.meta_path.insert(sys.meta_path.index(_PathFinder), _Hook)
    _adapters[name] = adapt
    if name in sys.modules:
        adapt(sys.modules[name])

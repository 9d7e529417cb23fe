"""Init's side of one template: a fork server that also loads modules."""

from __future__ import annotations

from ..common import frames
from .fork_server import ForkServer

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable

    from ..common.frames import Message
    from .loop import Loop


def _serve(*arguments: Any) -> None:
    from ..worker import template  # only here, so that init stays small

    template.serve(*arguments)


class TemplateProcess(ForkServer):
    def __init__(
        self,
        loop: Loop,
        settings: Message,
        packages: frozenset[str],
        answered: Callable[[TemplateProcess, Message], None],
    ) -> None:
        """It serves scripts that name all of `packages`. An empty answer means that it has died."""
        super().__init__(loop, settings, _serve)
        self.packages = packages
        self.libraries = set(packages)  # with those that they import
        self.names: dict[str, None] = {}  # the modules that it was asked to load
        self.loading = False
        self.size = 0  # bytes
        self._loop = loop
        loop.watch(self.link.fileno(), lambda _: answered(self, self.receive()))

    def load(self, names: list[str]) -> None:
        self.names.update(dict.fromkeys(names))
        self.loading = True
        self.link.send(frames.encode({"load": names}))

    def fork(self, ends: tuple[int, ...], request: Message) -> int:
        return super().fork(ends, {**request, "packages": list(self.packages)})

    def close(self) -> None:
        self._loop.unwatch(self.link.fileno())
        self.link.close()

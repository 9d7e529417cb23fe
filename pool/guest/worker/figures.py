"""Returns matplotlib's figures as images: at each plt.show(), and those left open at the end."""

from __future__ import annotations

import io
import sys

from ..common import daemon_link, images

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_PYPLOT = "matplotlib.pyplot"
_MOST = 8
_BYTES_MAX = 5 << 20  # of one call's figures together
_PathFinder = sys.modules["_frozen_importlib_external"].PathFinder

_sizes: list[int] = []  # of those sent in this call
_left_out = 0


def _render(figure: Any) -> bytes | None:
    dpi = min(figure.dpi, images.SIDE_MAX / max(figure.get_size_inches()))
    for _ in range(5):
        out = io.BytesIO()
        figure.savefig(out, format="png", dpi=dpi)
        if images.fits(out.getvalue()) and sum(_sizes) + out.tell() <= _BYTES_MAX:
            return out.getvalue()
        dpi *= 0.7
    return None


def show(*_arguments: object, **_options: object) -> None:
    """Sends every open figure, and closes it, as a notebook does."""
    global _left_out
    pyplot = sys.modules[_PYPLOT]
    for number in pyplot.get_fignums():
        figure = pyplot.figure(number)
        try:
            data = _render(figure) if len(_sizes) < _MOST else None
        finally:
            pyplot.close(figure)
        if data is None:
            _left_out += 1
        else:
            _sizes.append(len(data))
            images.send(data)


def finish_call() -> None:
    global _left_out
    try:
        if hasattr(sys.modules.get(_PYPLOT), "get_fignums"):
            show()
    except Exception as error:
        daemon_link.report(notice=f"A figure could not be drawn: {type(error).__name__}: {error}")
    if _left_out:
        daemon_link.report(
            notice=f"{_left_out} more figures were left out: a call returns at most {_MOST}, "
            f"in {_BYTES_MAX >> 20} MiB. Save the others to files, and use read_file."
        )
    _sizes.clear()
    _left_out = 0


class _Hook:
    """Replaces pyplot's show() as it is imported. A backend of our own would do that too, but
    child processes would inherit its name and not find it."""

    @staticmethod
    def find_spec(name: str, path: object = None, target: object = None) -> Any:
        spec = _PathFinder.find_spec(name, path, target) if name == _PYPLOT else None
        if spec is not None:
            load = spec.loader.exec_module

            def load_and_replace(module: Any) -> None:
                load(module)
                module.show = show
                module.Figure.show = lambda *_, **__: None

            spec.loader.exec_module = load_and_replace
        return spec


def install() -> None:
    sys.meta_path.insert(sys.meta_path.index(_PathFinder), _Hook)

"""Returns matplotlib's figures as images: at each plt.show(), and those left open at the end."""

from __future__ import annotations

import io
import sys

from ..common import daemon_link, images
from . import import_hook

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_PYPLOT = "matplotlib.pyplot"
_MOST = 8
_BYTES_MAX = 5 << 20  # of one call's figures together

_sizes: list[int] = []  # of those sent in this call
_left_out = 0
widens_tables = False  # while a call's code runs, but not for a file, which runs as under python3


def _render(figure: Any) -> bytes | None:
    dpi = min(figure.dpi, images.SIDE_MAX / max(figure.get_size_inches()))
    for _ in range(5):
        out = io.BytesIO()
        figure.savefig(out, format="png", dpi=dpi)
        if images.fits(out.getvalue()) and sum(_sizes) + out.tell() <= _BYTES_MAX:
            return out.getvalue()
        dpi *= 0.7
    return None


def send(data: bytes | None) -> None:
    """Sends an image if the call has room for it. None stands for one that was too large."""
    global _left_out
    if data is None or len(_sizes) >= _MOST or sum(_sizes) + len(data) > _BYTES_MAX:
        _left_out += 1
    else:
        _sizes.append(len(data))
        images.send(data)


def send_figure(figure: Any) -> None:
    try:
        send(_render(figure) if len(_sizes) < _MOST else None)
    finally:
        if pyplot := sys.modules.get(_PYPLOT):
            pyplot.close(figure)


def show(*_arguments: object, **_options: object) -> None:
    """Sends every open figure, and closes it, as a notebook does."""
    pyplot = sys.modules[_PYPLOT]
    for number in pyplot.get_fignums():
        send_figure(pyplot.figure(number))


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


def _adapt_pyplot(module: Any) -> None:
    """A backend of our own would do this too, but child processes would inherit its name and not
    find it."""
    module.show = show
    module.Figure.show = lambda *_, **__: None


def _adapt_pandas(module: Any) -> None:
    if hasattr(module, "DataFrame"):  # a script's own pandas.py has none
        plain = module.DataFrame.__repr__

        def describe(table: object) -> str:
            from . import tables

            return tables.describe(plain, table) if widens_tables else str(plain(table))

        module.DataFrame.__repr__ = describe


def install() -> None:
    import_hook.when_loaded(_PYPLOT, _adapt_pyplot)
    import_hook.when_loaded("pandas", _adapt_pandas)

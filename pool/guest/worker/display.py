"""Shows a value as a notebook would, an image as an image."""

from __future__ import annotations

import io
import sys

from ..common import daemon_link, images
from ..files.whole_image import is_whole
from . import figures

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def _is_instance(value: object, module: str, name: str) -> bool:
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def _encoded(value: Any) -> bytes | None:
    if _is_instance(value, "PIL.Image", "Image"):
        out = io.BytesIO()
        picture = value.convert("RGBA")
        picture.thumbnail((images.SIDE_MAX, images.SIDE_MAX))
        picture.save(out, "PNG")
        return out.getvalue()
    for method in "_repr_png_", "_repr_jpeg_":
        data = getattr(value, method)() if hasattr(type(value), method) else None
        data = data[0] if isinstance(data, tuple) else data  # with metadata
        if isinstance(data, bytes) and is_whole(data):
            return data
    return None


def send_image(value: object) -> None:
    """Does nothing for a value that is no image."""
    try:
        if _is_instance(value, "matplotlib.figure", "Figure"):
            figures.send_figure(value)
        elif data := _encoded(value):
            figures.send(data if images.fits(data) else images.shrink(data))
    except Exception as error:
        daemon_link.report(notice=f"An image could not be drawn: {type(error).__name__}: {error}")


def display(*values: object) -> None:
    for value in values:
        print(repr(value))
        send_image(value)

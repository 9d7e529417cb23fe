"""Shows a DataFrame with its columns, each row on one line."""

from __future__ import annotations

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable

# For each of pandas' options: the defaults that it may have, and the value that replaces those.
_TABLE_OPTIONS = {"display.max_columns": ((0, 20), 100), "display.width": ((80,), 10_000)}


def describe(plain: Callable[[Any], str], table: object) -> str:
    """pandas would fit the table to a terminal. Options that the script has set stay."""
    pandas = sys.modules["pandas"]
    options: list[object] = []
    for name, (defaults, wide) in _TABLE_OPTIONS.items():
        current = pandas.get_option(name)
        options += name, wide if current in defaults else current
    with pandas.option_context(*options):
        return plain(table)

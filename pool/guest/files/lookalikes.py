"""Characters that a model cannot tell apart, or types as their plain forms, and file names that
differ only in those."""

from __future__ import annotations

import sys
import unicodedata

from ..common.daemon_link import Failure

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Callable

    from ..common.frames import Message

_PLAIN = str.maketrans(
    {
        **dict.fromkeys("\u2018\u2019\u201a\u201b\u02bc", "'"),
        **dict.fromkeys("\u201c\u201d\u201e\u201f", '"'),
        **dict.fromkeys([*map(chr, range(0x2010, 0x2016)), "\u2212"], "-"),
        **dict.fromkeys([*map(chr, range(0x2000, 0x200B)), *"\xa0\u202f\u205f\u3000"], " "),
        **dict.fromkeys("\xad\u200b\u2060\ufeff", ""),
        "\u2026": "...",
    }
)


def fold(text: str) -> str:
    """The same for any two texts that look alike. Each character is folded by itself, except that
    accents are put in order."""
    return text if text.isascii() else unicodedata.normalize("NFD", text).translate(_PLAIN)


def _respell(path: str, names_in: Callable[[str], list[str]]) -> str:
    parts = path.split("/")
    for at, part in enumerate(parts):
        if part in ("", ".", ".."):
            continue
        names = names_in("/".join([*parts[:at], "."]))
        folded = fold(part)
        alike = [] if part in names else sorted(name for name in names if fold(name) == folded)
        if len(alike) > 1:
            raise Failure(
                f"{part!a} does not exist, and several names look like it: "
                f"{', '.join(map(ascii, alike[:5]))}. Give one of those exactly."
            )
        parts[at] = alike[0] if alike else part
    return "/".join(parts)


def correct(request: Message, key: str, names_in: Callable[[str], list[str]]) -> None:
    """Changes a path of the request to the one existing path that looks like it, if any."""
    given = request[key]
    # A move may be meant to change just such a character, so its new name stays as it is.
    folder, slash, name = given.rpartition("/") if key == "to" else (given, "", "")
    actual = _respell(folder, names_in) + slash + name
    if actual == given:
        return
    if request.get("exact_names"):
        raise Failure(f"{given!a} does not exist, but {actual!a} does. Give that name exactly.")
    request[key], request[f"given_{key}"] = actual, given
    # As output, it is in the audit too.
    words = f"The name is spelled {actual!a}, and that was used.\n"
    print(words, end="", file=sys.stderr)
    request["cap"] = max(request["cap"] - len(words), 1)

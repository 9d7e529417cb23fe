"""Quoting for a POSIX shell. Importing shlex would bring re into init."""

from __future__ import annotations


def quote(text: str) -> str:
    return "'" + text.replace("'", "'\\''") + "'"

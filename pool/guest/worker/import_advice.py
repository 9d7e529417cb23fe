"""After a failed import: what is installed, and how to get more."""

from __future__ import annotations

import os
import sys

_NAMED_MAX = 80


def _installed() -> list[str]:
    names = set()
    for folder in sys.path:
        try:
            entries = os.listdir(folder)
        except OSError:
            continue
        for entry in entries:
            if entry.endswith((".dist-info", ".egg-info")):
                names.add(entry.rpartition(".")[0].partition("-")[0].lower())
    return sorted(names)


def advice() -> str:
    names = _installed()
    more = f" and {len(names) - _NAMED_MAX} more" if len(names) > _NAMED_MAX else ""
    by_pip = " If network.allow has a package index: pip install --target /workspace NAME."
    installed = (
        f"Installed besides the standard library of Python {sys.version.split()[0]}: "
        f"{', '.join(names[:_NAMED_MAX]) or 'nothing'}{more}."
    )
    if f"{__package__}.virtual_env" in sys.modules:
        return f"{installed} To add a package, give run_command: pip install NAME."
    return (
        f"{installed} To add packages, the operator "
        'installs them in a virtual environment and names it as the profile\'s "python", or names '
        f'an "image" that has them.{by_pip if "https_proxy" in os.environ else ""}'
    )

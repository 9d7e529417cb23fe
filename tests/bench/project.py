#!/usr/bin/python3
"""Measures a project's build and tests in the dev profile, against the host. Exits 1 on a miss."""

import functools
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from rig import Rig, parser, timed, tool_call

TARGET = 1.1  # times what they take outside
COMMAND = "rm -f *.o check && make -s -j2 && ./check"
MAKEFILE = "CFLAGS = -O2\ncheck: $(patsubst %.c,%.o,$(wildcard *.c))\n"
PART = """#include <stdio.h>
#include <stdlib.h>
int part{0}(void) {{ char text[16]; snprintf(text, sizeof text, "%d", {0}); return atoi(text); }}
"""


def write_project(folder, parts):
    """A C program of many files, so that processes and files count for more than computing."""
    (folder / "Makefile").write_text(MAKEFILE)
    for number in range(parts):
        (folder / f"part{number}.c").write_text(PART.format(number))
    declared = "".join(f"int part{number}(void);\n" for number in range(parts))
    failed = " || ".join(f"part{number}() != {number}" for number in range(parts))
    (folder / "check.c").write_text(f"{declared}int main(void) {{ return {failed}; }}\n")
    subprocess.check_call(["git", "init", "-q", folder])


def main():
    arguments = parser(__doc__, rounds=9)
    arguments.add_argument("--files", type=int, default=100)
    options = arguments.parse_args()
    with tempfile.TemporaryDirectory() as folder, Rig(options.build) as rig:
        write_project(Path(folder), options.files)
        session = rig.lease("--profile", "dev", "--workspace", folder)
        on_host = functools.partial(subprocess.check_call, cwd=folder, env=rig.env)
        request = tool_call("run_command", command=COMMAND)
        rounds = [
            (timed(on_host, ["sh", "-c", COMMAND]), timed(session.call, request))
            for _ in range(options.rounds)
        ]
    outside, inside = map(statistics.median, zip(*rounds))
    print(
        f"build and tests of {options.files} files: {outside:.2f} s outside, {inside:.2f} s inside"
    )
    print(f"with history on, {inside / outside:.2f} times as long (target: {TARGET})")
    return inside > TARGET * outside


if __name__ == "__main__":
    sys.exit(main())

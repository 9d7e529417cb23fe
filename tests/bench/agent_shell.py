#!/usr/bin/python3
"""Measures what the hook and the sandbox add to an agent's shell command. Exits 1 on a miss."""

import contextlib
import json
import os
import sys
import tempfile
from pathlib import Path

from rig import Child, Rig, Scenario, measure, one_shot, parser, print_table, timed

TARGET = 1  # times B
COMMAND = "echo 1"


def rewrite(rig):
    """Runs the hook as a client does, and returns the line that it gives."""
    hook = Child(["/bin/sh", "-c", rig.hook], rig.env)
    hook.tell(json.dumps({"cwd": os.getcwd(), "tool_input": {"command": COMMAND}}).encode())
    os.close(hook.requests)
    answer = json.loads(hook.hear())
    os.waitpid(hook.pid, 0)
    os.close(hook.replies)
    return answer["hookSpecificOutput"]["updatedInput"]["command"]


def shell(rig, line):
    one_shot(["/bin/bash", "-c", f"{line} </dev/null"], rig.env)


def main():
    options = parser(__doc__, rounds=60).parse_args()
    scenarios = [
        Scenario("command on the host", lambda rig: timed(shell, rig, COMMAND)),
        Scenario("the hook alone", lambda rig: timed(rewrite, rig)),
        Scenario(
            "hook, and command in the sandbox", lambda rig: timed(lambda: shell(rig, rewrite(rig)))
        ),
    ]
    with (
        tempfile.TemporaryDirectory() as folder,
        Rig(options.build) as rig,
        contextlib.chdir(folder),
    ):
        rig.ctl("install", "claude-code", "--shell")
        settings = json.loads(Path(rig.env["HOME"], ".claude/settings.json").read_text())
        rig.hook = settings["hooks"]["PreToolUse"][0]["hooks"][0]["command"]
        rig.lease("--profile", "dev", "--project")
        rows = measure(rig, scenarios, options.rounds)
    print_table(rows)
    added = rows[-1]["ratio"] - rows[1]["ratio"]
    print(f"the hook and the sandbox add {added:.2f} B (target: {TARGET})")
    return added > TARGET


if __name__ == "__main__":
    sys.exit(main())

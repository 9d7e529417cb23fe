#!/usr/bin/python3
"""Shows where the time of calls back to back goes, and their page faults. Needs root and perf.

Shares are of the time that the cores were busy, so nothing else should be running.
"""

import collections
import os
import signal
import subprocess
import time
from pathlib import Path

from bench import IN_CONTEXT, bare_call, fork_server
from rig import Rig, children, parser

RECORD = "perf record --quiet --all-cpus -g --event cpu-clock --freq 2000 --output".split()
# The guest's samples go to the first of these that is on their stack.
KERNEL = {"_page_fault": "page faults", "do_exit": "ending a worker", "kernel_clone": "fork"}


def faults(pid):
    """The minor faults of a process, and of the children that it has reaped."""
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return int(fields[7]), int(fields[8])


def place(sample):
    head, _, stack = sample.strip().partition("\n")
    program, pid = head.rsplit(maxsplit=1)
    if program == "swapper":
        return None
    if program == "sandboxd":
        return "the daemon, with the audit"
    if program != "python3" or int(pid) == os.getpid():
        return "the shim, the client and all else"
    found = (name for symbol, name in KERNEL.items() if symbol in stack)
    return "the guest: " + next(found, "Python, and system calls")


def profile(rig, name, call, parent, count):
    data = f"{rig.env['HOME']}/perf.data"
    with subprocess.Popen([*RECORD, data]) as perf:
        time.sleep(1)  # for it to start
        before = faults(parent)
        for _ in range(count):
            call()
        own, reaped = ((now - then) / count for now, then in zip(faults(parent), before))
        perf.send_signal(signal.SIGINT)
    script = ["perf", "script", "--input", data, "--fields", "comm,pid,ip,sym"]
    samples = subprocess.run(script, capture_output=True, text=True, check=True).stdout
    places = collections.Counter(place(each) for each in samples.strip().split("\n\n"))
    del places[None]
    print(f"{name}: {own:.0f} faults a call in the parent, and {reaped:.0f} in ended workers")
    for where, hits in places.most_common():
        print(f"  {hits / sum(places.values()):4.0%} {where}")


def main():
    options = parser(__doc__, rounds=2000).parse_args()
    with Rig(options.build, {"profiles": {"default": {"warm": 0}}}) as rig:
        session, rig.fork_server = rig.lease(), fork_server(rig)
        [launcher] = children(rig.status()["pid"])
        [init] = children(launcher)
        profile(rig, "calls", session.call, init, options.rounds)
        profile(rig, "in a context", lambda: session.call(IN_CONTEXT), init, options.rounds)
        profile(rig, "the floor", lambda: bare_call(rig), rig.fork_server.pid, options.rounds)


if __name__ == "__main__":
    main()

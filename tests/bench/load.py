#!/usr/bin/python3
"""Measures what idle parts cost, and a quiet session's calls among many or noisy neighbours.

Exits 1 if a target is missed, or a call fails. It needs about 2 GB of memory.
"""

import contextlib
import os
import resource
import signal
import sys
import time

from rig import (
    CALL,
    WARM_CALL,
    Rig,
    Scenario,
    children,
    measure,
    parser,
    print_table,
    proc_number,
    run_python,
    threads,
    timed,
)

SESSIONS = 200
NEIGHBOURS = 4
IDLE = 30  # seconds over which wake-ups are counted
SETTLE = 3  # seconds for what follows a call to be over

# With the default's settings, it would be served from the default's pool.
CONFIG = {"profiles": {"cold": {"warm": 0, "env": {"POOL": "cold"}}}}
SPIN = run_python("while True: pass", timeout=5)
FLOOD = run_python("import os\nwhile True: os.write(1, b'x' * 4095 + b'\\n')")


def megabytes(pids, *keys):
    return sum(proc_number(pid, "smaps_rollup", *keys) for pid in pids) * 1024 / 1e6


def family(pid):
    return [pid, *(member for child in children(pid) for member in family(child))]


def wake_ups(pids):
    kinds = "voluntary_ctxt_switches", "nonvoluntary_ctxt_switches"
    return sum(proc_number(task, "status", *kinds) for pid in pids for task in threads(pid))


def largest_sandbox(daemon):
    return max(megabytes(family(child), "Pss") for child in children(daemon))


def footprint(rig):
    """With the fewest sandboxes, since shared pages are then divided among the fewest."""
    daemon = rig.status()["pid"]
    everything = [*family(daemon), rig.session.pid]
    time.sleep(SETTLE)
    before = wake_ups(everything)
    time.sleep(IDLE)
    woken = wake_ups(everything) - before
    return [
        (f"MB of PSS: a sandbox, of {len(children(daemon))}", largest_sandbox(daemon), 12),
        ("MB private: a shim", megabytes([rig.session.pid], "Private_Clean", "Private_Dirty"), 1),
        ("MB of PSS: the daemon", megabytes([daemon], "Pss"), 10),
        ("MB resident, shared libraries in full", megabytes([daemon], "Rss"), None),
        (f"wake-ups of any of them in {IDLE} s", woken, 0),
    ]


def quiet(rig, name, rounds):
    """The quiet session's row, against a B that has the same neighbours."""
    return {**measure(rig, [WARM_CALL], rounds)[1], "name": name}


def all_at_once(sessions):
    for session in sessions:
        session.tell(CALL)
    for session in sessions:
        session.hear_success()


def crowd(rig, rounds):
    """Returns the quiet session's row, and figures of the crowd."""
    daemon = rig.status()["pid"]
    with contextlib.ExitStack() as stack:
        others = [rig.connect() for _ in range(SESSIONS - 1)]
        for session in others:
            stack.callback(session.close)
        first, second = (timed(all_at_once, [rig.session, *others]) for _ in range(2))
        rig.wait_until_warm()
        time.sleep(SETTLE)
        figures = [
            (f"s for {SESSIONS} sessions' first calls at once", first, None),
            ("s for their second calls at once", second, None),
            (f"MB of PSS: a sandbox, of {len(children(daemon))}", largest_sandbox(daemon), 12),
            ("MB of PSS: the daemon with them", megabytes([daemon], "Pss"), None),
        ]
        return quiet(rig, f"{SESSIONS - 1} others connected", rounds), figures


@contextlib.contextmanager
def neighbours(rig, behave):
    """Processes that do one thing again and again. Their shims end when they do."""
    pids = []
    try:
        for _ in range(NEIGHBOURS):
            if (pid := os.fork()) == 0:
                try:
                    signal.alarm(600)
                    behave(rig)
                finally:
                    os._exit(1)
            pids.append(pid)
        time.sleep(1)
        yield
    finally:
        for pid in pids:
            os.kill(pid, signal.SIGKILL)
        ends = [os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) for pid in pids]
    if set(ends) != {-signal.SIGKILL}:
        sys.exit("a neighbour failed")
    while rig.status()["sessions"] > 1:
        time.sleep(0.1)
    rig.wait_until_warm()


def repeating(request):
    def behave(rig):
        session = rig.connect()
        while True:
            session.ask(request)

    return behave


def one_call_session(rig, *arguments):
    session = rig.connect(*arguments)
    elapsed = timed(session.call)
    session.close()
    return elapsed


def exhausting(rig):
    while True:
        one_call_session(rig)


NOISE = {
    "spin": repeating(SPIN),
    "flood their output": repeating(FLOOD),
    "call back to back": repeating(CALL),
    "keep the pool exhausted": exhausting,
}
COLD = Scenario("first call, on an empty pool", lambda rig: one_call_session(rig, "--profile=cold"))


def main():
    options = parser(__doc__, rounds=60).parse_args()
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    with Rig(options.build, CONFIG) as rig:
        rig.session = rig.lease()
        rig.wait_until_warm()
        print(rig.host(), end="\n\n")
        figures = footprint(rig)
        rows = [quiet(rig, "alone", options.rounds)]
        for name, behave in NOISE.items():
            with neighbours(rig, behave):
                rows.append(quiet(rig, f"{NEIGHBOURS} neighbours {name}", options.rounds))
        rows.append(measure(rig, [COLD], options.rounds)[1])
        crowded, more = crowd(rig, options.rounds)
        time.sleep(SETTLE)
        more.append(
            ("MB of PSS: the daemon after them", megabytes([rig.status()["pid"]], "Pss"), 10)
        )
    slowdown = crowded["median_ms"] / rows[0]["median_ms"]
    figures += [*more, ("times slower with the others connected", slowdown, 2)]

    print_table([rows[0], crowded, *rows[1:]])
    print()
    missed = [name for name, value, target in figures if target is not None and value > target]
    for name, value, target in figures:
        verdict = f" (target ≤ {target}{', MISSED' * (name in missed)})" * (target is not None)
        print(f"{value:7.2f} {name}{verdict}")
    return bool(missed)


if __name__ == "__main__":
    sys.exit(main())

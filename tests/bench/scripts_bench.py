"""Times real scripts in a sandbox, under an unsandboxed python3, and in a reused Jupyter kernel."""

import contextlib
import importlib.util
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

import scripts
from rig import BASELINE, PAUSE, children, proc_number, run_python, timed

SEEN_TARGET, PANDAS_TARGET, FIRST_TARGET = 10, 30, 4  # times faster than python3
IDLE_MB_TARGET = 20
ASKED_AFTER = 1.2  # seconds: the pool asks for warm imports once it has been quiet for one
COLUMNS = {"python3": "python3", "kernel": "ipykernel", "first": "first run", "seen": "seen before"}


def family(pid):
    return [pid, *(each for child in children(pid) for each in family(child))]


def wait_until_quiet(rig):
    """Returns once no process of the daemon's has run for longer than a sandbox delays loading."""

    def run_times():
        with contextlib.suppress(OSError):  # a process has just ended
            return [Path(f"/proc/{pid}/schedstat").read_text() for pid in family(daemon)]

    daemon, before = rig.status()["pid"], None
    while (now := run_times()) is None or now != before:
        before = now
        time.sleep(0.1)


def wait_until_imports_are_warm(rig):
    rig.wait_until_warm()
    time.sleep(ASKED_AFTER)
    wait_until_quiet(rig)


def idle_megabytes(rig):
    """The mean PSS of the pool's sandboxes, before any is leased."""
    wait_until_imports_are_warm(rig)
    pids = family(rig.status()["pid"])[1:]
    total = sum(proc_number(pid, "smaps_rollup", "Pss") for pid in pids)
    return total * 1024 / 1e6 / sum(pool["warm"] for pool in rig.status()["pools"])


def start_kernel(rig):
    """Returns a function that runs code in one lasting kernel, or None if there is no ipykernel."""
    if not importlib.util.find_spec("ipykernel"):
        return None
    os.environ["PYDEVD_DISABLE_FILE_VALIDATION"] = "1"  # or its debugger prints a warning
    from jupyter_client.manager import start_new_kernel

    env = {**rig.env, "MPLBACKEND": "agg"}
    manager, client = start_new_kernel(env=env, cwd=env["HOME"], stderr=subprocess.DEVNULL)
    rig.callback(manager.shutdown_kernel, now=True)
    rig.callback(client.stop_channels)

    def run(code):
        code = code.replace("asyncio.run(", "await (")  # a kernel's event loop is running already
        reply = client.execute_interactive(code, output_hook=lambda _: None, timeout=60)
        if reply["content"]["status"] != "ok":
            sys.exit(f"the kernel failed: {reply['content']}")

    return run


def run_unsandboxed(rig, code):
    env = {**rig.env, "MPLBACKEND": "agg"}
    command = [BASELINE[0], "-c", code]
    subprocess.run(command, env=env, cwd=env["HOME"], stdout=subprocess.DEVNULL, check=True)


def first_runs(rig, names):
    """Each script as the first call of a new session, on a sandbox from the pool."""
    times = {}
    waiting = list(names)
    while waiting:
        wait_until_imports_are_warm(rig)
        warm = rig.status()["pools"][0]["warm"]
        for name in waiting[:warm]:
            session = rig.connect()
            time.sleep(PAUSE)
            times[name] = 1000 * timed(session.call, run_python(scripts.text(name)))
            session.close()
            rig.wait_until_warm()
        del waiting[:warm]
    return times


def measure(rig, rounds):
    """Returns the median milliseconds of each script in each column, and the targets."""
    names = list(scripts.STANDARD)
    if all(map(importlib.util.find_spec, ("pandas", "matplotlib"))):
        names += scripts.LIBRARIES
    rig.connect().close()
    idle = idle_megabytes(rig)
    for name in names:  # so that no column has to read the libraries from the disk
        run_unsandboxed(rig, scripts.text(name))
    first = first_runs(rig, names)

    session = rig.lease()
    ways = {
        "python3": lambda code: run_unsandboxed(rig, code),
        "seen": lambda code: session.call(run_python(code)),
    }
    if kernel := start_kernel(rig):
        ways["kernel"] = kernel
    for name in names:
        for run in ways.values():
            run(scripts.text(name))
        wait_until_quiet(rig)
    samples = {name: {way: [] for way in ways} for name in names}
    for _ in range(rounds):
        for name in names:
            for way, run in ways.items():
                time.sleep(PAUSE)
                samples[name][way].append(1000 * timed(run, scripts.text(name)))
    times = {
        name: {"first": first[name], **{way: statistics.median(each) for way, each in row.items()}}
        for name, row in samples.items()
    }
    return {"times_ms": times, "targets": targets(times, idle)}


def speedup(rows, column):
    return statistics.geometric_mean(row["python3"] / row[column] for row in rows)


def targets(times, idle):
    def at_least(name, rows, column, target):
        value = speedup(rows, column)
        return {"name": name, "value": value, "target": f"≥ {target}", "missed": value < target}

    rows = times.values()
    found = [
        at_least("times faster than python3, modules seen before", rows, "seen", SEEN_TARGET),
        at_least("times faster, first run in a new session", rows, "first", FIRST_TARGET),
    ]
    if pandas := [row for name, row in times.items() if "pandas" in name]:
        found.append(at_least("times faster, pandas seen before", pandas, "seen", PANDAS_TARGET))
    if "kernel" in next(iter(rows)):
        name = "times faster, a reused ipykernel"
        found.append(
            {"name": name, "value": speedup(rows, "kernel"), "target": "", "missed": False}
        )
    memory = {"name": "MB of an idle warm sandbox", "value": idle, "target": f"≤ {IDLE_MB_TARGET}"}
    return [*found, {**memory, "missed": idle > IDLE_MB_TARGET}]


def print_tables(result):
    print(f"| {'script, median ms':24} |" + "".join(f" {t:>11} |" for t in COLUMNS.values()))
    print(f"|{'-' * 26}|" + f"{'-' * 12}:|" * len(COLUMNS))
    for name, row in result["times_ms"].items():
        cells = (f"{row[column]:.1f}" if column in row else "" for column in COLUMNS)
        print(f"| {name:24} |" + "".join(f" {cell:>11} |" for cell in cells))
    print(f"\n| {'':48} |        | target |\n|{'-' * 50}|-------:|--------|")
    for row in result["targets"]:
        target = f"{row['target']:6}{' MISSED' * row['missed']}"
        print(f"| {row['name']:48} | {row['value']:6.1f} | {target} |")
    print()

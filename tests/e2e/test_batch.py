"""sandboxctl batch: JSON lines in, a new sandbox for each, and JSON lines out in the same order."""

import base64
import json
import os
import pty
import re
import signal
import subprocess
from pathlib import Path
from subprocess import PIPE

import pytest
from footprint import is_sanitized, memory
from harness import BUILD, MIB, PATIENCE, PYTHON, wait_for

KEYS = "id status stdout stderr exitCode breaches durationMs cpuMs peakMemory run".split()
FOREVER = {"code": "import time; time.sleep(600)"}


def encode(*jobs):
    return b"".join(
        (job if isinstance(job, bytes) else json.dumps(job).encode()) + b"\n" for job in jobs
    )


def batch(daemon, jobs, *options, status=0):
    done = daemon.ctl("batch", *options, input=encode(*jobs))
    assert done.returncode == status, done
    return [json.loads(line) for line in done.stdout.split("\n")[:-1]]


def start(daemon, jobs, *options, **streams):
    process = daemon.spawn("sandboxctl", "batch", *options, stdin=PIPE, stdout=PIPE, **streams)
    process.stdin.write(encode(*jobs))
    process.stdin.flush()
    return process


def test_results_have_exact_streams_no_echo_and_a_record(daemon):
    exact = "import sys; sys.stdout.write('a\\r\\n\\n()\\n \\0é'); sys.stderr.write('e'); 42"
    first, large, binary, failed, command = batch(
        daemon,
        [
            {"id": {"any": [1.50]}, "code": exact},
            {"code": "print('x' * 1_000_000)"},
            {"code": "import os; os.write(1, b'a\\xff')"},
            {"code": "raise SystemExit(3)"},
            {"argv": ["cat"], "stdin": "in\n", "code": None},
        ],
    )
    assert list(first) == KEYS
    assert [first[key] for key in KEYS[:6]] == [
        {"any": [1.5]},
        "success",
        "a\r\n\n()\n \0é",
        "e",
        0,
        [],
    ]
    assert first["cpuMs"] >= 0 and first["peakMemory"] > MIB
    assert daemon.row(first["run"])["status"] == "success"
    assert (large["stdout"], large["breaches"]) == ("x" * 1_000_000 + "\n", [])
    assert (binary["stdout"], base64.b64decode(binary["stdoutBase64"])) == ("a\ufffd", b"a\xff")
    assert (failed["id"], failed["status"], failed["exitCode"]) == (None, "error", 3)
    assert command["stdout"] == "in\n"


def test_each_job_has_a_new_sandbox_with_its_own_files(daemon):
    files = {"lib/__init__.py": "", "lib/m.py": "n = 2", "data": "a\r\nb"}
    code = "from lib.m import n; open('/tmp/f', 'w'); print(n, input(), open('data', 'rb').read())"
    first, second = batch(
        daemon,
        [
            {"code": code, "files": files, "stdin": "line"},
            {"code": "import os; print(os.listdir(), os.listdir('/tmp'))"},
        ],
        "--jobs=1",
    )
    assert (first["stdout"], second["stdout"]) == ("2 line b'a\\r\\nb'\n", "[] []\n")


def test_a_job_has_its_own_limits(daemon):
    allocate = "print(len(b'x' * (100 << 20)))"
    own, default, small, usual = batch(
        daemon,
        [
            {"code": "print('early'); " + FOREVER["code"], "timeout": "200ms"},
            FOREVER,
            {"code": allocate, "memory": "64m", "timeout": PATIENCE},
            {"code": allocate, "timeout": PATIENCE},
        ],
        "--timeout=0.1",
    )
    assert [own[key] for key in KEYS[1:6]] == ["timeout", "early\n", "", None, ["wall_time"]]
    assert default["status"] == "timeout"
    assert (small["status"], small["breaches"]) == ("error", ["memory"])
    assert usual["stdout"] == f"{100 << 20}\n"


def test_a_bad_line_gets_a_result_and_the_rest_go_on(daemon):
    faults = [
        (b"{nope", "line 1: it is not valid JSON"),
        (b'{"code": "\xff"}', "line 2: it is not valid JSON"),
        ([], "must be an object"),
        ({"id": "kept"}, "not neither"),
        ({"code": "", "argv": ["true"]}, "not both"),
        ({"code": 1}, '"code" must be a string'),
        ({"code": "", "timout": 1}, 'unknown key "timout"'),
        ({"code": "", "timeout": 0}, '"timeout"'),
        ({"code": "", "memory": "lots"}, '"memory"'),
        ({"code": "", "memory": 1}, 'line 10: "memory" must be at least'),
        ({"code": "", "files": {"f": 1}}, 'the file "f"'),
        ({"code": "", "files": {"/usr/f": ""}}, 'cannot write the file "/usr/f"'),
        ({"argv": []}, '"argv" is empty'),
        (b" " * (16 * MIB) + b"{}", "16 MiB"),
    ]
    *bad, good = batch(daemon, [*(job for job, _ in faults), {"code": "print(1)"}], status=1)
    for result, (_, words) in zip(bad, faults, strict=True):
        assert words in result["error"] and list(result)[: len(KEYS)] == KEYS
    assert (bad[3]["id"], bad[3]["status"], good["stdout"]) == ("kept", "validation_error", "1\n")


def test_a_file_from_another_system_is_read(daemon):
    path = daemon.root / "jobs.jsonl"
    path.write_bytes(b'\xef\xbb\xbf{"code": "print(1)"}\r\n\r\n{"code": "print(2)"}')
    assert [result["stdout"] for result in batch(daemon, [], path)] == ["1\n", "2\n"]


def test_a_fault_of_the_whole_batch_is_said_once(daemon):
    assert batch(daemon, []) == []
    assert batch(daemon, [FOREVER], "--profile=missing", status=125) == []
    assert batch(daemon, [], "--jobs=0", status=2) == batch(daemon, [], "missing", status=2) == []


def test_results_keep_their_order_while_later_jobs_go_on(daemon):
    quick = [{"id": n, "code": ""} for n in (1, 2, 3)]
    process = start(daemon, [{"id": 0, **FOREVER}, *quick], "--jobs=2")
    wait_for(lambda: daemon.statuses().count("success") == 3, "the later jobs")
    [slow] = daemon.sql("SELECT id FROM runs WHERE status = 'running'")
    assert daemon.ctl("kill", slow["id"]).returncode == 0
    assert [json.loads(process.stdout.readline())["id"] for _ in range(4)] == [0, 1, 2, 3]


@pytest.mark.config(max_sandboxes=2)
def test_jobs_wait_for_room(daemon):
    results = batch(daemon, [{"code": f"print({n})"} for n in range(6)], "--jobs=6")
    assert [result["stdout"] for result in results] == [f"{n}\n" for n in range(6)]


def test_interrupt_finishes_the_line_and_stops_the_jobs(daemon):
    process = start(daemon, [{"code": "print('x' * 1_000_000)"}, FOREVER], "--jobs=2")
    begun = os.read(process.stdout.fileno(), 1)
    wait_for(lambda: "running" in daemon.statuses(), "the second job")
    process.send_signal(signal.SIGINT)
    line = begun + process.stdout.read()
    assert line.endswith(b"\n") and len(json.loads(line)["stdout"]) == 1_000_001
    assert process.wait(PATIENCE) == 130
    wait_for(lambda: sorted(daemon.statuses()) == ["cancelled", "success"], "it to be cancelled")


def test_memory_does_not_grow_with_the_input(daemon):
    process = start(daemon, [])

    def peak_after(rounds):
        for _ in range(rounds):
            process.stdin.write(encode({"id": "x" * 100}) * 100)
            process.stdin.flush()
            assert all(process.stdout.readline() for _ in range(100))
        return memory(process.pid, "VmHWM")

    before = peak_after(1)
    if is_sanitized(process.pid):
        pytest.skip("rig: AddressSanitizer keeps freed memory")
    assert peak_after(1000) < before + MIB


def test_progress_shows_only_on_a_terminal(daemon):
    jobs = [{"code": ""}, {"code": "1 / 0"}]
    assert daemon.ctl("batch", input=encode(*jobs)).stderr == ""
    ours, theirs = pty.openpty()
    with open(ours, "rb", buffering=0) as terminal, open(theirs) as stderr:
        stdout, _ = start(daemon, jobs, stderr=stderr).communicate(timeout=PATIENCE)
        shown = b""
        while not shown.endswith(b"\n"):
            shown += terminal.read(4096)
    assert b"running" in shown and b"2 done, 1 failed, in" in shown
    assert len(stdout.splitlines()) == 2


def test_the_manuals_example_grades_solutions(daemon):
    manual = (Path(__file__).parents[2] / "docs/batch.md").read_text()
    [example] = re.findall(r"```python\n(.*?)```", manual, re.DOTALL)
    solutions = daemon.root / "solutions"
    solutions.mkdir()
    (solutions / "right.py").write_text("print(sum(map(int, input().split())))")
    (solutions / "wrong.py").write_text("print(3)")
    env = {**daemon.env, "PATH": str(BUILD)}
    printed = subprocess.check_output([PYTHON, "-c", example], cwd=daemon.root, env=env, text=True)
    verdicts = "right.py True", "right.py True", "wrong.py True", "wrong.py False"
    assert printed.splitlines() == [f"solutions/{verdict}" for verdict in verdicts]

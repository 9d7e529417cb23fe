"""`sandboxctl run FILE ARG...` against `python3 FILE ARG...`."""

import os
import random
import subprocess
from subprocess import PIPE

import pytest
from harness import PATIENCE, PYTHON

CAT = b"import shutil, sys\nshutil.copyfileobj(sys.stdin.buffer, sys.stdout.buffer)\n"
SCRIPTS = {
    "argv": b"import sys\nprint(sys.argv)",
    "no echo": b"print('a\\n\\n()')\n6 * 7",
    "binary input": CAT,
    "lines": b"import sys\nprint(input())\nsys.stderr.write(input())\nsys.exit(3)",
    "a child's input": b"import os\nos.system('wc -c')",
    "usage": b"import argparse\nargparse.ArgumentParser().parse_args()",
    "declared encoding": "# coding: shift_jis\nprint('名前')".encode("shift_jis"),
    "saved on Windows": "\ufeffprint('é')\r\n".encode(),
}


@pytest.mark.parametrize("source", SCRIPTS.values(), ids=SCRIPTS)
def test_it_behaves_as_python3_does(daemon, source):
    (daemon.root / "job.py").write_bytes(source)
    words = ["job.py", "a b", "--timeout", "-h", "", "é"]
    data = b"one\ntwo\n" + b"\n" * 9000 + random.Random(1).randbytes(300_000)
    real = subprocess.run(
        [PYTHON, *words], cwd=daemon.root, input=data, capture_output=True, env={"LANG": "C.UTF-8"}
    )
    done = daemon.ctl("run", *words, input=data, text=False)
    assert (done.returncode, done.stderr) == (real.returncode, real.stderr)
    assert done.stdout == real.stdout


def test_input_is_streamed_and_need_not_end(daemon):
    code = "print(input()); print(input())"
    run = daemon.spawn("sandboxctl", "run", "-c", code, stdin=PIPE, stdout=PIPE, bufsize=0)
    for line in b"first\n", b"second\n":
        run.stdin.write(line)
        assert run.stdout.readline() == line
    assert run.wait(PATIENCE) == 0
    run.stdout.close()


@pytest.mark.parametrize("kind", ["file", "pipe"])
@pytest.mark.parametrize(("code", "left"), [("pass", b"a\nb\n"), ("input()", b"")])
def test_input_that_is_not_read_is_left_for_the_next_program(daemon, kind, code, left):
    (daemon.root / "input").write_bytes(b"a\nb\n")
    reader, writer = os.pipe()
    os.write(writer, b"a\nb\n")
    os.close(writer)
    with open(reader, "rb") as pipe, open(daemon.root / "input", "rb") as file:
        source = file if kind == "file" else pipe
        assert daemon.ctl("run", "-c", code, stdin=source, input=None).returncode == 0
        assert source.read() == left


def test_a_file_in_the_mounted_folder_runs_where_it_is(daemon):
    folder = daemon.home / "project/tools"
    folder.mkdir(parents=True)
    (folder / "beside.py").write_text("X = 1")
    (folder / "job.py").write_text("import beside\nprint(beside.X, __file__)")
    done = daemon.ctl("run", "--workspace", folder.parent, folder / "job.py")
    assert (done.stdout, done.stderr) == ("1 /workspace/tools/job.py\n", "")


def test_code_takes_arguments_and_shows_its_last_value(daemon):
    assert daemon.ctl("run", "-c", "import sys; sys.argv", "a").stdout == "['-c', 'a']\n"

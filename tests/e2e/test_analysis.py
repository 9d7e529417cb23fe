"""Packages, figures and progress: what a day of data analysis takes."""

import base64
import struct
import subprocess

import pytest
from harness import PYTHON, run_params
from official import drive


def pictures(result):
    blocks = [block for block in result.raw["content"] if block["type"] == "image"]
    assert all(block["mimeType"] == "image/png" for block in blocks)
    return [base64.b64decode(block["data"]) for block in blocks]


def size(png):
    assert png.startswith(b"\x89PNG")
    return struct.unpack(">II", png[16:24])


@pytest.mark.profile(preload=["matplotlib.pyplot"], warm=0)
def test_figures_come_back_bounded(client):
    def draw(code):
        return client.run("import matplotlib.pyplot as plt\n" + code, context="a")

    result = draw(
        "plt.figure(figsize=(3, 2)); plt.show(); plt.close(); plt.figure(figsize=(50, 5))"
    )
    assert [size(png) for png in pictures(result)] == [(300, 200), (2000, 200)]
    assert "structuredContent" not in result.raw and "stderr" not in result.text
    assert pictures(draw("pass")) == []

    result = draw("for _ in range(10): plt.figure(figsize=(1, 1))\n1/0")
    assert len(pictures(result)) == 8 and "2 more figures" in result.text
    assert result.raw["isError"] and "ZeroDivisionError" in result.text


def test_sandboxctl_saves_figures(daemon):
    code = "import matplotlib.pyplot as plt; plt.plot([1, 2]); plt.show()"
    done = daemon.ctl("run", "-c", code)
    [saved] = daemon.root.glob("figure-*.png")
    assert done.returncode == 0 and str(saved) in done.stderr
    assert size(saved.read_bytes()) == (640, 480)


@pytest.mark.profile(preload=["random", "numpy.random"], warm=0)
@pytest.mark.limits(cpus=1)
def test_preloaded_modules_are_there_with_fresh_random_state(client):
    code = "import sys; m = sys.modules; print(m['random'].random(), m['numpy.random'].rand())"
    assert len({word for _ in range(3) for word in client.output(code).split()}) == 6
    code = "import numpy as np, os; np.ones((300, 300)) @ np.ones((300, 300))\n"
    assert client.output(code + "len(os.listdir('/proc/self/task'))") == "1"


@pytest.mark.profile(preload=["no_such_module"])
def test_a_preload_that_fails_is_named(client):
    assert "cannot preload no_such_module" in client.run("1").error


def test_a_virtual_environment_is_mounted_read_only(make_daemon, tmp_path):
    venv = tmp_path / "my venv"
    subprocess.run([PYTHON, "-m", "venv", "--without-pip", venv], check=True)
    [packages] = venv.glob("lib/*/site-packages")
    (packages / "extra.py").write_text("VALUE = 7")
    (packages / "extra-1.0.dist-info").mkdir()
    client = make_daemon({"profiles": {"default": {"python": str(venv)}}}).client()

    assert client.output("import extra; extra.VALUE") == "7"
    assert client.call("run_command", command="python -c 'import extra'").status == "success"
    assert "Read-only" in client.run("import extra; open(extra.__file__, 'w')").text
    [notice] = client.run("import absent").notices
    assert ": extra." in notice and "virtual environment" in notice


def test_a_link_to_an_interpreter_does_not_mount_its_neighbours(make_daemon, tmp_path):
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/python3").symlink_to(PYTHON)
    client = make_daemon({"profiles": {"default": {"python": f"{tmp_path}/bin/python3"}}}).client()
    assert client.output(f"import os; os.path.exists({str(tmp_path)!r})") == "False"


def test_progress_is_sent_only_when_asked(client):
    code = "import os, time\nwhile not os.path.exists('done'): time.sleep(0.01)"
    quiet = client.start(code)
    asked = client.send("tools/call", {**run_params(code), "_meta": {"progressToken": "p"}})
    steps = [client.take(lambda m: "method" in m)["params"] for _ in range(2)]
    assert [(step["progressToken"], step["progress"]) for step in steps] == [("p", 1), ("p", 2)]
    client.call("write_file", path="done", content="")
    assert client.result(quiet).status == client.result(asked).status == "success"


def test_an_official_client_analyses_a_csv(unstarted):
    def python(code):
        return {"name": "run_python", "arguments": {"code": code, "context": "sales"}}

    table = "region,units\nnorth,3\nsouth,5\nnorth,4\nwest,1\n"
    calls = [
        {"name": "write_file", "arguments": {"path": "sales.csv", "content": table}},
        python("import pandas as pd; sales = pd.read_csv('sales.csv'); len(sales)"),
        python("totals = sales.groupby('region').units.sum(); print(totals.to_json())"),
        python("axes = totals.plot.bar(title='Units by region', rot=0)"),
    ]
    _, loaded, totals, plot = drive(unstarted, "typescript", "legacy", calls)["results"]
    assert (loaded.text, totals.text) == ("4\n", '{"north":7,"south":5,"west":1}\n')
    assert [size(png) for png in pictures(plot)] == [(640, 480)]

"""The official MCP clients, through the drivers in tests/clients."""

import json
import shutil
import subprocess

import pytest
from harness import BUILD, PATIENCE, ROOT, SANITIZER_REPORT, Result

CLIENTS = ROOT / "tests/clients"
VENV_PYTHON = ROOT / ".cache/venv/bin/python"


def driver(language):
    if language == "python":
        if not VENV_PYTHON.exists():
            pytest.skip("install tests/clients/requirements.txt into .cache/venv")
        return [VENV_PYTHON, CLIENTS / "driver.py"]
    if not (shutil.which("node") and (CLIENTS / "node_modules").exists()):
        pytest.skip("run `npm install` in tests/clients")
    return ["node", CLIENTS / "driver.mjs"]


def drive(daemon, language, mode, calls, args=(), **more):
    """Makes the calls in one session, and returns the driver's report."""
    job = {"command": str(BUILD / "sandbox-mcp"), "args": args, "env": daemon.env}
    done = subprocess.run(
        driver(language),
        input=json.dumps({**job, "mode": mode, "calls": calls, **more}),
        capture_output=True,
        text=True,
        timeout=3 * PATIENCE,
    )
    assert done.returncode == 0 and not SANITIZER_REPORT.search(done.stderr), done.stderr
    report = json.loads(done.stdout)
    return {**report, "results": [Result(raw) for raw in report["results"]]}

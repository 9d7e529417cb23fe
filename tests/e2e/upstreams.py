"""The upstream MCP servers of tests/upstreams, as entries for a config."""

import contextlib
import json
import shutil
import subprocess

import pytest
from harness import PYTHON, ROOT

FOLDER = ROOT / "tests/upstreams"
SCRIPTED = str(FOLDER / "scripted.py")
TOKEN = "s3cret-t0ken"


def node():
    if not (shutil.which("node") and (FOLDER / "node_modules").exists()):
        pytest.skip("run `npm ci` in tests/upstreams")
    return shutil.which("node")


def reference(name, *args):
    script = FOLDER / f"node_modules/@modelcontextprotocol/server-{name}/dist/index.js"
    return {"command": node(), "args": [str(script), *map(str, args)]}


def scripted(*args, **keys):
    return {"command": PYTHON, "args": [SCRIPTED, *args], **keys}


def journal(path, method):
    """The messages of one method that a scripted server has received."""
    lines = path.read_text().split("\n")[:-1] if path.exists() else []
    return [message for message in map(json.loads, lines) if message.get("method") == method]


@contextlib.contextmanager
def listening(argv, env=None):
    """Runs a server that prints its port on loopback, and gives its address."""
    with subprocess.Popen(argv, env=env, stdout=subprocess.PIPE, text=True) as process:
        try:
            port = next(word for line in process.stdout for word in line.split() if word.isdigit())
            yield f"http://127.0.0.1:{port}/mcp"
        finally:
            process.kill()


def scripted_over_http(*args, **env):
    return listening([PYTHON, SCRIPTED, "--http", *args], {"TOKEN": TOKEN, **env})


@contextlib.contextmanager
def scripted_over_https(certificate, *args, **env):
    key = certificate.with_suffix(".key")
    with scripted_over_http(*args, CERTIFICATE=str(certificate), KEY=str(key), **env) as url:
        yield url.replace("http:", "https:")


def everything_over_http():
    entry = reference("everything", "streamableHttp")
    return listening([entry["command"], "--import", FOLDER / "loopback.mjs", *entry["args"]])

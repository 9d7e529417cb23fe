"""Makes a fixture for tests/e2e/test_released_data.py, by using a release as its users do.

    SANDBOXD_BUILD=FOLDER_OF_ITS_PROGRAMS python3 tests/released/make.py COMMIT

COMMIT.tar.gz is the state folder as that release left it. COMMIT.json has its config, and what it
answered about its data. The fixture of a release is made once, and is never made again.
"""

import json
import sys
import tarfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parent / "e2e"))

import harness  # noqa: E402

SERVER = """
import json, sys
TOOLS = [
    {"name": name, "description": text, "inputSchema": {"type": "object", "properties": {key: {}}}}
    for name, text, key in [
        ("getForecast", "Tells the weather of a city.", "city"),
        ("list_tides", "Tells the tides of a harbour.", "harbour"),
    ]
]
RESULTS = {
    "initialize": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}},
    "tools/list": {"tools": TOOLS},
    "tools/call": {"content": [{"type": "text", "text": "rain"}]},
}
for message in map(json.loads, sys.stdin):
    result = RESULTS.get(message["method"])
    answer = {"result": result} if result else {"error": {"code": -32601, "message": "unknown"}}
    if "id" in message:
        print(json.dumps({"jsonrpc": "2.0", "id": message["id"], **answer}), flush=True)
"""
CONFIG = {
    "mcpServers": {"weather": {"command": harness.PYTHON, "args": ["-c", SERVER], "cwd": "/"}},
    **harness.default_profile(
        tools=["run_python", "run_command", "kb_*"],
        saved_tools=True,
        warm=0,
        policy=[{"tool": "run_command", "match": "^shutdown", "action": "deny"}],
    ),
}
NOTES = {
    "boiler.md": "# Boiler\nThe boiler is serviced in May. See [the trip](trips/china.md).\n",
    "garden.md": "Water the garden in May, and service the mower. The garden gate sticks.\n",
    "trips/china.md": "我们五月去北京看长城。The train leaves in May.\n",
}
QUERIES = ["boiler service", "May", "garden gate train", "cafe"]
FILL = r"""
import os
os.makedirs("data/empty")
open("data/bytes.bin", "wb").write(bytes(range(256)) * 4)
open("Grüße 北京.txt", "w").write("one\r\ntwo\n")
open("n" * 200, "w").close()
open("run.sh", "w").write("#!/bin/sh\necho hello\n")
os.chmod("run.sh", 0o755)
os.symlink("data/bytes.bin", "link")
os.utime("run.sh", (1e9, 1e9))
"""
# Each prints JSON.
LIST_FILES = """
import json, os, pathlib
def describe(path):
    if path.is_symlink():
        return os.readlink(path)
    info = path.stat()
    contents = [int(info.st_mtime), path.read_bytes().hex()] if path.is_file() else []
    return [info.st_mode, *contents]
print(json.dumps({str(path): describe(path) for path in pathlib.Path().rglob("*")}))
"""
SEARCH_TOOLS = """
import json
print(json.dumps(await runtime.search_tool_docs("tells", detail="full")))
"""
USE_SAVED_TOOLS = "import json; print(json.dumps([hypotenuse(3, 4), await forecast('Oslo')]))"
SAVE_TOOLS = """
import math
@save_tool
def hypotenuse(a, b):
    "The longest side."
    return math.hypot(a, b)
@save_tool
async def forecast(city):
    return (await mcp_weather.getForecast(city=city)).text
"""


def fill_knowledge_base(daemon: harness.Daemon, client: harness.Client) -> list[list[str]]:
    """Returns the sandboxctl commands that show all of it."""
    for name, text in NOTES.items():
        path = daemon.root / "notes" / name
        path.parent.mkdir(exist_ok=True)
        path.write_text(text)
    daemon.ctl_json("kb", "import", daemon.root / "notes")
    plan, gone = "kb://home/agent/plan", "kb://home/agent/gone"
    client.call("kb_write", uri=plan, content="A first plan.")
    client.call(
        "kb_write", uri=plan, content="Meet at the café.", metadata={"k": [1]}, links=[gone]
    )
    client.call("kb_write", uri=gone, content="A deleted note.")
    client.call("kb_delete", uri=gone)
    return [
        ["kb", "list"],
        ["kb", "history", "kb://"],
        ["kb", "history", plan],
        ["kb", "read", plan, "1"],
        ["kb", "read", plan],
        ["kb", "read", gone, "1"],
        *(["kb", "read", f"kb://files/notes/{name}"] for name in NOTES),
        *(["kb", "search", query] for query in QUERIES),
    ]


def use(daemon: harness.Daemon) -> dict[str, object]:
    """Leaves the daemon stopped, and the session parked."""
    earlier = daemon.client()
    commands = [*fill_knowledge_base(daemon, earlier), ["servers", "saved"]]
    assert earlier.run("print('out'); raise SystemExit(3)").exit_code == 3
    assert earlier.run("while True: pass", timeout=1).breaches
    assert earlier.call("run_command", command="shutdown now").status == "denied"
    earlier.output(SAVE_TOOLS)
    earlier.close()

    client = daemon.client()
    client.output(FILL)
    codes = {"files": LIST_FILES, "catalogue": SEARCH_TOOLS, "saved": USE_SAVED_TOOLS}
    runs = {
        name: {"code": code, "printed": json.loads(client.output(code, servers=["weather"]))}
        for name, code in codes.items()
    }
    answers = [{"command": words, "answer": daemon.ctl_json(*words)} for words in commands]
    assert daemon.stop() == 0
    return {"config": CONFIG, "runs": runs, "answers": answers}


def pack(daemon: harness.Daemon, target: Path) -> None:
    with tarfile.open(target, "w:gz") as archive:
        for path in sorted(daemon.state.rglob("*")):
            if path.is_file() and path.suffix not in (".log", ".lock"):
                for local in daemon.root, harness.BUILD, harness.ROOT:
                    assert bytes(local) not in path.read_bytes(), f"{path} names {local}"
                archive.add(path, path.relative_to(daemon.state))


def main(commit: str) -> None:
    daemon = harness.Daemon(CONFIG)
    try:
        record = use(daemon.start())
        pack(daemon, HERE / f"{commit}.tar.gz")
    finally:
        daemon.close()
    (HERE / f"{commit}.json").write_text(json.dumps(record, indent=1, ensure_ascii=False) + "\n")


if __name__ == "__main__":
    main(*sys.argv[1:])

#!/usr/bin/python3
"""Measures the knowledge base: `recall` with a real model, and `speed` over 50,000 passages.

`speed` exits 1 if its target is missed.
"""

import contextlib
import itertools
import json
import random
import re
import subprocess
import sys
import threading
import time
import zlib
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

from rig import (
    WARM_CALL,
    Rig,
    Scenario,
    measure,
    parser,
    print_table,
    proc_number,
    timed,
    tool_call,
)

HERE = Path(__file__).resolve().parent
CONFIG = {"profiles": {"default": {"tools": ["run_python", "kb_*"]}}}
DEPTHS = 1, 3, 5, 10
DOCUMENTS, SECTIONS, WORDS = 5000, 10, 80
VOCABULARY = [f"w{rank}" for rank in range(30_000)]


def import_files(rig, files, scope):
    folder = Path(rig.env["HOME"], scope)
    folder.mkdir(parents=True)
    for name, text in files.items():
        (folder / name).write_text(text)
    return timed(rig.ctl, "kb", "import", folder, f"kb://{scope}")


def use_endpoint(rig, url):
    """Returns the knowledge base's status, once all is embedded."""
    rig.configure({**CONFIG, "embeddings": {"url": url, "model": "measured"}})
    rig.ctl("reload")
    while (status := json.loads(rig.ctl("kb", "--json"))).get("waiting"):
        if "fault" in status:
            sys.exit(status["fault"])
        time.sleep(0.5)
    return status


def search(rig, mode, query, **arguments):
    reply = json.loads(rig.session.ask(tool_call("kb_search", query=query, **arguments)))
    text = reply["result"]["content"][0]["text"]
    if f"by {mode} search" not in text:
        sys.exit(f"not a {mode} search: {text}")
    return re.findall(r"^\d+\. (\S+)", text, re.M)


def print_recall(rig, mode, notes):
    for kind, column in ("paraphrased", 1), ("everyday", 3), ("in the note's words", 2):
        found = [search(rig, mode, note[column], limit=max(DEPTHS)) for note in notes]
        shares = [
            sum(f"kb://bench/notes/{n}" in uris[:depth] for n, uris in enumerate(found))
            / len(notes)
            for depth in DEPTHS
        ]
        print(f"| {kind} | {mode} |", " | ".join(f"{share:.2f}" for share in shares), "|")


def recall(rig, options):
    """Notes go by number, so that names give nothing away. Licences are there to distract."""
    lines = (HERE / "kb_notes.txt").read_text().splitlines()
    notes = [line.split(" | ") for line in lines if not line.startswith("#")]
    import_files(rig, {str(n): note[0] for n, note in enumerate(notes)}, "bench/notes")
    rig.ctl("kb", "import", "--all", "/usr/share/common-licenses")
    print("| questions | search |", " | ".join(f"top {depth}" for depth in DEPTHS), "|")
    print_recall(rig, "keyword", notes)
    url = options.url
    if not url:
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        model = rig.enter_context(subprocess.Popen([HERE.parent / "rigs/minilm"], **pipes))
        url = model.stdout.readline().strip() or sys.exit("the model did not start")
    status = use_endpoint(rig, url)
    print_recall(rig, "hybrid", notes)
    print(f"\n{len(notes)} questions of each kind, {status['holds']['passages']} passages")


class InstantModel(BaseHTTPRequestHandler):
    """Answers with one of some vectors that are ready, so that it takes next to no time."""

    def do_POST(self):
        texts = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["input"]
        ready = self.server.ready
        items = (ready[zlib.crc32(text.encode()) % len(ready)] for text in texts)
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b'{"data":[%s]}' % b",".join(items))

    def log_message(self, *arguments):
        pass


def start_instant_model(rig, dimensions):
    server = rig.enter_context(HTTPServer(("127.0.0.1", 0), InstantModel))
    vectors = ([round(random.gauss(0, 1), 3) for _ in range(dimensions)] for _ in range(2000))
    server.ready = [json.dumps({"embedding": vector}).encode() for vector in vectors]
    threading.Thread(target=server.serve_forever, daemon=True).start()
    rig.callback(server.shutdown)
    return f"http://127.0.0.1:{server.server_port}"


def make_documents():
    """Words follow Zipf's law, so the commonest is in nearly every passage."""
    weights = list(itertools.accumulate(1 / rank for rank in range(1, len(VOCABULARY) + 1)))

    def section():
        return f"# Part\n{' '.join(random.choices(VOCABULARY, cum_weights=weights, k=WORDS))}\n"

    return {f"{n}.md": "".join(section() for _ in range(SECTIONS)) for n in range(DOCUMENTS)}


@contextlib.contextmanager
def search_under_way(rig):
    other = rig.connect()
    other.tell(tool_call("kb_search", query=" ".join(VOCABULARY[:8])))
    yield
    other.hear()
    other.close()


def call_meanwhile(rig):
    with search_under_way(rig):
        return timed(rig.session.call)


def searches(mode):
    def row(name, words, **arguments):
        query = " ".join(words)
        return Scenario(f"{mode}: {name}", lambda rig: ask(rig, query, arguments), 5)

    def ask(rig, query, arguments):
        return timed(lambda: search(rig, mode, query, **arguments) or sys.exit("nothing found"))

    mixed = [VOCABULARY[rank] for rank in (2, 10, 50, 300, 2000, 9000)]
    return [
        row("six mixed words", mixed),
        row("the same, in a scope of all", mixed, scope="kb://bench"),
        row("the eight commonest words", VOCABULARY[:8]),
        row("the 32 commonest words", VOCABULARY[:32]),
    ]


def private_memory(rig):
    return proc_number(rig.status()["pid"], "status", "RssAnon") / 1024


def speed(rig, options):
    random.seed(1)
    before = private_memory(rig)
    importing = import_files(rig, make_documents(), "bench/filler")
    rows = measure(rig, searches("keyword"), options.rounds)
    status = use_endpoint(rig, start_instant_model(rig, options.dimensions))
    scenarios = [
        *searches("hybrid"),
        Scenario("run_python, alone", WARM_CALL.measure),
        Scenario("run_python, during a search", call_meanwhile),
    ]
    rows += measure(rig, scenarios, options.rounds)
    missed = print_table(rows)
    print(
        f"\n{status['embedded']} passages of {options.dimensions} dimensions,"
        f" imported in {importing:.1f} s, take {status['holds']['bytes'] >> 20} MiB."
        f" Idle, the daemon's own memory went from {before:.1f} to {private_memory(rig):.1f} MiB."
    )
    return missed


def main():
    flags = parser(__doc__, rounds=30)
    flags.add_argument("what", choices=["recall", "speed"])
    flags.add_argument("--dimensions", type=int, default=384, help="speed: of the vectors")
    flags.add_argument("--url", help="recall: an endpoint to use in place of tests/rigs/minilm")
    options = flags.parse_args()
    with Rig(options.build, CONFIG) as rig:
        rig.session = rig.lease()
        return {"recall": recall, "speed": speed}[options.what](rig, options)


if __name__ == "__main__":
    sys.exit(main())

"""The knowledge base with the real Ollama. See tests/rigs/ollama."""

import json
import os
import socket
import subprocess
from pathlib import Path

import pytest
from harness import PATIENCE, ROOT, merged, wait_for
from test_docs import blocks
from test_kb import OFFERED, A, B, C, done, hits, write
from test_kb_embeddings import wait_embedded

FILES = os.environ.get("SANDBOXD_TEST_OLLAMA")

pytestmark = pytest.mark.skipif(not FILES, reason="rig: needs tests/rigs/ollama")


def is_listening():
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", 11434)) == 0


@pytest.fixture(autouse=True)
def ollama(make_daemon, tmp_path):
    """It ends before `make_daemon` looks for processes that are left."""
    routes = Path("/proc/net/route").read_text().splitlines()[1:]
    assert not routes and not is_listening(), "Ollama must have a loopback of its own"
    program = f"{FILES}/bin/ollama"
    options = {"env": {"HOME": str(tmp_path)}, "cwd": f"{FILES}/model"}
    with subprocess.Popen([program, "serve"], **options) as server:
        try:
            wait_for(is_listening, "Ollama")
            create = [program, "create", "all-minilm"]
            made = subprocess.run(create, capture_output=True, timeout=3 * PATIENCE, **options)
            assert made.returncode == 0, made.stderr[-500:]
            yield
        finally:
            server.terminate()


def as_in_the_manual(**changes):
    [text] = (text for text in blocks(ROOT / "docs/knowledge.md", "jsonc") if "11434" in text)
    return merged({**OFFERED, **json.loads(text)}, {"embeddings": changes})


def test_the_manuals_example_finds_by_meaning_also_in_a_passage_that_is_too_long(make_daemon):
    daemon = make_daemon(as_in_the_manual()).start()
    client = daemon.client()
    write(client, A, "The automobile needs new tyres.")
    write(client, B, "A physician will see you on Monday.")
    write(client, C, "漢字" * 130)  # which Ollama refuses, though it cuts most long texts itself
    wait_embedded(daemon)
    assert hits(client, "car wheels")[0] == A and hits(client, "doctor appointment")[0] == B
    found = done(client, "search", query="chinese characters")
    assert found.stdout[0].endswith("by hybrid search") and not found.notices, found
    assert hits(client, "中文")[0] == C


def test_a_missing_model_is_named(make_daemon):
    client = make_daemon(as_in_the_manual(model="absent")).start().client()
    write(client, A, "The automobile needs new tyres.")
    found = done(client, "search", query="tyres")
    assert found.stdout[0] == "1 result by keyword search", found
    assert 'model "absent" not found, try pulling it first' in found.text

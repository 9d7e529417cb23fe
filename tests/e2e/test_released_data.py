"""What a release stored opens whole. tests/released/make.py made the fixtures."""

import contextlib
import json
import os
import socket
import sqlite3
import tarfile
from types import SimpleNamespace

import pytest
from harness import LEGACY, ROOT, Client

FIXTURE = ROOT / "tests/released/7701dd0"
RECORD = json.loads(FIXTURE.with_suffix(".json").read_text())
TABLES = ["sessions", "runs", "breaches", "events"]
VIEWS = ["run_log", "failures", "breach_log", "decisions", "session_totals"]


def digest(text):
    """The name that the release gave to the daemon of a socket: 64-bit FNV-1a."""
    value = 0xCBF29CE484222325
    for byte in text.encode():
        value = (value ^ byte) * 0x100000001B3 % 2**64
    return f"{value:016x}"


def edit(path, script):
    with contextlib.closing(sqlite3.connect(path)) as database:
        database.executescript(script)


@pytest.fixture
def released(make_daemon):
    """The state folder as if this user had just stopped the release, and a shim were waiting."""
    daemon = make_daemon(RECORD["config"])
    state, uid = daemon.state, os.geteuid()
    with tarfile.open(FIXTURE.with_suffix(".tar.gz")) as archive:
        for member in archive:
            path = state / member.name.replace("kb/0.db", f"kb/{uid}.db")
            state.mkdir(0o700, exist_ok=True)
            path.parent.mkdir(0o700, exist_ok=True)
            path.touch(member.mode)
            path.write_bytes(archive.extractfile(member).read())
    edit(
        daemon.database,
        f"""UPDATE sessions SET uid = {uid};
        UPDATE sessions SET pid = {os.getpid()}, ended_at = strftime('%Y-%m-%d %H:%M:%f')
          WHERE id IN (SELECT session_id FROM resumable);
        UPDATE resumable SET daemon = '{digest(str(daemon.socket))}'""",
    )
    edit(state / "saved_tools.db", f"UPDATE saved_tools SET uid = {uid}")
    edit(state / "catalogue.db", "UPDATE listings SET listed_at = datetime('now')")
    return daemon


def within(now, then):
    """`now` without the fields that have been added since."""
    if isinstance(now, dict) and isinstance(then, dict):
        return {key: within(value, then[key]) for key, value in now.items() if key in then}
    if isinstance(now, list) and isinstance(then, list) and len(now) == len(then):
        return list(map(within, now, then))
    return now


def check_run(client, name):
    run = RECORD["runs"][name]
    result = client.run(run["code"], servers=["weather"])
    assert result.status == "success", result
    assert run["printed"] and json.loads(result.stdout[0]) == run["printed"]


def test_every_row_of_the_audit_is_kept(released):
    before = {name: released.sql(f"SELECT * FROM {name}") for name in TABLES + VIEWS}
    released.start()
    for name, rows in before.items():
        assert rows and within(released.sql(f"SELECT * FROM {name}")[: len(rows)], rows) == rows
    for run in before["runs"]:
        shown = released.ctl("audit", "show", run["id"])
        assert shown.returncode == 0 and run["tool"] in shown.stdout, shown
    assert released.client().run("1").run == before["runs"][-1]["id"] + 1


def test_notes_history_and_ranking_are_as_they_were(released):
    released.start()
    for row in RECORD["answers"]:
        if row["command"][0] == "kb":
            assert within(released.ctl_json(*row["command"]), row["answer"]) == row["answer"]


def test_saved_tools_are_listed_and_run(released):
    [saved] = (row["answer"] for row in RECORD["answers"] if row["command"][0] == "servers")
    saved = [{**tool, "uid": os.geteuid()} for tool in saved]
    assert within(released.start().ctl_json("servers", "saved"), saved) == saved
    check_run(released.client(), "saved")


def test_catalogue_answers_without_starting_the_server(released):
    starts = "SELECT id FROM events WHERE kind = 'server'"
    before = released.sql(starts)
    check_run(released.start().client(), "catalogue")
    assert released.sql(starts) == before


def test_parked_session_resumes_with_every_file(released):
    [parked] = released.sql("SELECT * FROM resumable")
    released.start()
    with socket.socket(socket.AF_UNIX) as peer, peer.makefile("wb") as requests:
        peer.connect(str(released.socket))
        client = Client(SimpleNamespace(stdin=requests, stdout=peer.makefile("rb")), LEGACY)
        try:
            hello = {"protocol": 1, "role": "session", "resume": parked["token"]}
            assert client.request("sandboxd/hello", hello)["result"]["resume"] == parked["token"]
            client.handshake()
            check_run(client, "files")
        finally:
            peer.shutdown(socket.SHUT_RDWR)
    [last] = released.sql("SELECT session_id FROM runs ORDER BY id DESC LIMIT 1")
    assert last["session_id"] == parked["session_id"]


def test_old_notes_are_found_by_a_word_inside_a_chinese_sentence(released):
    [hit] = released.start().ctl_json("kb", "search", "北京")["hits"]
    assert hit["uri"] == "kb://files/notes/trips/china.md"


def test_old_notes_have_no_source_until_a_file_with_their_text_is_imported(released):
    def read(name):
        return released.ctl_json("kb", "read", f"kb://files/notes/{name}")["document"]["content"]

    released.start()
    folder = released.root / "notes"
    folder.mkdir()
    boiler = read("boiler.md")
    (folder / "boiler.md").write_text("another folder's")
    (folder / "garden.md").write_text(read("garden.md"))
    assert "--replace" in released.ctl("kb", "import", folder).stderr
    (folder / "garden.md").write_text("newer")
    assert released.ctl("kb", "import", folder).returncode == 1
    assert (read("boiler.md"), read("garden.md")) == (boiler, "newer")

"""The audit database, read as a person would read it."""

import json
import os

import pytest
from harness import MIB, MODERN, wait_for

COLUMNS = {
    "sessions": "id uid pid client profile started_at ended_at",
    "runs": "id session_id parent_id tool input status exit_code stdout stderr started_at"
    " duration_ms cpu_ms peak_memory runtime enforcement",
    "breaches": "run_id kind limit_value observed scope source",
    "events": "at kind session_id run_id detail",
}


def test_schema_is_versioned_and_has_the_promised_columns(daemon):
    assert daemon.sql("PRAGMA user_version")[0]["user_version"] >= 1
    for table, columns in COLUMNS.items():
        present = {row["name"] for row in daemon.sql(f"PRAGMA table_info({table})")}
        assert set(columns.split()) <= present


def test_row_is_complete_when_the_reply_arrives(daemon, client):
    code = "print('é\\n'); raise SystemExit('it\\'s over')"
    result = client.run(code, timeout=9)
    row = daemon.row(result.run)
    expected = {
        "tool": "run_python",
        "input": code,
        "status": "error",
        "exit_code": 1,
        "stdout": "é\n\n",
        "stderr": "it's over\n",
        "parent_id": None,
        "runtime": daemon.pool()["runtime"],
        "enforcement": daemon.status()["enforcement"],
    }
    assert {key: row[key] for key in expected} == expected
    assert json.loads(row["arguments"]) == {"timeout": 9}
    assert row["duration_ms"] == pytest.approx(result.data["durationMs"], abs=1)


def test_row_exists_while_the_code_runs(daemon, client):
    held = client.hold()
    [row] = daemon.sql("SELECT * FROM runs")
    assert row["status"] == "running" and held.name in row["input"]
    assert [row[key] for key in ("exit_code", "duration_ms", "cpu_ms", "peak_memory")] == [None] * 4
    assert client.release(held).run == row["id"]
    assert daemon.statuses() == ["success", "success"]


def test_each_run_has_its_own_cpu_time_and_peak_memory(daemon, client):
    code = """
        import os, time
        if os.fork() == 0:
            data = b"x" * (100 << 20)
            while time.process_time() < 0.3: pass
            os._exit(0)
        os.wait()
    """
    heavy, light = daemon.row(client.run(code).run), daemon.row(client.run("pass").run)
    assert heavy["cpu_ms"] >= 280 and heavy["duration_ms"] >= 280
    assert 100 * MIB <= heavy["peak_memory"] < 200 * MIB
    assert light["cpu_ms"] < heavy["cpu_ms"] and 0 < light["peak_memory"] < 100 * MIB


@pytest.mark.parametrize("options", [{}, {"revision": MODERN}], ids=["handshake", "modern"])
def test_session_is_recorded_from_start_to_end(daemon, options):
    client = daemon.client(**options)
    run = daemon.row(client.run("pass").run)

    def session():
        return daemon.sql("SELECT * FROM sessions WHERE id = ?", run["session_id"])[0]

    row = session()
    assert (row["uid"], row["pid"], row["profile"]) == (os.geteuid(), client.process.pid, "default")
    assert "e2e" in row["client"] and row["ended_at"] is None
    client.close()
    wait_for(lambda: session()["ended_at"], "the session's end to be recorded")


def test_times_are_utc_that_sqlite_reads(make_daemon):
    daemon = make_daemon(env={"TZ": "XXX-9"}).start()
    daemon.client().run("pass")
    daemon.ctl("reload")  # an event
    for table, column in ("runs", "started_at"), ("sessions", "started_at"), ("events", "at"):
        rows = daemon.sql(f"SELECT (julianday() - julianday({column})) * 24 AS hours FROM {table}")
        assert rows and all(abs(row["hours"]) < 1 for row in rows), table


def test_records_last_across_restarts(daemon, client):
    first = client.run("1").run
    client.close()
    assert daemon.stop() == 0
    assert daemon.statuses() == ["success"]
    assert daemon.start().client().run("2").run > first
    assert [row["input"] for row in daemon.sql("SELECT input FROM runs ORDER BY id")] == ["1", "2"]


def test_reader_without_write_access_can_query_after_the_daemon_stops(daemon, client):
    client.run("1")
    assert daemon.stop() == 0
    # SQLite needs these two files to read a WAL database, and such a reader cannot make them.
    assert {"audit.db-wal", "audit.db-shm"} <= {path.name for path in daemon.state.iterdir()}
    daemon.state.chmod(0o500)
    try:
        assert daemon.statuses() == ["success"]
    finally:
        daemon.state.chmod(0o700)

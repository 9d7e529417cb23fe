"""`sandboxctl audit` and `top`, retention, and what is kept out of the record."""

import contextlib
import csv
import fcntl
import io
import json
import os
import pty
import re
import sqlite3
import struct
import termios
from html.parser import HTMLParser
from subprocess import PIPE

import pytest
from harness import KIB, MIB, PATIENCE, ROOT, default_profile, needs_root, scaled, wait_for

HOSTILE = '=1+1 <script>alert(1)</script> \x1b]0;title\x07 \x9b2J \u202e "q"\nforged line'
ACTIVE = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202e]")


@pytest.fixture
def history(daemon, client):
    """Runs 1 to 4: a success, an error, a timeout, and another client's hostile command."""
    client.run("print('alpha')")
    client.run("1/0")
    client.run("import time; time.sleep(60)", timeout=scaled(0.1))
    other = daemon.client(handshake=False)
    hello = {"protocolVersion": "2025-11-25", "capabilities": {}}
    other.request("initialize", {**hello, "clientInfo": {"name": "Other " + HOSTILE}})
    other.call("run_command", command="=x; cat; : " + json.dumps("<b>"), stdin=HOSTILE)
    return daemon


def ids(daemon, *filters, **options):
    return [row["id"] for row in daemon.ctl_json("audit", *filters, **options)]


def backdate(daemon, count, text_bytes=10):
    """Adds old runs to the first session, a minute apart."""
    with contextlib.closing(sqlite3.connect(daemon.database, timeout=PATIENCE)) as db, db:
        db.execute(
            "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < ?) "
            "INSERT INTO runs (session_id, tool, status, input, stdout, started_at) "
            "SELECT 1, 'run_python', 'success', i, printf('%.*c', ?, 'x'), "
            "datetime('2020-01-01', i || ' minutes') FROM n",
            (count, text_bytes),
        )


def on_terminal(daemon, *words, columns=70, env=None):
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 24, columns, 0, 0))
    process = daemon.spawn("sandboxctl", *words, stdout=theirs, env=env)
    os.close(theirs)
    shown = b""
    with contextlib.suppress(OSError), open(ours, "rb", buffering=0) as screen:
        while piece := screen.read(4096):
            shown += piece
    assert process.wait(PATIENCE) == 0
    return shown.decode().replace("\r\n", "\n")


def test_filters_also_with_the_daemon_stopped(history):
    backdate(history, 1)
    history.stop()
    expected = {
        (): [4, 3, 2, 1, 5],
        ("--since", "2h"): [4, 3, 2, 1],
        ("--until", "2020-01-02"): [5],
        ("--session", 2): [4],
        ("--client", "other"): [4],
        ("--tool", "*command"): [4],
        ("--status", "error"): [2],
        ("--breach", "wall_time"): [3],
        ("--breach", "any"): [3],
        ("--text", "ZeroDivision"): [2],
        ("--text", "' OR 1 --"): [],
        ("--status", "success", "-n", 2): [4, 1],
    }
    assert {filters: ids(history, *filters) for filters in expected} == expected
    for mistake in ("--since", "soon"), ("--status", "bad"), ("shw", "1"), ("show",):
        assert history.ctl("audit", *mistake).returncode == 2


def test_show_and_stats(history):
    shown = history.ctl("audit", "show", 3).stdout
    assert all(word in shown for word in ("time.sleep(60)", "wall_time", "cpu_ms", "peak_memory"))
    assert history.ctl_json("audit", "show", 1)["stdout"] == "alpha\n"
    assert history.ctl("audit", "show", 99).returncode == 1
    stats = history.ctl_json("audit", "stats")
    assert (stats["runs"], stats["sessions"]) == (4, 2)
    assert stats["breaches"] == [{"kind": "wall_time", "runs": 1}]
    assert "4 runs in 2 sessions" in history.ctl("audit", "stats").stdout


def test_what_agents_wrote_stays_text(history):
    views = ["audit", "audit show 4", "audit stats", "audit --json", "audit export", "sessions"]
    for view in [*views, "top", "audit export --format csv", "audit report"]:
        done = history.ctl(*view.split())
        assert done.returncode == 0 and not ACTIVE.search(done.stdout), view
    for text in history.ctl("audit", "show", 4).stdout, history.log():
        assert not re.search("^forged", text, re.MULTILINE)
    assert not ACTIVE.search(on_terminal(history, "run", "-c", f"print({HOSTILE!r})"))

    rows = list(csv.DictReader(io.StringIO(history.ctl("audit", "export", "--format=csv").stdout)))
    assert rows[3]["input"].startswith("'=x") and rows[3]["stdout"].startswith("'=1+1")
    assert '"q"\nforged' in rows[3]["stdout"] and rows[2]["breaches"] == "wall_time"

    page, tags, words = HTMLParser(), set(), []
    page.handle_starttag = lambda tag, attributes: tags.update([tag, *dict(attributes)])
    page.handle_data = words.append
    page.feed(history.ctl("audit", "report").stdout)
    assert {"svg", "details"} <= tags and not tags & {"script", "link", "src", "href"}
    assert "<script>alert(1)</script>" in "".join(words)


def test_tables_fit_the_terminal_and_heed_no_color(history):
    assert "\x1b[31merror" in on_terminal(history, "audit", columns=120)
    plain = on_terminal(history, "audit", env={"NO_COLOR": "1"})
    assert "\x1b" not in plain and max(map(len, plain.splitlines())) <= 70


def test_export_is_whole_and_in_order_across_pages(history):
    backdate(history, 300, 10 * KIB)
    rows = [json.loads(line) for line in history.ctl("audit", "export").stdout.splitlines()]
    assert [row["id"] for row in rows] == [*range(5, 305), 1, 2, 3, 4]
    assert rows[-1]["stdout"] == HOSTILE


def test_follow_shows_runs_as_they_end(daemon, client):
    held = client.hold()
    client.run("1/0")
    follower = daemon.spawn("sandboxctl", "audit", "follow", "--json", stdout=PIPE)
    assert json.loads(follower.stdout.readline())["id"] == 2
    client.release(held)
    rest = [json.loads(follower.stdout.readline()) for _ in range(2)]
    assert {(row["id"], row["status"]) for row in rest} == {(1, "success"), (3, "success")}
    follower.stdout.close()
    assert follower.wait(PATIENCE) == 0


def test_top_shows_running_calls(daemon, client):
    held = client.hold()
    [call] = daemon.ctl_json("top")["calls"]
    assert (call["run"], call["session"], call["tool"]) == (1, 1, "run_python")
    assert "1 running" in on_terminal(daemon, "top", "--once")
    client.release(held)


def test_replay_uses_a_fresh_sandbox(daemon, client):
    client.call("write_file", path="earlier", content="")
    first = client.run("import os, sys; print(os.listdir()); sys.exit(4)")
    done = daemon.ctl("audit", "replay", first.run)
    assert (first.stdout, done.stdout, done.returncode) == (["['earlier']"], "[]\n", 4)
    first = client.call("run_command", argv=["cat"], stdin="again")
    assert daemon.ctl("audit", "replay", first.run).stdout == "again"


@pytest.mark.config(
    audit={"redact": [r"sk-\w{8,}"], "max_input": 100, "max_output": 50, "sync": "full"}
)
def test_redaction_and_caps_apply_before_storage(daemon, client):
    secret = "sk-0123456789abcdef"
    code = f"print('x' * 40 + '{secret}' + 'y' * 500) # {'z' * 200}"
    result = client.run(code)
    assert secret in result.text
    row = daemon.row(result.run)
    assert (len(row["input"]), row["input_bytes"]) == (100, len(code))
    assert (row["stdout"], row["stdout_bytes"]) == ("x" * 40 + "[redacted]", 560)
    client.call("run_command", argv=[secret], env={"KEY": secret})
    assert "cut or redacted" in daemon.ctl("audit", "replay", result.run).stderr
    assert not [f for f in daemon.state.glob("audit.db*") if b"sk-0123" in f.read_bytes()]


@pytest.mark.config(audit={"redact": [r"--token \S+", r"API_KEY=\S+", r"\w+@\w+\.com"]})
def test_secrets_are_known_by_their_neighbours_and_nothing_crowds_out_the_command(daemon, client):
    arguments = {
        "stdin": "ab12" * 300_000,
        "argv": ["true", "--token", "s1"],
        "env": {"API_KEY": "s2"},
    }
    stored = json.loads(daemon.row(client.call("run_command", **arguments).run)["input"])
    assert stored["argv"] == ["true", "--token", "[redacted]"]
    assert stored["env"] == {"API_KEY": "[redacted]"}
    assert ids(daemon, "--text", "true --token") == [1]
    # Searching this from every start would take libc some minutes.
    row = daemon.row(client.run("#" + "ab12" * 100_000 + " me@x.com").run)
    assert row["input"].endswith("[redacted]")


def test_prune_by_age_takes_all_that_belongs_to_a_run(history):
    backdate(history, 50)
    assert history.ctl("audit", "prune").returncode == 2
    assert history.ctl_json("audit", "prune", "--older-than", "1d") == {"deleted": 50}
    assert ids(history) == [4, 3, 2, 1]
    assert history.ctl_json("audit", "prune", "--older-than", "0") == {"deleted": 4}
    assert history.sql("SELECT * FROM breaches") == []
    assert history.client().run("1").run == 55


@pytest.mark.parametrize("bounds", [{"max_age": "30d"}, {"max_size": "1m"}])
def test_retention_works_while_calls_go_on(daemon, client, bounds):
    backdate(daemon, 1000, 8 * KIB)
    daemon.ctl("reload")
    assert client.run("1").status == "success" and len(daemon.statuses()) == 1001
    daemon.configure({"audit": bounds})
    daemon.ctl("reload")

    def small():
        assert client.run("1").status == "success"
        [size] = daemon.sql("SELECT page_count * 4096 n FROM pragma_page_count")
        return size["n"] < 1.2 * MIB

    wait_for(small, "the database to shrink")
    assert daemon.row(1001)["input"] == "1"


@needs_root
def test_other_users_read_only_their_own(unstarted):
    unstarted.configure(default_profile(users=["*"]))
    daemon = unstarted.start()
    daemon.client().run("'the owner'")
    daemon.client(user=61001).run("'the guest'")
    assert (ids(daemon), ids(daemon, user=61001), ids(daemon, user=61002)) == ([2, 1], [2], [])
    for action in "export", "report", "stats":
        text = daemon.ctl("audit", action, user=61001).stdout
        assert "the guest" in text and "the owner" not in text
    for words in ("show", 1), ("replay", 1), ("prune", "--older-than", "0"):
        assert daemon.ctl("audit", *words, user=61001).returncode == 1
    assert "the owner" not in daemon.ctl("audit", "query", '{"uid": 0}', user=61001).stdout


@pytest.mark.profile(policy=[{"tool": "delete_file", "action": "deny"}])
def test_the_manuals_queries_run(history):
    history.client().call("delete_file", path="x")
    queries = re.findall(r"```sql\n(.*?)```", (ROOT / "docs/audit.md").read_text(), re.DOTALL)
    assert len(queries) == 10
    for query in queries:
        assert history.sql(query), query

"""How the guest is loaded, and a stand-in for it that lies, stalls and floods."""

import json
import socket
import time

import pytest
from footprint import is_sanitized, memory
from harness import MIB, PATIENCE, PYTHON, THOROUGH, children, thorough, wait_for
from upstreams import scripted

# It runs the code of each call itself, with these names to help.
STAND_IN = f"""#!{PYTHON}
import json, os, select, struct, sys, time

READY, STDOUT, STDERR, USAGE, REQUEST, REPORT, DONE, OUTBOUND = range(16, 24)
out = open(1, "wb")

def frame(kind, payload, call=1, length=None):
    payload = payload if isinstance(payload, bytes) else json.dumps(payload).encode()
    return struct.pack("<IBI", length or len(payload), kind, call) + payload

def write(data):
    out.write(data)
    out.flush()

def send(*args, **keys):
    write(frame(*args, **keys))

def done(call=1, **keys):
    send(DONE, dict(exit=0, **keys), call)

def read():
    return os.read(0, 1 << 20) or os._exit(0)

def flood(data, count, reading=True):
    for _ in range(count // 20):
        write(data * 20)
        while reading and select.select([0], [], [], 0)[0]:
            read()

if "mute" not in sys.argv[0]:
    send(READY, b"{{}}", 0)
heard = b""
while True:
    heard += read()
    if b"#BEGIN" in heard and b"#END" in heard:
        code, heard = heard.partition(b"#BEGIN")[2].partition(b"#END")[0], b""
        exec(code)
"""

FLOOD = 100_000 if THOROUGH else 2000  # frames, of 6 KB or so each
GROWTH_MAX = 10 * MIB
UNREAD_MAX = 256 * MIB  # of answers, which the daemon keeps for one guest
START_TIMEOUT = 120


class Bench:
    """A daemon with stand-ins for guests in some profiles, and a session with a real one."""

    def __init__(self, daemon, port, report):
        self.daemon, self.port, self.report = daemon, port, report
        self.neighbour = daemon.client()
        self.neighbour.output("open('kept', 'w').close()")
        self.pid = daemon.pid
        self.usual_peak = memory(self.pid, "VmHWM")

    def start(self, code, client=None, **arguments):
        client = client or self.daemon.client("--profile", "liar")
        return client, client.start(f"#BEGIN\n{code}\n#END", **arguments)

    def result(self, client, id, patience=PATIENCE):
        """The neighbour is served until the answer comes, and once after."""
        deadline, waits = time.monotonic() + patience, []
        for pause in (min(0.01 * 2**n, 0.5) for n in range(1000)):
            answered, asked = bool(client.inbox), time.monotonic()
            assert self.neighbour.run("import os; os.listdir()").text == "['kept']\n"
            waits.append(time.monotonic() - asked)
            if answered:
                break
            assert asked < deadline, "the stand-in's call was never answered"
            time.sleep(pause)
        self.slowest = max(waits)
        result = client.result(id)
        assert client.inbox == self.neighbour.inbox == []
        return result

    def run(self, code, patience=PATIENCE, **arguments):
        client, id = self.start(code, **arguments)
        result = self.result(client, id, patience)
        assert client.close() == 0
        return result

    def check_memory(self, what, most=GROWTH_MAX):
        growth = memory(self.pid, "VmHWM") - self.usual_peak
        self.report(
            f"{what}: the daemon's peak is up by {growth / MIB:.1f} MiB, "
            f"and the neighbour's slowest call took {self.slowest * 1e3:.0f} ms"
        )
        assert is_sanitized(self.pid) or growth <= most, what


@pytest.fixture
def bench(make_daemon, tmp_path, report):
    with socket.create_server(("127.0.0.1", 0), backlog=128) as server:
        port = server.getsockname()[1]
        profiles = {"default": {"warm": 0}}
        for name in "liar", "mute":
            program = tmp_path / f"prefix/bin/{name}"
            program.parent.mkdir(parents=True, exist_ok=True)
            program.write_text(STAND_IN)
            program.chmod(0o755)
            profiles[name] = {
                "python": str(program),
                "network": {"allow": [f"127.0.0.1:{port}"]},
                "limits": {"connections": 50, "inner_calls": 50},
            }
        daemon = make_daemon({"profiles": profiles, "mcpServers": {"s": scripted()}}).start()
        bench = Bench(daemon, port, report)
        yield bench
        wait_for(lambda: len(children(bench.pid)) == 1, "the stand-ins to be cleared away")


def test_a_guest_that_breaks_the_protocol_loses_only_its_sandbox(bench):
    connect = f"send(OUTBOUND, dict(id=1, host='127.0.0.1', port={bench.port}))"
    opened = f"{connect}\nwhile b'opened' not in read(): pass\n"
    mischief = {
        "oversized": "send(STDOUT, b'', length=1 << 30)",
        "unknown kind": "send(99, {})",
        "the daemon's kind": "send(2, {})",
        "another call": "done(call=2)",
        "not JSON": "send(DONE, b'[[[')",
        "too deep": "send(REPORT, b'{\"a\":' * 10_000)",
        "half a character": "send(REPORT, dict(notice=chr(0xD800)))",
        "ready again": "send(READY, {}, call=0)",
        "one id for two connections": f"{connect}; {connect}",
        "acknowledging what was never sent": f"{opened}send(OUTBOUND, dict(id=1, ack=1 << 40))",
        "sending past the window": f"{opened}send(OUTBOUND, b'{{\"id\": 1}}\\n' + bytes(1 << 20))",
    }
    for name, code in mischief.items():
        result = bench.run(code)
        assert result.status == "error" and "broke the protocol" in result.error, name


def test_a_second_done_changes_nothing_of_the_first(bench):
    client, id = bench.start("write(frame(DONE, dict(exit=0)) + frame(DONE, dict(exit=7)))")
    result = bench.result(client, id)
    assert result.status == "success" == bench.daemon.row(result.run)["status"]
    [notice] = bench.result(*bench.start("done()", client)).notices
    assert "broke the protocol" in notice
    client.close()


def test_a_guest_cannot_answer_for_another_sessions_run(bench):
    victim = bench.daemon.client()
    held = victim.hold()  # on its sandbox's call 1, as each stand-in's is on its own
    [running] = bench.daemon.sql("SELECT id FROM runs WHERE status = 'running'")
    forgery = (
        "send(STDOUT, b'forged', {0}); send(REPORT, dict(error='forged'), {0}); done({0}, {1})"
    )
    claims = f"run={running['id']}, id={held.id}"
    assert bench.run(forgery.format(1, claims)).error == "forged"
    assert "broke the protocol" in bench.run(forgery.format(running["id"], claims)).error

    assert victim.inbox == [] and bench.daemon.row(running["id"])["status"] == "running"
    assert victim.release(held).stdout == ["released"]
    victim.close()


def test_guests_that_stall_are_given_up(bench):
    mute = bench.start("", bench.daemon.client("--profile", "mute"))
    deaf, id = bench.start("done(); time.sleep(60)")
    assert deaf.result(id).status == "success"
    stalls = {
        "never reads": bench.start("#" * 400_000, deaf, timeout=0.1),
        "ignores STOP": bench.start("pass", timeout=0.1),
        "half a header": bench.start("write(frame(DONE, {})[:4])", timeout=0.1),
        "half a frame": bench.start("send(DONE, bytes(1 << 20), length=20 << 20)", timeout=0.1),
        "chatters instead": bench.start(
            "for _ in range(600): send(USAGE, {}); time.sleep(0.1)", timeout=0.1
        ),
    }
    for name, (client, id) in stalls.items():
        result = bench.result(client, id)
        assert result.status == "timeout", name
        assert "did not confirm" in bench.result(*bench.start("done()", client)).notices[0], name
        client.close()

    client, id = mute
    if THOROUGH:
        assert "not ready after" in bench.result(client, id, START_TIMEOUT + PATIENCE).error
    else:
        client.cancel(id)
    assert client.close() == 0 and "running" not in bench.daemon.statuses()
    bench.check_memory("stalls")


def test_floods_take_bounded_memory_and_bounded_room_in_the_audit(bench):
    def message(kind, **members):
        return f"frame({kind}, dict({members!r}, pad='x' * 6000))"

    inner = {"op": "call", "server": "s", "tool": "hang", "arguments": "{}"}
    place = {"host": "127.0.0.1", "port": bench.port}
    floods = {
        "STDOUT and STDERR": "frame(STDOUT, bytes(3000)) + frame(STDERR, b'\\xff' * 3000)",
        "empty frames": "frame(STDOUT, b'') * 100",
        "USAGE": message("USAGE", cpu=0.001, peak=1, tasks=1),
        "REPORT of notices": "frame(REPORT, dict(notice='x' * 6000))",
        "REPORT of images": "frame(REPORT, dict(image='AAAA' * 1500, type='image/png'))",
        "REQUEST of nothing known": message("REQUEST", op="?", id=1),
        "REQUEST of calls": message("REQUEST", id=1, **inner)
        + " + frame(REQUEST, dict(op='cancel', id=1))",
        "REQUEST of searches": message("REQUEST", id=1, op="search", query="echo"),
        "OUTBOUND to a refused host": message("OUTBOUND", id=1, host="a.invalid", port=80),
        "OUTBOUND to an allowed one": message("OUTBOUND", id=1, **place)
        + " + frame(OUTBOUND, dict(id=1, reset=True))",
        "OUTBOUND for no connection": "frame(OUTBOUND, b'{\"id\": 9}\\n' + bytes(6000))",
    }
    for name, frames in floods.items():
        code = f"flood({frames}, {FLOOD}); done()"
        result = bench.run(code, 6 * PATIENCE, servers=["s"], timeout=6 * PATIENCE)
        assert not result.raw["isError"] or result.breaches == ["output"], (name, result)
        assert len(json.dumps(result.raw)) < MIB, name
        bench.check_memory(name)

    assert bench.run(f"for _ in range({FLOOD}): os.write(2, bytes(6000))\ndone()").error == ""
    bench.check_memory("the launcher's stderr")
    [made] = bench.daemon.sql("SELECT count(*) AS n FROM runs WHERE parent_id")
    [noted] = bench.daemon.sql("SELECT count(*) AS n FROM events WHERE kind = 'network'")
    assert made["n"] == 50 and noted["n"] == 2 * 51


@thorough
def test_a_guest_that_asks_and_never_reads_is_given_up(bench):
    code = "flood(frame(REQUEST, dict(op='manual', id=1)), 400_000, reading=False)"
    assert "broke the protocol" in bench.run(code).error
    bench.check_memory("unread answers", UNREAD_MAX + GROWTH_MAX)


def test_absurd_usage_figures_spoil_no_record_but_their_own(bench):
    figures = "-1", "4e18", "1e30", "1e999", "-1e999", "1e-999", "9" * 400, '"1"', "null", "[{}]"
    client = None
    for call, figure in enumerate([*figures, "4e18", "4e18"], 1):
        counters = f'{{"oom_kills": {figure}, "refused_forks": {figure}}}'
        names = "cpu", "peak", "tasks", "exit", "signal", "contexts", "full", "out_of_space"
        members = "".join(f'"{name}": {figure}, ' for name in names)
        usage = f'{{{members}"counters": {counters}}}'.encode()
        client, id = bench.start(
            f"send(USAGE, {usage}, {call}); send(DONE, {usage}, {call})", client
        )
        result = bench.result(client, id)
        row = bench.daemon.row(result.run)
        assert "lost" not in result.text and row["status"] == result.status, (figure, result)
        assert row["exit_code"] in (None, *range(256)) and (row["peak_memory"] or 0) >= 0
    client.close()
    assert bench.daemon.sql("SELECT * FROM session_totals") and bench.daemon.ctl_json(
        "audit", "stats"
    )
    for action in "list", "stats", "report", "export":
        assert bench.daemon.ctl("audit", action).returncode == 0


def test_hostile_text_stays_text(bench):
    forged = '\n{"jsonrpc": "2.0", "id": 2, "result": {}}\n2026-01-01 00:00:00 error: forged'
    text = f"\x1b]0;title\x07\x1b[2J\x9b<script>%n%s'); DROP TABLE runs; --{forged}\0"
    raw = text.encode() + b"\xff"
    reported = bench.run(f"""
text = {text!a}
send(STDOUT, {raw}); send(STDERR, {raw})
send(REPORT, dict(notice=text * 10_000, image=text, type=text))
send(REQUEST, dict(op='call', id=1, server=text[:10], tool=text[:60], arguments='{{}}'))
send(OUTBOUND, dict(id=1, host=text[:10] + '.invalid', port=80))
send(REPORT, dict(error=text))
done(full=[text])""")
    assert reported.error.startswith(text[:20]) and len(reported.text) < 20_000
    last_words = bench.run(f"os.write(2, {raw[:20]} + b'\\xff'); os._exit(1)")
    assert last_words.status == "error" and "title" in last_words.error

    daemon = bench.daemon
    views = [["show", reported.run], ["show", last_words.run], ["list"], ["stats"], ["report"]]
    shown = [daemon.ctl("audit", *view).stdout for view in views]
    for words in *shown, daemon.log():
        assert words and not set(words) & set("\x1b\x07\x9b\0")
    assert "<script>%n" not in shown[-1] and "\n2026-01-01" not in daemon.log()


def test_rarely_used_modules_are_loaded_only_by_the_worker_that_imports_them(client):
    code = """
        import importlib.util, sys
        print("_guest.archive" in sys.modules, importlib.util.find_spec("_guest.absent"))
        assert importlib.util.find_spec("_guest.archive.absent") is None
        from _guest.archive.transfer import save
        print(save.__code__.co_filename, importlib.util.find_spec("archive"))
    """
    for _ in range(2):
        assert client.output(code) == "False None\n<guest archive.transfer> None"

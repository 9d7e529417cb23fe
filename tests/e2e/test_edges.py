"""Limits and the end of a script, where two mechanisms meet."""

import json
from subprocess import PIPE

import pytest
from harness import PATIENCE, cpu_quota, request, scaled, wait_for


@pytest.mark.limits(cpu_time=1)
def test_short_neighbours_lend_a_run_no_cpu_time(client, cgroups):
    hider = client.start("""
        import os, signal, time
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        for _ in range(40):
            if (child := os.fork()) == 0:
                while time.process_time() < 0.1: pass
                os._exit(0)
            while os.path.exists(f"/proc/{child}"): time.sleep(0.01)
    """)
    for _ in range(10):
        client.output("1")
    assert client.result(hider).breaches == ["cpu_time"]


@pytest.mark.limits(cpus=0.2)
def test_a_timeout_under_a_quota_keeps_the_workspace(client, cgroups):
    code = """
        import os, time
        open("kept", "w").close()
        for _ in range(40):
            if os.fork() == 0: break
        while time.process_time() < 5: pass
    """
    assert client.run(code, timeout=scaled(2)).status == "timeout"
    assert client.output("import os; os.listdir()") == "['kept']"
    quota, period = cpu_quota(client.hold().init)
    assert quota / period == 0.2


def test_a_timeout_is_confirmed_while_the_reader_is_away(daemon, cgroups):
    # A wait for the reader is off the clock, so the code has to compute meanwhile.
    code = (
        "import threading\n"
        "threading.Thread(target=print, args=['x' * 5_000_000], daemon=True).start()\n"
        "while True: pass"
    )
    process = daemon.spawn("sandboxctl", "run", "--timeout", "1", "-c", code, stdout=PIPE)
    wait_for(lambda: daemon.statuses() == ["timeout"], "the run to time out")
    process.communicate(timeout=PATIENCE)
    assert daemon.sql("SELECT * FROM events WHERE detail LIKE '%lost%'") == []


def test_arguments_that_swell_when_escaped_are_refused(client):
    client.call("write_file", path="kept", content="x")
    arguments = {"path": "kept", "old": "\x7f" * 4_000_000, "new": ""}
    message = request("big", "tools/call", {"name": "edit_file", "arguments": arguments})
    client.write(json.dumps(message, ensure_ascii=False).encode() + b"\n")
    assert client.result("big").status == "validation_error"
    assert client.call("read_file", path="kept").text == "x"


@pytest.mark.limits(tmp="1m")
def test_a_temporary_file_that_overflowed_is_a_disk_breach(client):
    result = client.run(
        "import tempfile\nwith tempfile.TemporaryFile() as f: f.write(bytes(2**21))"
    )
    assert result.breaches == ["disk"] and "limits.tmp" in result.text


@pytest.mark.limits(tmp="1m")
def test_a_full_home_troubles_no_later_call(client):
    client.run("import os; open(os.environ['HOME'] + '/c', 'wb').write(bytes(2**21))")
    for _ in range(3):
        result = client.run("print(len(open(__file__).read()))" + " " * 10000)
        assert (result.stdout, result.breaches) == (["10033"], [])


def test_shared_memory_segments_go_with_their_call(client):
    client.output("""
        import ctypes
        assert all(ctypes.CDLL(None).shmget(0, 4096, 0o1600) >= 0 for _ in range(100))
    """)
    assert client.output("len(open('/proc/sysvipc/shm').readlines())") == "1"


def test_unclosed_archives_are_finished_beside_a_daemon_thread(client):
    client.output("""
        import threading, time, zipfile
        threading.Thread(target=time.sleep, args=(60,), daemon=True).start()
        archive = zipfile.ZipFile("z.zip", "w")
        archive.writestr("a", "b")
    """)
    assert client.output("import zipfile; zipfile.ZipFile('z.zip').read('a')") == "b'b'"


@pytest.mark.parametrize(
    ("code", "exit_code", "last_words"),
    [
        ("import sys; sys.stdout = open('/dev/full', 'w'); print(1)", 120, "No space left"),
        ("import os; os.closerange(3, 256); import absent", 1, "ModuleNotFoundError"),
        ("import os; os.statvfs = None", 0, ""),
        ("import sys; sys.settrace(lambda *_: print('traced'))", 0, ""),
    ],
)
def test_a_script_ends_as_python_would_end_it(client, code, exit_code, last_words):
    result = client.run(code)
    assert (result.exit_code, result.stdout) == (exit_code, [])
    assert last_words in result.stderr[-1] if last_words else not result.stderr


def test_files_written_beside_the_script_are_warned_of(client):
    [notice] = client.run("import pathlib; pathlib.Path(__file__).with_name('out').touch()").notices
    assert "/workspace" in notice


@pytest.mark.parametrize("method", ["spawn", "forkserver"])
def test_multiprocessing_works_again_in_a_context(client, method):
    code = f"""
        import multiprocessing
        if __name__ == "__main__":
            with multiprocessing.get_context({method!r}).Pool(1) as pool:
                print(pool.apply(abs, [-1]))
    """
    assert [client.run(code, context="a").text for _ in range(2)] == ["1\n", "1\n"]


def test_two_messages_on_a_line_get_one_answer(client):
    client.write(b"".join(json.dumps(request(id, "ping")).encode() for id in "ab") + b"\n")
    assert client.close() == 0
    assert [(reply["id"], reply["error"]["code"]) for reply in client.inbox] == [("b", -32700)]

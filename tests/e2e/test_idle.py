"""Idle stop, parking and resuming. test_runtimes.py has the round trip on each runtime."""

import signal

import pytest
from engines import events, wait_for_event
from harness import scaled, wait_for

pytestmark = pytest.mark.warm_pool

BRIEF = scaled(0.3)
WRITE = "open('note', 'w').write('kept')"
READ = "print(open('note').read())"


def archives(daemon):
    return list(daemon.state.glob("parked/*"))


@pytest.mark.config(idle_timeout=BRIEF)
def test_everything_stops_though_the_client_stays_connected(daemon, client):
    client.output(WRITE)
    wait_for_event(daemon, "parked")
    wait_for(lambda: client.request("ping") and not daemon.inits(), "every sandbox to end")
    assert events(daemon, "idle: stopped")
    [archive] = archives(daemon)
    assert archive.stat().st_mode & 0o077 == 0

    result = client.run(READ)
    assert (result.stdout, result.notices) == (["kept"], [])
    held = client.hold()
    assert archives(daemon) == []
    wait_for(lambda: daemon.pool()["warm"] == 2, "the pool to fill again")
    client.release(held)


@pytest.mark.config(idle_timeout=BRIEF)
def test_one_sessions_call_keeps_the_warm_ones_but_not_another_session(daemon, client):
    held = client.hold()
    daemon.client().output(WRITE)
    wait_for_event(daemon, "parked")
    wait_for(lambda: daemon.pool()["warm"] == 2, "the pool to be full")
    assert daemon.pool()["leased"] == 1
    assert client.release(held).stdout == ["released"]


@pytest.mark.config(idle_timeout=BRIEF)
def test_pool_of_a_session_that_connects_later_and_never_calls_stops_too(daemon):
    wait_for_event(daemon, "idle: stopped")
    daemon.client(env={"MCP_BRIDGE_MEMORY": "1g"})
    wait_for_event(daemon, "idle: stopped", 2)
    wait_for(lambda: not daemon.inits(), "every sandbox to end")


def test_zero_is_never(make_daemon):
    daemon = make_daemon({"idle_timeout": 0}).start()
    daemon.client().output(WRITE)
    clock = make_daemon({"idle_timeout": BRIEF}).start()
    clock.client().output(WRITE)
    wait_for_event(clock, "parked")
    assert (daemon.pool()["leased"], daemon.pool()["target"]) == (1, 2)


@pytest.mark.config(idle_timeout=0.01)
def test_calls_that_race_with_parking_lose_nothing(daemon, client):
    client.output("open('ballast', 'wb').write(bytes(8 << 20))")
    for count in range(1, 16):
        assert client.output("f = open('n', 'a'); f.write('x'); f.tell()") == str(count)
        if count % 3:
            wait_for(lambda: archives(daemon), "parking to begin")
    assert client.output("import os; os.path.getsize('ballast')") == str(8 << 20)


def test_new_session_never_gets_an_old_archive(daemon, client):
    client.output(WRITE)
    daemon.stop()
    assert archives(daemon)
    for file in daemon.state.glob("audit.db*"):
        file.unlink()
    assert daemon.start().client().output("import os; os.listdir()") == "[]"


@pytest.mark.config(idle_timeout=BRIEF)
def test_state_folder_that_takes_no_archive_keeps_the_sandbox(daemon, client):
    (daemon.state / "parked").touch()
    client.output(WRITE)
    wait_for_event(daemon, "could not be saved")
    assert client.output(READ) == "kept"


@pytest.mark.config(idle_timeout=BRIEF)
def test_damaged_archive_is_reported(daemon, client):
    client.output(WRITE)
    wait_for_event(daemon, "parked")
    archives(daemon)[0].write_bytes(b"not an archive" * 100)
    result = client.run("1")
    assert result.stdout == ["1"] and "could not be restored" in result.notices[0]


@pytest.mark.config(idle_timeout=BRIEF)
def test_archive_goes_with_its_session_and_to_no_other(daemon, client):
    client.output(WRITE)
    wait_for_event(daemon, "parked")
    assert daemon.client().output("import os; os.listdir()") == "[]"
    client.close()
    wait_for(lambda: not archives(daemon), "the archive to go")


@pytest.mark.config(idle_timeout=BRIEF)
def test_parked_files_survive_a_killed_daemon(daemon, client):
    client.output(WRITE)
    wait_for_event(daemon, "parked")
    daemon.stop(signal.SIGKILL)
    daemon.start()
    assert client.output(READ) == "kept"


@pytest.mark.config(resume_timeout=BRIEF)
def test_unresumed_session_expires_with_its_archive(daemon, client):
    client.output(WRITE)
    assert daemon.stop() == 0
    assert archives(daemon)
    daemon.start()
    wait_for(lambda: not archives(daemon), "the session to expire")
    result = client.run("import os; os.listdir()")
    assert result.stdout == ["[]"] and result.notices


def test_archive_of_a_shim_that_has_gone_is_dropped_at_the_next_start(daemon, client):
    client.output(WRITE)
    assert daemon.stop() == 0
    client.close()
    assert archives(daemon)
    assert archives(daemon.start()) == []

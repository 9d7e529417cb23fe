"""The config file: what it accepts, what it says about mistakes, and reloading it."""

import os
import signal

import pytest
from harness import alive, default_profile, wait_for

WHO = "import os; print(os.environ.get('WHO'))"


@pytest.mark.warm_pool
def test_no_config_is_needed(make_daemon):
    daemon = make_daemon(env={"SANDBOXD_CONFIG": None})
    assert daemon.client().output("1") == "1"
    assert daemon.pool()["target"] == 2


@pytest.mark.parametrize("folder, variable", [(".config", None), ("xdg", "XDG_CONFIG_HOME")])
def test_config_is_found_in_the_users_folder(make_daemon, folder, variable):
    daemon = make_daemon(default_profile(env={"WHO": "found"}), env={"SANDBOXD_CONFIG": None})
    (daemon.home / folder / "sandboxd").mkdir(parents=True)
    daemon.config.rename(daemon.home / folder / "sandboxd/config.json")
    env = {variable: str(daemon.home / folder)} if variable else {}
    assert daemon.client(env=env).output(WHO) == "found"


@pytest.mark.limits(memory="1.5G")
def test_check_accepts_and_starts_nothing(unstarted):
    done = unstarted.execute("sandboxd", "--check")
    assert done.returncode == 0, done.stderr
    assert not unstarted.socket.exists() and not unstarted.database.exists()


@pytest.mark.profile(wram=1)
@pytest.mark.warm_pool
def test_mistake_names_the_file_the_key_and_the_nearest_spelling(unstarted):
    done = unstarted.execute("sandboxd", "--check")
    assert done.returncode > 0
    assert all(word in done.stderr for word in [str(unstarted.config), "wram", "warm"]), done.stderr


@pytest.mark.limits(memroy="1g")
def test_bad_config_reaches_the_client_and_is_recovered_from(unstarted):
    assert unstarted.execute("sandboxd").returncode > 0
    client = unstarted.client(handshake=False)
    assert "memroy" in client.handshake()["error"]["message"]
    unstarted.configure({})
    assert "result" in client.handshake()
    assert client.output("1") == "1"


@pytest.mark.profile(env={"WHO": "inherited"}, limits={"tmp": "2m", "workspace": "3m"})
@pytest.mark.config(profiles={"big": {"limits": {"workspace": "1.5G"}}})
def test_profiles_inherit_from_the_default_key_by_key(daemon, client):
    sizes = "import shutil; [shutil.disk_usage(p).total >> 20 for p in ('/tmp', '/workspace')]"
    big = daemon.client("--profile", "big")
    assert (client.output(sizes), big.output(sizes)) == ("[2, 3]", "[2, 1536]")
    assert big.output(WHO) == "inherited"


@pytest.mark.profile(tools=[])
def test_tool_that_the_profile_leaves_out_is_neither_listed_nor_run(daemon, client):
    tools = client.request("tools/list")["result"]["tools"]
    assert "run_python" not in [tool["name"] for tool in tools]
    reply = client.reply(client.start("1"))
    assert "error" in reply or reply["result"]["isError"]
    assert "success" not in daemon.statuses()


def test_mounts_are_read_only(unstarted):
    data = unstarted.root / "data"
    data.mkdir()
    data.chmod(0o777)
    (data / "file").write_text("shared")
    unstarted.configure(default_profile(mounts=[f"{data}:/data", str(data)]))
    client = unstarted.client()
    assert client.output(f"open('/data/file').read() + open('{data}/file').read()") == repr(
        "shared" * 2
    )
    assert "Read-only file system" in client.run("open('/data/new', 'w')").text


@pytest.mark.profile(mounts=["/usr/share:/data", "/usr/lib/../share://data/:ro"])
@pytest.mark.config(profiles={"rivals": {"mounts": ["/usr/share:/data", "/usr/lib:/data/"]}})
def test_a_target_takes_one_source(daemon, client):
    assert client.output("open('/proc/self/mounts').read().count(' /data ')") == "1"
    error = daemon.client("--profile", "rivals").run("1").error
    assert "cannot mount /usr/lib at /data: /usr/share is mounted there" in error


@pytest.mark.parametrize("how", ["sandboxctl", "SIGHUP"])
@pytest.mark.profile(env={"WHO": "old"})
@pytest.mark.warm_pool
def test_reload_replaces_warm_sandboxes_and_spares_leased_ones(daemon, client, how):
    held = client.hold()
    daemon.wait_warm()
    stale = daemon.inits() - {held.init}

    daemon.configure(default_profile(env={"WHO": "new"}, warm=1))
    if how == "SIGHUP":
        os.kill(daemon.pid, signal.SIGHUP)
    else:
        assert daemon.ctl("reload").returncode == 0
    wait_for(lambda: not any(map(alive, stale)), "the old warm sandboxes to go")

    assert daemon.client().output(WHO) == "new"
    assert client.release(held).stdout == ["released"]
    assert daemon.sql("SELECT * FROM events WHERE kind LIKE 'config%'")


@pytest.mark.profile(env={"WHO": "old"})
def test_bad_reload_is_reported_and_the_old_config_stays(daemon):
    daemon.configure(default_profile(env={"WHO": "new"}, wram=1))
    done = daemon.ctl("reload")
    assert done.returncode > 0 and "wram" in done.stderr
    assert daemon.client().output(WHO) == "old"
    assert daemon.sql("SELECT * FROM events WHERE detail LIKE '%wram%'")


@pytest.mark.config(profiles={"brief": {}})
def test_removing_a_profile_refuses_its_sessions_next_calls(daemon):
    client = daemon.client("--profile", "brief")
    held = client.hold()
    daemon.configure({})
    assert daemon.ctl("reload").returncode == 0
    result = client.run("1")
    assert result.status == "denied" and "brief" in result.text
    assert alive(held.child)
    assert "error" in daemon.client("--profile", "brief", handshake=False).handshake()

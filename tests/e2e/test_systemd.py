"""The installed units and AppArmor profile, under a real systemd.

These tests add accounts and start services, so they run only in the throwaway machine of
`./bootstrap test --vm`, where sandboxd is installed and the user may use sudo.
"""

import contextlib
import json
import os
import pwd
import signal
import sqlite3
import stat
import subprocess
from pathlib import Path
from subprocess import PIPE

import pytest
from harness import (
    BUILD,
    LEGACY,
    MIB,
    PATIENCE,
    Client,
    alive,
    default_profile,
    descendants,
    is_init,
    merged,
    proc_read,
    proc_status,
    scaled,
    wait_for,
)
from test_zygote import burst

pytestmark = [
    pytest.mark.skipif(
        os.environ.get("SANDBOXD_RIG") != "vm", reason="rig: needs ./bootstrap test --vm"
    ),
    pytest.mark.warm_pool,
]

SERVICE, SOCKET = "sandboxd.service", "sandboxd.socket"
GUEST_LABEL = "sandboxd-bwrap//&sandboxd-guest (enforce)"
ALLOCATE = f"data = b'x' * {256 * MIB}"
SMALL = default_profile(limits={"memory": "64m"})
BASE = default_profile(
    warm=1, limits={"timeout": scaled(30), "max_timeout": scaled(120), "cpu_time": scaled(120)}
)


def execute(*argv, **options):
    argv = [str(word) for word in argv]
    return subprocess.run(argv, capture_output=True, text=True, timeout=PATIENCE, **options)


def output(*argv, **options):
    done = execute(*argv, **options)
    assert done.returncode == 0, done
    return done.stdout.strip()


def cgroup_of(pid):
    return Path(proc_read(pid, "cgroup").strip().removeprefix("0::"))


def journal(*matches):
    lines = output("sudo", "journalctl", "--output=json", *matches).splitlines()
    return [json.loads(line) for line in lines]


class Account:
    """Runs the installed programs as one user, with nothing in the environment."""

    def __init__(self, name):
        self.uid = pwd.getpwnam(name).pw_uid
        sudo = [] if self.uid == os.getuid() else ["sudo", "--user", name]
        self._prefix = [*sudo, "env", "-i"]
        self._clients = []

    def execute(self, *argv):
        return execute(*self._prefix, *argv, cwd="/")

    def ctl(self, *args):
        return self.execute(BUILD / "sandboxctl", *args)

    def ctl_json(self, *args):
        return json.loads(output(*self._prefix, BUILD / "sandboxctl", *args, "--json", cwd="/"))

    def client(self):
        argv = [*self._prefix, BUILD / "sandbox-mcp"]
        client = Client(subprocess.Popen(argv, stdin=PIPE, stdout=PIPE, cwd="/"), LEGACY)
        self._clients.append(client)
        assert "result" in client.handshake()
        return client

    def close(self):
        while self._clients:
            self._clients.pop().close()


class Units:
    """The socket and the service in one of systemd's managers."""

    def __init__(self, *systemctl):
        self._systemctl = systemctl

    def systemctl(self, *args):
        return output(*self._systemctl, *args)

    def show(self, name, unit=SERVICE):
        return self.systemctl("show", "--value", f"--property={name}", unit)

    @property
    def pid(self):
        return int(self.show("MainPID"))

    @contextlib.contextmanager
    def listening(self):
        self.systemctl("start", SOCKET)
        try:
            yield self
        finally:
            self.systemctl("stop", SOCKET, SERVICE)
            result = self.show("Result")
            self.systemctl("reset-failed")
            print(output(*self._journalctl(), "--unit", SERVICE, "--lines=30"))
        assert result == "success"

    def _journalctl(self):
        return [word.replace("systemctl", "journalctl") for word in self._systemctl]


class Home:
    """The user's own default places."""

    def __init__(self):
        self.socket = Path(f"/run/user/{os.getuid()}/sandboxd/sandboxd.sock")
        self.config = Path.home() / ".config/sandboxd/config.json"
        self.database = Path.home() / ".local/state/sandboxd/audit.db"

    def configure(self, config):
        self.config.parent.mkdir(parents=True, exist_ok=True)
        self.config.write_text(json.dumps(merged(BASE, config)))

    def row(self, run):
        uri = f"file:{self.database}?mode=ro"
        with contextlib.closing(sqlite3.connect(uri, uri=True, timeout=PATIENCE)) as database:
            database.row_factory = sqlite3.Row
            return database.execute("SELECT * FROM runs WHERE id = ?", [run]).fetchone()


@pytest.fixture
def home():
    home = Home()
    home.configure({})
    yield home
    home.config.unlink()


@pytest.fixture
def me(home):
    with contextlib.closing(Account(pwd.getpwuid(os.getuid()).pw_name)) as account:
        yield account


@pytest.fixture
def units(me):
    with Units("systemctl", "--user").listening() as units:
        yield units


# The user service


def test_the_first_client_activates_the_service(units, home, me):
    assert units.show("ActiveState") == "inactive"
    assert stat.S_IMODE(home.socket.parent.stat().st_mode) == 0o700

    assert me.client().output("print(6 * 7)") == "42"
    assert (units.show("Type"), units.show("ActiveState")) == ("notify", "active")
    assert me.ctl_json("status")["pid"] == units.pid


def test_the_socket_outlives_the_service(units, me):
    assert me.ctl("run", "-c", "print(1)").stdout == "1\n"
    first = units.pid
    assert me.ctl("stop").returncode == 0
    wait_for(lambda: units.show("ActiveState") == "inactive", "the service to stop")

    assert me.ctl("run", "-c", "print(2)").stdout == "2\n"
    assert units.pid not in (0, first)


def test_each_sandbox_has_a_limited_cgroup_under_the_unit(units, home, me):
    home.configure(default_profile(limits={"memory": "96m", "pids": 40, "cpus": 1.5}))
    client = me.client()
    held = client.hold()

    cgroup = cgroup_of(held.child)
    assert cgroup.is_relative_to(units.show("ControlGroup"))
    assert not cgroup_of(units.pid).is_relative_to(cgroup)
    folder = Path(f"/sys/fs/cgroup{cgroup}")
    assert int((folder / "memory.max").read_text()) == 96 * MIB
    assert int((folder / "memory.swap.max").read_text()) == 0
    assert int((folder / "pids.max").read_text()) == 40
    quota, period = map(int, (folder / "cpu.max").read_text().split())
    assert quota / period == 1.5
    assert home.row(client.release(held).run)["enforcement"] == "cgroup-v2"


def test_an_oom_kill_leaves_the_unit_and_the_workspace(units, home, me):
    home.configure(SMALL)
    client = me.client()
    client.output("open('kept', 'w').write('yes')")
    pid = units.pid

    assert client.run(ALLOCATE).breaches == ["memory"]
    assert client.output("print(open('kept').read())") == "yes"
    assert (units.show("ActiveState"), units.pid) == ("active", pid)


def test_a_breach_is_one_warning_in_the_journal(units, home, me):
    home.configure(SMALL)
    run = me.client().run(ALLOCATE).run
    matches = [f"_PID={units.pid}", f"SANDBOXD_RUN={run}", "SANDBOXD_BREACH=memory"]

    [entry] = wait_for(lambda: journal(*matches), "the journal entry")
    assert entry["SANDBOXD_SESSION"] == str(home.row(run)["session_id"])
    assert entry["PRIORITY"] == "4"
    assert entry["_SYSTEMD_USER_UNIT"] == SERVICE


def test_reload_applies_a_good_config_and_reports_a_bad_one(units, home, me):
    def colour():
        return me.ctl("run", "-c", "import os; print(os.environ['COLOUR'])").stdout

    home.configure(default_profile(env={"COLOUR": "red"}))
    assert colour() == "red\n"
    pid = units.pid

    home.configure(default_profile(env={"COLOUR": "blue"}))
    units.systemctl("reload", SERVICE)
    wait_for(lambda: colour() == "blue\n", "the new config")

    home.configure({"idle_timeuot": 1})
    units.systemctl("reload", SERVICE)
    wait_for(lambda: "idle_timeuot" in str(journal(f"_PID={pid}")), "the report")
    assert colour() == "blue\n"
    assert (units.show("ActiveState"), units.pid) == ("active", pid)


def test_stopping_the_unit_ends_and_records_a_running_call(units, home, me):
    client = me.client()
    before = client.run("pass").run
    held = client.hold()

    units.systemctl("stop", SERVICE)
    assert (units.show("Result"), units.show("ExecMainStatus")) == ("success", "0")
    assert not alive(held.init) and not alive(held.child)
    assert home.row(before + 1)["status"] in ("interrupted", "cancelled")


def test_a_killed_daemon_is_restarted_and_the_client_carries_on(units, home, me):
    client = me.client()
    before = client.run("pass").run
    held = client.hold()

    os.kill(units.pid, signal.SIGKILL)
    reply = client.reply(held.id)
    assert "error" in reply or reply["result"]["isError"]
    wait_for(lambda: not alive(held.child), "the sandbox to end")

    after = client.run("print('again')")
    assert after.stdout == ["again"]
    assert home.row(after.run)["enforcement"] == "cgroup-v2"
    assert home.row(before + 1)["status"] == "interrupted"
    assert me.ctl_json("status")["pid"] == units.pid


def test_the_watchdog_is_fed_and_replaces_a_hung_daemon(units, me):
    def last_fed():
        return int(units.show("WatchdogTimestampMonotonic"))

    units.systemctl("start", SERVICE)
    pid, started = units.pid, last_fed()
    wait_for(lambda: last_fed() > started, "the daemon to feed the watchdog")
    assert units.pid == pid

    os.kill(pid, signal.SIGSTOP)
    wait_for(lambda: units.pid not in (0, pid), "systemd to replace the daemon")
    assert journal(f"USER_UNIT={SERVICE}", "UNIT_RESULT=watchdog")
    assert me.ctl("run", "-c", "print('again')").stdout == "again\n"


def test_rootless_podman_works_under_the_units_restrictions():
    text = output("systemctl", "--user", "cat", SERVICE)
    settings = text.partition("[Service]")[2].partition("[Install]")[0].splitlines()
    lifecycle = ("#", "Type=", "Exec", "Restart=", "WatchdogSec=")
    properties = [f"--property={s}" for s in settings if s and not s.startswith(lifecycle)]
    assert "--property=Delegate=yes" in properties

    # Without its pause process, Podman has to run the setuid newuidmap.
    output("podman", "system", "migrate")
    container = ["--rm", "--network=none", "localhost/sandboxd-test", "cat", "/proc/self/uid_map"]
    service = ["systemd-run", "--user", "--quiet", "--pipe", "--wait", *properties]
    uid_map = output(*service, "podman", "run", *container, stdin=subprocess.DEVNULL)
    assert len(uid_map.splitlines()) == 2


# Without the units


def test_a_daemon_started_by_a_shim_gets_a_delegated_scope(home, me):
    home.configure(SMALL)
    client = me.client()
    pid = me.ctl_json("status")["pid"]
    scope = f"sandboxd-{pid}.scope"
    manager = Units("systemctl", "--user")
    try:
        assert manager.show("Delegate", scope) == "yes"
        assert cgroup_of(pid).is_relative_to(manager.show("ControlGroup", scope))

        result = client.run(ALLOCATE)
        assert result.breaches == ["memory"]
        assert home.row(result.run)["enforcement"] == "cgroup-v2"
        assert client.output("print('alive')") == "alive"
        assert manager.show("ActiveState", scope) == "active" and alive(pid)
    finally:
        me.close()
        os.kill(pid, signal.SIGTERM)
        wait_for(lambda: not alive(pid), "the daemon to exit")
    wait_for(lambda: manager.show("ActiveState", scope) == "inactive", "the scope to go")


# AppArmor


def test_all_that_runs_in_a_sandbox_is_confined(daemon, client):
    labels = client.output("""
        import shutil, subprocess
        print(open("/proc/self/attr/current").read(), end="")
        program = shutil.copy("/usr/bin/cat", "/workspace")
        print(subprocess.check_output([program, "/proc/self/attr/current"], text=True))
    """)
    assert labels.splitlines() == [GUEST_LABEL] * 2
    daemon.wait_warm()
    assert {proc_read(pid, "attr/current").strip() for pid in daemon.inits()} == {GUEST_LABEL}
    assert proc_read(daemon.pid, "attr/current").strip() == "unconfined"


def test_the_profile_holds_where_the_sandbox_itself_would_not(tmp_path):
    def allowed(*command):
        careless = ["bwrap", "--unshare-user", "--uid", "0", "--cap-add", "ALL", "--bind", "/", "/"]
        confined = execute("aa-exec", "--profile=sandboxd-bwrap", "--", *careless, *command)
        assert execute(*careless, *command).returncode == 0
        return confined.returncode == 0

    outside = Path.home() / tmp_path.name
    assert allowed("touch", tmp_path / "file")
    assert not allowed("touch", outside)
    assert not allowed("mount", "-t", "tmpfs", "none", tmp_path)
    assert not allowed("/usr/sbin/chroot", "/", "true")
    assert not allowed("kill", "-CONT", os.getpid())
    outside.unlink()


def test_sandboxes_start_without_the_profile(unstarted):
    parser = ["sudo", "apparmor_parser", "--skip-cache"]
    output(*parser, "--remove", "/etc/apparmor.d/sandboxd")
    try:
        client = unstarted.start().client()
        assert (
            client.output("print(open('/proc/self/attr/current').read(), end='')") == "unconfined"
        )
    finally:
        output(*parser, "--replace", "/etc/apparmor.d/sandboxd")


# The system service

SYSTEM_CONFIG = {
    "profiles": {
        "default": {"users": ["@sandboxd"], "limits": {"memory": "128m"}},
        "reserved": {"users": ["alice"], "warm": 0},
        "unlisted": {"warm": 0},
    }
}


@pytest.fixture(scope="class")
def system():
    for name in "alice", "bob":
        output("sudo", "useradd", "--create-home", "--groups", "sandboxd", name)
    config = json.dumps(merged(BASE, SYSTEM_CONFIG))
    output("sudo", "install", "-D", "/dev/stdin", "/etc/sandboxd/config.json", input=config)
    try:
        with Units("sudo", "systemctl").listening() as units:
            yield units
    finally:
        output("sudo", "rm", "-r", "/etc/sandboxd", "/run/sandboxd")
        for name in "alice", "bob":
            output("sudo", "userdel", "--remove", name)


@pytest.fixture
def alice(system):
    with contextlib.closing(Account("alice")) as account:
        yield account


@pytest.fixture
def bob(system):
    with contextlib.closing(Account("bob")) as account:
        yield account


class TestSystemService:
    def test_a_member_is_served_with_limits_and_confinement(self, system, alice):
        client = alice.client()
        assert client.output("print(open('/proc/self/attr/current').read(), end='')") == GUEST_LABEL
        assert client.run(ALLOCATE).breaches == ["memory"]
        assert alice.ctl_json("status")["enforcement"] == "cgroup-v2"

        inits = set(filter(is_init, descendants(system.pid)))
        owners = {int(uid) for pid in {system.pid, *inits} for uid in proc_status(pid)["Uid"]}
        assert inits and owners == {pwd.getpwnam("sandboxd").pw_uid}

    def test_a_pool_that_is_behind_forks_sandboxes_under_the_hardening(self, alice):
        def forked():
            alice.close()
            return [client for client, is_forked in burst(alice).items() if is_forked]

        client, *_ = wait_for(forked, "a forked sandbox")
        assert "sandboxd-guest" in client.output("print(open('/proc/self/attr/current').read())")
        assert client.run(ALLOCATE).breaches == ["memory"]

    def test_ordinary_work_runs_under_the_hardening(self, alice):
        assert alice.client().output("""
            import multiprocessing, os, sqlite3, subprocess, numpy
            with multiprocessing.Pool(2) as pool:
                print(sum(pool.map(abs, [-1, -2])), numpy.arange(4).sum())
            sqlite3.connect("db").execute("CREATE TABLE t (x)")
            os.openpty()
            open("main.c", "w").write("int main(void) { return 7; }")
            subprocess.run("git init -q 2>/dev/null && cc main.c", shell=True, check=True)
            print(subprocess.run("./a.out").returncode)
        """).splitlines() == ["3 6", "7"]

    def test_each_user_sees_only_their_own(self, alice, bob):
        runs = {user: user.client().run(f"'written by {user.uid}'").run for user in (alice, bob)}
        for user, other in (alice, bob), (bob, alice):
            assert {session["uid"] for session in user.ctl_json("sessions")} == {user.uid}
            listed = {run["id"] for run in user.ctl_json("audit")}
            assert runs[user] in listed and runs[other] not in listed
            assert "Permission denied" in user.execute("ls", "/var/lib/sandboxd").stderr

    def test_each_user_controls_only_their_own(self, system, alice, bob):
        held = alice.client().hold()
        [run] = [run for run in alice.ctl_json("audit") if run["status"] == "running"]
        kills = ["kill", run["id"]], ["kill", "--session", run["session_id"]]
        pid = system.pid

        for command in *kills, ["reload"], ["stop"]:
            assert bob.ctl(*command).returncode != 0, command
        assert alive(held.child) and system.pid == pid

        assert alice.ctl("kill", run["id"]).returncode == 0
        wait_for(lambda: not alive(held.child), "the call to be killed")

    def test_a_profile_serves_only_the_users_it_names(self, alice, bob):
        def served(user, profile):
            return user.ctl("run", "--profile", profile, "-c", "print(1)").stdout == "1\n"

        assert served(alice, "reserved") and served(bob, "default")
        assert not served(bob, "reserved")
        assert not served(alice, "unlisted")

    def test_the_socket_is_closed_outside_the_group(self, system, me):
        command = ["SANDBOXD_SOCKET=/run/sandboxd/sandboxd.sock", BUILD / "sandboxctl", "status"]
        done = me.execute(*command)
        assert done.returncode != 0 and "permission denied" in done.stderr

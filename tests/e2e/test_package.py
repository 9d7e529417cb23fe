"""The life of the Debian package, from installing it to purging it.

These tests run only in the throwaway machine of `./bootstrap test --package`. Each takes the
machine as the one before left it.
"""

import contextlib
import json
import os
import pwd
import re
import runpy
import tempfile
from pathlib import Path
from types import SimpleNamespace

import pytest
import sites
from harness import ROOT, alive, default_profile, merged, scaled, wait_for
from test_released_data import within
from test_systemd import BASE, GUEST_LABEL, SERVICE, SOCKET, Account, Home, Units, execute, output

pytestmark = [
    pytest.mark.skipif(
        os.environ.get("SANDBOXD_RIG") != "package", reason="rig: needs ./bootstrap test --package"
    ),
    pytest.mark.warm_pool,
]

PACKAGE, RELEASED = Path("/job/sandboxd.deb"), Path("/job/released.deb")
PROGRAMS = "sandboxd", "sandbox-mcp", "sandbox-shell", "sandboxctl"
PROFILE, ATTACHED = Path("/etc/apparmor.d/sandboxd"), Path("/usr/libexec/sandboxd/bwrap")
CONFIG, STATE = Path("/etc/sandboxd/config.json"), Path("/var/lib/sandboxd")
LABEL = "print(open('/proc/self/attr/current').read().strip())"
USER, SYSTEM = Units("systemctl", "--user"), Units("sudo", "systemctl")


def apt(*args):
    """Returns all that it printed."""
    done = execute("sudo", "apt-get", "--yes", "--option=Dpkg::Use-Pty=0", *args)
    print(done.stdout, done.stderr)
    assert done.returncode == 0
    return done.stdout + done.stderr


def pack(tree):
    package = tree.with_suffix(".deb")
    output("dpkg-deb", "--root-owner-group", "-Znone", "--build", tree, package)
    return package


class Unserved(Account):
    """An account with a socket that no service has, so that its clients start a daemon."""

    config = Path("/home/bob/.config/sandboxd/config.json")
    state = Path("/home/bob/.local/state/sandboxd")

    def __init__(self):
        output("sudo", "useradd", "--create-home", "bob")
        super().__init__("bob")
        self._prefix.append("SANDBOXD_SOCKET=/home/bob/sandboxd.sock")
        output(*self._prefix, "mkdir", "-p", self.config.parent)
        self.configure(BASE)

    def configure(self, config):
        output(*self._prefix, "tee", self.config, input=json.dumps(config))


class Service:
    """A daemon under systemd, an account that it serves, and the runs that it must remember."""

    def __init__(self, units, name, owner):
        self.units = units
        self.account = Account(name)
        self._owner = owner
        self._runs = set()

    def run_main_job(self, client=None):
        client = client or self.account.client()
        result = client.run(f"print(6 * 7); {LABEL}")
        assert result.stdout[:2] == ["42", GUEST_LABEL], result
        assert result.run not in self._runs
        self._runs.add(result.run)

        audit = self.account.ctl_json("audit", "--limit", "1000")
        assert self._runs <= {run["id"] for run in audit if run["status"] == "success"}
        status = self.account.ctl_json("status")
        assert (status["pid"], status["enforcement"]) == (self.units.pid, "cgroup-v2")
        assert self.units.show("User") == self._owner
        return client


@pytest.fixture(scope="module")
def user():
    service = Service(USER, pwd.getpwuid(os.getuid()).pw_name, owner="")
    with contextlib.closing(service.account):
        yield service


@pytest.fixture(scope="module")
def system():
    output("sudo", "useradd", "--create-home", "alice")
    service = Service(SYSTEM, "alice", owner="sandboxd")
    with contextlib.closing(service.account):
        yield service


def test_installing_brings_everything_and_starts_nothing():
    assert "sandboxd: " not in apt("install", PACKAGE)
    assert {
        *(f"/usr/bin/{name}" for name in PROGRAMS),
        "/usr/share/bash-completion/completions/sandboxctl",
        "/usr/share/zsh/vendor-completions/_sandboxctl",
        "/usr/share/fish/vendor_completions.d/sandboxctl.fish",
    } <= set(files := output("dpkg", "--listfiles", "sandboxd").splitlines())
    assert set(PROGRAMS) <= {Path(f).name.split(".")[0] for f in files if "/man/man" in f}

    version = output("dpkg-deb", "--field", PACKAGE, "Version").partition("+")[0]
    assert version in output("sandboxctl", "--version").split()
    assert output("id", "--group", "--name", "sandboxd") == "sandboxd"
    for units in USER, SYSTEM:
        for unit in SOCKET, SERVICE:
            assert units.show("UnitFileState", unit) == "disabled"
            assert units.show("ActiveState", unit) == "inactive"


def test_with_no_service_a_client_starts_a_confined_daemon(user):
    Home().configure({})
    assert user.account.client().output(LABEL) == GUEST_LABEL
    pid = user.account.ctl_json("status")["pid"]
    user.account.close()
    assert user.account.ctl("stop").returncode == 0
    wait_for(lambda: not alive(pid), "the daemon to exit")


def test_apparmor_loads_the_profile_as_it_does_at_boot():
    output("sudo", "apparmor_parser", "--remove", PROFILE)
    SYSTEM.systemctl("restart", "apparmor.service")
    loaded = output("sudo", "cat", "/sys/kernel/security/apparmor/profiles").splitlines()
    assert {f"sandboxd-{name} (enforce)" for name in ("bwrap", "zygote", "guest")} <= set(loaded)


def test_the_user_service_runs_the_main_job(user):
    USER.systemctl("enable", "--now", SOCKET)
    user.run_main_job()


def test_the_proxy_works_under_the_profile(user):
    def serve(request):
        request.answer(b"hello")

    with sites.serving(serve) as allowed, sites.serving(serve) as other:
        Home().configure(default_profile(network={"allow": [allowed.place]}))
        assert user.account.ctl("reload").returncode == 0
        printed = user.account.client().output(f"""
            import urllib.error, urllib.request
            {LABEL}
            print(urllib.request.urlopen("{allowed.url}/page").read().decode())
            try:
                urllib.request.urlopen("{other.url}")
            except urllib.error.URLError:
                print("unreachable")
        """)
    assert printed.splitlines() == [GUEST_LABEL, "hello", "unreachable"]
    assert ([request.path for request in allowed.seen], other.seen) == (["/page"], [])
    events = output("sqlite3", Home().database, "SELECT detail FROM events WHERE kind = 'network'")
    assert f"{allowed.place} at 127.0.0.1: sent" in events


def test_the_system_service_runs_the_main_job(system):
    config = json.dumps(merged(BASE, default_profile(users=["@sandboxd"], keep=True)))
    output("sudo", "usermod", "-aG", "sandboxd", "alice")
    output("sudo", "install", "-D", "/dev/stdin", CONFIG, input=config)
    SYSTEM.systemctl("enable", "--now", SOCKET)
    system.run_main_job()


# Ubuntu's restrictions, as far as Debian's kernels have them

STACKING = "kernel.apparmor_restrict_unprivileged_unconfined"
UBUNTUS_BWRAP = Path("/usr/share/apparmor/extra-profiles/bwrap-userns-restrict")
ORDINARY = "/{,**} rwlkm, network, unix, signal, ptrace,"
PRIVILEGED = "capability, mount, umount, pivot_root,"
FLAGS = "flags=(attach_disconnected, mediate_deleted)"
# For an AppArmor that is too old to have that profile.
LIKE_UBUNTUS_BWRAP = f"""
profile bwrap /usr/bin/bwrap {FLAGS} {{ {ORDINARY} {PRIVILEGED} /** px -> bwrap//&unpriv_bwrap, }}
profile unpriv_bwrap {FLAGS} {{ {ORDINARY} /** ix, }}
"""
# Ubuntu's kernel lets a program that has no profile make namespaces, and do nothing in them.
WITHOUT_CAPABILITIES = f"""
profile restricted /usr/bin/bwrap {FLAGS} {{ {ORDINARY} capability sys_admin sys_ptrace, /** ix, }}
"""


@contextlib.contextmanager
def policy(text, first="--replace", last="--remove"):
    output("sudo", "apparmor_parser", "--skip-cache", first, input=text)
    try:
        yield
    finally:
        output("sudo", "apparmor_parser", "--skip-cache", last, input=text)


def without_our_profile():
    return policy(PROFILE.read_text(), first="--remove", last="--replace")


@contextlib.contextmanager
def without_the_attached_path():
    output("sudo", "mv", ATTACHED, ATTACHED.with_suffix(".away"))
    try:
        yield
    finally:
        output("sudo", "mv", ATTACHED.with_suffix(".away"), ATTACHED)


@pytest.fixture
def stacking():
    if not Path("/proc/sys", STACKING.replace(".", "/")).exists():
        pytest.skip("rig: needs Linux 6.7 or newer, as with SANDBOXD_VM_KERNEL=uml")
    output("sudo", "sysctl", f"{STACKING}=1")
    yield
    output("sudo", "sysctl", f"{STACKING}=0")


@pytest.fixture
def ubuntu_26_04(stacking):
    with policy(UBUNTUS_BWRAP.read_text() if UBUNTUS_BWRAP.exists() else LIKE_UBUNTUS_BWRAP):
        yield


@pytest.fixture(scope="module")
def unserved():
    with contextlib.closing(Unserved()) as account:
        yield account


@pytest.fixture
def restarted(user, system, unserved):
    """Gives an account of each kind, with a daemon that starts at its next request."""

    def stop():
        for account in user.account, system.account, unserved:
            account.close()
        for service in user, system:
            service.units.systemctl("stop", SERVICE)
        unserved.ctl("stop")

    stop()
    yield user.account, system.account, unserved
    stop()


def check_works_as(label, accounts):
    """A run that is stopped needs signals, and a protected folder the daemon's own mounts."""
    for account in accounts:
        client = account.client()
        assert client.output(LABEL) == label
        stopped = client.run(
            "import time; print(1, flush=True); time.sleep(600)", timeout=scaled(1)
        )
        assert (stopped.stdout, stopped.breaches) == (["1"], ["wall_time"])
        assert client.output("print('after')") == "after"
    with tempfile.TemporaryDirectory() as folder:
        output("git", "init", "--quiet", folder)
        code = "open('made', 'w'); open('.git/config', 'a')"
        done = accounts[0].ctl("run", "--workspace", folder, "-c", code)
        assert "Read-only file system" in done.stderr and Path(folder, "made").exists(), done


def doctors_verdict(account):
    checks = json.loads(account.ctl("doctor", "--json").stdout)
    return {check["check"]: check for check in checks}


def test_ubuntu_24_04_with_the_package(restarted):
    with policy(WITHOUT_CAPABILITIES):
        check_works_as(GUEST_LABEL, restarted)


def test_ubuntu_24_04_without_the_profile_names_the_fix(restarted):
    with policy(WITHOUT_CAPABILITIES), without_our_profile():
        for account in restarted:
            detail = doctors_verdict(account)["sandbox"]["detail"]
            assert "AppArmor withholds user namespaces" in detail and "Debian package" in detail


def test_ubuntu_26_04_with_the_package(ubuntu_26_04, restarted):
    check_works_as(GUEST_LABEL, restarted)
    assert doctors_verdict(restarted[0])["apparmor"]["status"] == "ok"


@pytest.mark.parametrize("lack", [without_our_profile, without_the_attached_path])
def test_ubuntu_26_04_from_source_has_the_systems_profile(ubuntu_26_04, restarted, lack):
    with lack():
        check_works_as("bwrap//&unpriv_bwrap (enforce)", restarted)
        verdict = doctors_verdict(restarted[0])
    assert (verdict["isolation"]["status"], verdict["apparmor"]["status"]) == ("ok", "warning")


# Upgrading and removing


def test_upgrading_restarts_the_services_and_keeps_their_data(user, system, tmp_path):
    tree = tmp_path / "newer"
    output("dpkg-deb", "--raw-extract", PACKAGE, tree)
    output("sed", "-i", "/^Version:/s/$/+1/", tree / "DEBIAN/control")
    before = [(each, each.run_main_job(), each.units.pid) for each in (user, system)]

    apt("install", pack(tree))
    assert output("dpkg-query", "--show", "sandboxd").endswith("+1")
    for service, client, pid in before:
        wait_for(lambda s=service, old=pid: s.units.pid not in (0, old), "the restart")
        assert service.units.show("UnitFileState", SOCKET) == "enabled"
        service.run_main_job(client)


def test_removing_stops_the_services_and_keeps_their_data(user, system):
    keep = "exec", "--keep", "notes", "--"
    for service in user, system:
        assert service.account.ctl(*keep, "sh", "-c", "echo kept >file").returncode == 0
    pids = [user.units.pid, system.units.pid]
    user.account.close()
    system.account.close()

    apt("remove", "sandboxd")
    wait_for(lambda: not any(map(alive, pids)), "the daemons to exit")
    assert not Path("/usr/bin/sandboxd").exists() and not PROFILE.is_symlink()
    assert {units.show("ActiveState", SOCKET) for units in (USER, SYSTEM)} == {"inactive"}

    apt("install", PACKAGE)
    for service in user, system:
        service.units.systemctl("daemon-reload")
        service.units.systemctl("enable", "--now", SOCKET)
        service.run_main_job()
        assert service.account.ctl(*keep, "cat", "file").stdout == "kept\n"


def test_the_profile_follows_the_version_of_apparmor(tmp_path):
    """A stand-in package brings the one file by which AppArmor 4 is known."""
    abi = "etc/apparmor.d/abi/4.0"
    if Path("/", abi).exists():
        assert "<abi/4.0>" in PROFILE.read_text()
        return
    assert "<abi/3.0>" in PROFILE.read_text()
    tree = tmp_path / "abi"
    control = "Package: abi\nVersion: 4\nArchitecture: all\nMaintainer: tests\nDescription: abi\n"
    for name, text in (abi, ""), ("DEBIAN/control", control):
        (tree / name).parent.mkdir(parents=True)
        (tree / name).write_text(text)

    output("sudo", "dpkg", "--install", pack(tree))
    assert "<abi/4.0>" in PROFILE.read_text() and "\n  userns,\n" in PROFILE.read_text()
    output("sudo", "dpkg", "--purge", "abi")
    assert "<abi/3.0>" in PROFILE.read_text()


def test_purging_deletes_only_the_system_services_data(user, system):
    user.account.close()
    system.account.close()
    apt("purge", "sandboxd")
    assert not CONFIG.parent.exists() and not STATE.exists() and not PROFILE.is_symlink()
    assert output("find", "/etc/systemd", "-name", "sandboxd*") == ""
    assert Home().config.exists() and Home().database.exists()
    assert (
        output("find", Home().database.parent, "-name", "file", "-exec", "cat", "{}", "+") == "kept"
    )
    assert pwd.getpwnam("sandboxd")


def test_an_administrators_own_profile_is_left_alone():
    output("sudo", "tee", PROFILE, input="# mine\n")
    assert "keeping your own" in apt("install", PACKAGE)
    apt("purge", "sandboxd")
    assert PROFILE.read_text() == "# mine\n"
    output("sudo", "rm", PROFILE)


# From the previous release

MAKE = SimpleNamespace(**runpy.run_path(str(ROOT / "tests/released/make.py")))


class Site:
    """A daemon of the previous release in use, and what it answered about its data."""

    def __init__(self, account, owner, config, state):
        self.account = account
        self._owner = "sudo", "--user", owner
        self._config = config
        self._database = state / "audit.db"
        self.root = Path(tempfile.mkdtemp())
        self.root.chmod(0o755)

    def ctl_json(self, *args):
        return self.account.ctl_json(*args)

    def sql(self, query):
        text = output(
            *self._owner,
            "sqlite3",
            "-json",
            "-cmd",
            ".timeout 60000",
            self._database,
            query,
            cwd="/",
        )
        return json.loads(text or "[]")

    def config_text(self):
        return output("sudo", "cat", self._config)

    def printed(self, client):
        codes = MAKE.LIST_FILES, MAKE.SEARCH_TOOLS, MAKE.USE_SAVED_TOOLS
        return [json.loads(client.output(code, servers=["weather"])) for code in codes]

    def use(self):
        """Leaves one session parked, and one in the middle of a call."""
        self.parked = self.account.client()
        commands = [*MAKE.fill_knowledge_base(self, self.parked), ["servers", "saved"]]
        assert self.parked.run("while True: pass", timeout=1).breaches
        self.parked.output(MAKE.SAVE_TOOLS)
        self.parked.output(MAKE.FILL)
        self.outputs = self.printed(self.parked)
        self.live = self.account.client()
        self.live.output("open('live', 'w').write('written before')")
        self.held = self.live.hold(timeout=scaled(120))
        self.answers = [(words, self.ctl_json(*words)) for words in commands]
        wait_for(lambda: self.sql("SELECT 1 FROM events WHERE detail LIKE '%parked%'"), "parking")
        self.pid = self.ctl_json("status")["pid"]
        self.config = self.config_text()
        self.runs = self.sql("SELECT * FROM runs WHERE status != 'running' ORDER BY id")
        self.rows = {name: self.sql(f"SELECT * FROM {name}") for name in ("breaches", "events")}


@pytest.fixture(scope="module")
def upgraded(user, system, unserved):
    """The three ways to run, after an upgrade from the previous release under their clients."""
    home = Home()
    states = home.database.parent, unserved.state
    output("sudo", "rm", "-rf", *states)
    apt("install", RELEASED)
    config = merged(merged(BASE, MAKE.CONFIG), {"idle_timeout": scaled(1)})
    home.configure(config)
    unserved.configure(config)
    shared = json.dumps(merged(config, default_profile(users=["@sandboxd"])))
    output("sudo", "install", "-D", "/dev/stdin", CONFIG, input=shared)
    output("sudo", "usermod", "-aG", "sandboxd", "alice")
    for units in USER, SYSTEM:
        units.systemctl("daemon-reload")
        units.systemctl("enable", "--now", SOCKET)

    in_use = {
        "user": Site(user.account, pwd.getpwuid(os.getuid()).pw_name, home.config, states[0]),
        "system": Site(system.account, "sandboxd", CONFIG, STATE),
        "shim": Site(unserved, "bob", unserved.config, states[1]),
    }
    for site in in_use.values():
        site.use()
    assert "sandboxd: " not in apt("install", PACKAGE)
    yield in_use
    unserved.close()
    unserved.ctl("stop")


each_site = pytest.mark.parametrize("kind", ["user", "system", "shim"])


def test_from_the_release_a_shims_daemon_goes_on_until_it_is_stopped(upgraded):
    site = upgraded["shim"]
    assert site.ctl_json("status")["pid"] == site.pid and alive(site.held.child)
    assert site.account.client().output("print(6 * 7)") == "42"
    assert "restart it with `sandboxctl stop`" in site.account.ctl("workspace", "list").stderr
    assert site.account.ctl("stop").returncode == 0


@each_site
def test_from_the_release_the_old_shim_is_told_and_goes_on(upgraded, kind):
    site = upgraded[kind]
    wait_for(lambda: not alive(site.pid), "the old daemon to exit")
    reply = site.live.reply(site.held.id)
    assert re.search("was stopped during this call|connection to sandboxd was lost", str(reply))
    assert site.live.output("print(open('live').read())") == "written before"
    assert site.live.output(LABEL) == GUEST_LABEL
    pid = site.ctl_json("status")["pid"]
    assert output("sudo", "readlink", f"/proc/{pid}/exe") == "/usr/bin/sandboxd"
    assert kind == "shim" or pid == {"user": USER, "system": SYSTEM}[kind].pid


@each_site
def test_from_the_release_all_data_opens_whole(upgraded, kind):
    site = upgraded[kind]
    assert site.config_text() == site.config
    runs = {run["id"]: run for run in site.sql("SELECT * FROM runs")}
    assert within([runs[run["id"]] for run in site.runs], site.runs) == site.runs
    for name, rows in site.rows.items():
        assert rows and within(site.sql(f"SELECT * FROM {name}")[: len(rows)], rows) == rows
    for words, answer in site.answers:
        assert within(site.ctl_json(*words), answer) == answer
    assert site.printed(site.parked) == site.outputs


@each_site
def test_from_the_release_doctor_finds_nothing_failed(upgraded, kind):
    verdict = doctors_verdict(upgraded[kind].account)
    assert [check for check in verdict.values() if check["status"] == "failed"] == []
    assert verdict["apparmor"]["status"] == "ok"

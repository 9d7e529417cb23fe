"""The life of the Debian package, from installing it to purging it.

These tests run only in the throwaway machine of `./bootstrap test --package`. Each takes the
machine as the one before left it.
"""

import contextlib
import json
import os
import pwd
from pathlib import Path

import pytest
import sites
from harness import alive, default_profile, merged, wait_for
from test_systemd import BASE, GUEST_LABEL, SERVICE, SOCKET, Account, Home, Units, execute, output

pytestmark = [
    pytest.mark.skipif(
        os.environ.get("SANDBOXD_RIG") != "package", reason="rig: needs ./bootstrap test --package"
    ),
    pytest.mark.warm_pool,
]

PACKAGE = Path("/job/sandboxd.deb")
PROGRAMS = "sandboxd", "sandbox-mcp", "sandbox-shell", "sandboxctl"
PROFILE = Path("/etc/apparmor.d/sandboxd")
CONFIG, STATE = Path("/etc/sandboxd/config.json"), Path("/var/lib/sandboxd")
LABEL = "print(open('/proc/self/attr/current').read())"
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

        audit = self.account.ctl_json("audit")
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
    assert {"sandboxd-bwrap (enforce)", "sandboxd-guest (enforce)"} <= set(loaded)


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
    assert [line for line in printed.splitlines() if line] == [GUEST_LABEL, "hello", "unreachable"]
    assert ([request.path for request in allowed.seen], other.seen) == (["/page"], [])
    events = output("sqlite3", Home().database, "SELECT detail FROM events WHERE kind = 'network'")
    assert f"{allowed.place} at 127.0.0.1: sent" in events


def test_the_system_service_runs_the_main_job(system):
    config = json.dumps(merged(BASE, default_profile(users=["@sandboxd"])))
    output("sudo", "usermod", "-aG", "sandboxd", "alice")
    output("sudo", "install", "-D", "/dev/stdin", CONFIG, input=config)
    SYSTEM.systemctl("enable", "--now", SOCKET)
    system.run_main_job()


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
    assert pwd.getpwnam("sandboxd")


def test_an_administrators_own_profile_is_left_alone():
    output("sudo", "tee", PROFILE, input="# mine\n")
    assert "keeping your own" in apt("install", PACKAGE)
    apt("purge", "sandboxd")
    assert PROFILE.read_text() == "# mine\n"

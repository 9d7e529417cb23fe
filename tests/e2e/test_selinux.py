"""SELinux, enforcing Debian's default policy, which knows nothing of sandboxd."""

import os
import tempfile
from pathlib import Path

import pytest
import test_systemd
from engines import IN_VM
from harness import proc_read
from test_systemd import ALLOCATE, SMALL

ENFORCE = Path("/sys/fs/selinux/enforce")

pytestmark = pytest.mark.skipif(
    not (IN_VM and ENFORCE.exists()), reason="rig: SANDBOXD_VM_WITH=selinux ./bootstrap test --vm"
)

home, me, units = test_systemd.home, test_systemd.me, test_systemd.units
system, alice = test_systemd.system, test_systemd.alice


def domain(pid):
    return proc_read(pid, "attr/current").split(":")[2]


def label(path):
    return os.getxattr(path, "security.selinux")


@pytest.fixture(autouse=True)
def enforcing():
    assert ENFORCE.read_text() == "1"
    assert domain("self") == "unconfined_t"  # as after a login


@pytest.fixture
def project():
    with tempfile.TemporaryDirectory(dir=Path.home()) as folder:
        fact = Path(folder, "fact")
        fact.write_text("42")
        assert b":user_home_t:" in label(fact)
        yield fact.parent


def test_a_call_runs_in_the_users_domain(daemon, cgroups, client):
    held = client.hold()
    assert domain(held.child) == "unconfined_t"
    assert client.release(held).stdout == ["released"]


def test_doctor_is_content(daemon):
    done = daemon.ctl("doctor")
    assert done.returncode == 0, done


def test_a_mounted_folder_is_changed_and_undone_with_its_labels(daemon, project):
    before = label(project / "fact")
    client = daemon.client("--workspace", project)
    client.output("import os; open('new', 'w').write(open('fact').read()); os.remove('fact')")
    assert (project / "new").read_text() == "42" and label(project / "new") == before

    done = daemon.ctl("undo", "--since=1h")
    assert done.returncode == 0, done
    assert os.listdir(project) == ["fact"] and label(project / "fact") == before


def test_the_user_service_holds_its_limits(units, home, me):
    home.configure(SMALL)
    result = me.client().run(ALLOCATE)
    assert result.breaches == ["memory"]
    assert home.row(result.run)["enforcement"] == "cgroup-v2"


def test_the_system_service_holds_its_limits(system, alice):
    client = alice.client()
    assert client.output("print(6 * 7)") == "42"
    assert domain(system.pid) == "initrc_t"  # that of any service without a policy of its own
    assert client.run(ALLOCATE).breaches == ["memory"]
    assert alice.ctl_json("status")["enforcement"] == "cgroup-v2"

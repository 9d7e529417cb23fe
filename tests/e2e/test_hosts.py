"""Hosts that stand in the way: a container around the daemon, and Docker from a snap."""

import ctypes
import json
import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import engines
import pytest
from harness import BUILD, PATIENCE, ROOT, default_profile, thorough

OTHER_USER = 12345


def flags_in(message, engine):
    """The options that an error tells the user of this engine to give."""
    values = re.findall(r"--security-opt (\S+)", message)
    if engine == "podman":
        new, old = re.search(r"for Podman, (\S+) in place of ([\w=]+)", message).groups()
        values[values.index(old)] = new
    return [f"--security-opt={value}" for value in values]


def mask_proc():
    """For preexec_fn: what an engine does to a container's /proc, and its mark in /run."""
    libc, new_user_and_mounts, bind, set_dumpable = ctypes.CDLL(None), 0x10020000, 0x1000, 4
    maps = {"uid_map": os.geteuid(), "gid_map": os.getegid()}
    assert libc.prctl(set_dumpable, 1, 0, 0, 0) == libc.unshare(new_user_and_mounts) == 0
    Path("/proc/self/setgroups").write_text("deny")
    for name, number in maps.items():
        Path("/proc/self", name).write_text(f"{number} {number} 1")
    assert libc.mount(b"/dev/null", b"/proc/cmdline", None, bind, None) == 0
    assert libc.mount(b"tmpfs", b"/run", b"tmpfs", 0, None) == 0
    Path("/run/.containerenv").touch()


def test_masked_proc_is_refused_with_the_flags_that_the_manual_gives(make_daemon):
    daemon = make_daemon(user=OTHER_USER if os.geteuid() == 0 else None)
    error = daemon.start(preexec_fn=mask_proc).client().run("1").error
    assert "parts of the container's /proc are masked" in error and '"runArgs"' in error

    manual = (ROOT / "docs/troubleshooting.md").read_text()
    for engine in "docker", "podman":
        assert f"{engine} run {' '.join(flags_in(error, engine))} " in manual
    assert all(f'"{flag}"' in manual for flag in flags_in(error, "docker"))

    done = daemon.ctl("doctor")
    assert done.returncode == 1 and "systempaths=unconfined" in done.stdout


@thorough
@pytest.mark.parametrize("name", ["docker", "podman"])
def test_the_flags_that_are_named_make_sandboxes_start_in_a_real_container(request, name):
    engine = engines.shared(request, name)

    def run_inside(*flags):
        """The image is given this host's /usr, for bubblewrap and the libraries."""
        options = "--rm", "--network=none", "--user=1000:1000", "--env=HOME=/tmp"
        mounts = "--volume=/usr:/usr:ro", f"--volume={programs}:/opt:ro"
        job = "/opt/sandboxctl", "run", "-c", "import os; print(os.uname().nodename, 6 * 7)"
        argv = [name, "run", *options, *mounts, *flags, engines.IMAGE, *job]
        return subprocess.run(
            argv, env=engine.env, input="", capture_output=True, text=True, timeout=6 * PATIENCE
        )

    with engines.private_folder() as programs:
        programs.chmod(0o755)
        for program in "sandboxd", "sandboxctl":
            shutil.copy(BUILD / program, programs)
        refused = run_inside()
        assert refused.returncode != 0 and "the container's" in refused.stderr, refused
        flags = flags_in(refused.stderr, name)
        assert run_inside(*flags).stdout == "sandbox 42\n"
        assert "/proc are masked" in run_inside(*flags[:-1]).stderr
        assert "seccomp profile refuses" in run_inside(*flags[1:]).stderr


@pytest.mark.skipif(not engines.IN_VM, reason="rig: needs ./bootstrap test --vm")
@pytest.mark.parametrize(
    "name, profile", [("podman", "containers-default"), ("docker", "docker-default (enforce)")]
)
def test_doctor_names_a_containers_apparmor_profile(tmp_path, name, profile):
    """Only root's engines apply one. They have no image, so they get the machine's /usr."""
    root = tmp_path / "root"
    root.mkdir()
    for folder in "bin", "lib", "lib64":
        (root / folder).symlink_to(f"usr/{folder}")
    image = "--rootfs", root
    if name == "docker":
        engines.need_installed_docker()
        image = ("localhost/links",)
        archive = shutil.make_archive(root, "tar", root)
        subprocess.run(["sudo", "docker", "import", archive, *image], check=True)

    def inside(flags, *job):
        options = "--rm", "--network=none", "--user=1000", "--env=HOME=/tmp", "--tmpfs=/tmp"
        argv = ["sudo", name, "run", *options, *flags, "--volume=/usr:/usr:ro", *image, *job]
        return subprocess.run(argv, input="", capture_output=True, text=True, timeout=6 * PATIENCE)

    assert inside([], "cat", "/proc/self/attr/current").stdout.startswith(profile)
    doctor = BUILD / "sandboxctl", "doctor"
    by_apparmor = "the container's AppArmor profile refuses mounts"
    by_seccomp = "the container's seccomp profile refuses"
    refused = inside([], *doctor)
    assert refused.returncode == 1
    assert (by_seccomp if name == "docker" else by_apparmor) in refused.stdout

    flags = flags_in(refused.stdout, name)
    others = [flag for flag in flags if "apparmor" not in flag]
    assert by_apparmor in inside(others, *doctor).stdout
    assert inside(flags, *doctor).returncode == 0


class TestDockerFromASnap(engines.OnEngines):
    """The real Docker, behind a client that reports and refuses what the snap's does."""

    engines = ("docker",)

    @pytest.fixture
    def snap(self, unstarted, engine):
        """Installs the stand-in. `cases` are more branches for its `case $1 in`."""
        real = shutil.which("docker", path=engine.env["PATH"])
        client = unstarted.root / "snap/bin/docker"
        client.parent.mkdir(parents=True)
        unstarted.env["PATH"] = f"{client.parent}:{unstarted.env['PATH']}"
        report = json.loads(engine("info", "--format={{json .}}"))
        report["DockerRootDir"] = "/var/snap/docker/common/var-lib-docker"
        (client.parent / "info").write_text(json.dumps(report))

        def install(cases=""):
            info = f"info) exec cat {client.parent}/info;;"
            client.write_text(f'#!/bin/sh\ncase $1 in {cases} {info} esac\nexec {real} "$@"\n')
            client.chmod(0o755)
            return unstarted

        return install

    def test_a_folder_that_it_cannot_see_is_refused_and_one_that_it_sees_works(self, snap):
        daemon = snap().start()
        with tempfile.TemporaryDirectory(dir="/tmp") as unseen:
            error = daemon.client("--workspace", f"{unseen}:ro").run("1").error
            assert f"cannot mount {unseen}: this Docker is a snap" in error and "docker.io" in error
        with tempfile.TemporaryDirectory(dir="/var/tmp") as seen:
            Path(seen).chmod(0o755)
            Path(seen, "file").write_text("the host's")
            daemon.configure(default_profile(mounts=[f"{seen}:/data"]))
            assert daemon.ctl("reload").returncode == 0
            assert daemon.client().output("print(open('/data/file').read())") == "the host's"

    @pytest.mark.parametrize(
        "verb, words",
        [
            ("run", "exec /usr/bin/python3: operation not permitted"),
            ("info", "snap-confine has elevated permissions and is not confined"),
        ],
    )
    def test_its_refusals_are_explained(self, snap, verb, words):
        done = snap(f"{verb}) echo '{words}' >&2; exit 1;;").start().ctl("doctor")
        assert done.returncode == 1
        assert f"{words} (this Docker is a snap" in done.stdout and "docker.io" in done.stdout

    @thorough
    def test_doctor_warns_of_it_although_sandboxes_start(self, snap):
        checks = json.loads(snap().start().ctl("doctor", "--json").stdout)
        statuses = {check["check"]: check["status"] for check in checks}
        assert (statuses["sandbox"], statuses["docker"]) == ("ok", "warning")

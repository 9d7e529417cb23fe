"""Building and installing the last commit, as someone who has only its source would.

Each test compiles everything, so they run only with SANDBOXD_TEST_THOROUGH=1.
"""

import os
import shutil
import subprocess

import harness
import pytest

pytestmark = pytest.mark.skipif(
    not os.environ.get("SANDBOXD_TEST_THOROUGH"), reason="rig: needs SANDBOXD_TEST_THOROUGH=1"
)


def output(*argv):
    done = subprocess.run(argv, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture
def clone(tmp_path):
    output("git", "clone", "--depth=1", harness.ROOT.as_uri(), tmp_path / "clone")
    return tmp_path / "clone"


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Installs a source tree, deletes it, and turns the harness to the installed programs."""

    def install(source, *options):
        prefix, build = tmp_path / "prefix", source / "build"
        quick = "--buildtype=plain", "-Dtests=disabled"
        output("meson", "setup", build, source, f"--prefix={prefix}", *quick, *options)
        output("meson", "install", "-C", build)
        shutil.rmtree(source)
        monkeypatch.setattr(harness, "BUILD", prefix / "bin")
        return prefix

    return install


def run_main_job(daemon, prefix):
    result = daemon.client().run("print(6 * 7)")
    assert result.stdout == ["42"], result
    assert daemon.row(result.run)["status"] == "success"
    assert [run["id"] for run in daemon.ctl_json("audit")] == [result.run]
    assert os.readlink(f"/proc/{daemon.pid}/exe") == str(prefix / "bin/sandboxd")


def test_from_a_clone_of_a_url(clone, install, unstarted):
    prefix = install(clone)
    run_main_job(unstarted, prefix)
    unit = (prefix / "share/systemd/user/sandboxd.service").read_text()
    assert f'ExecStart="{prefix}/bin/sandboxd"' in unit


def test_from_a_dist_archive(clone, install, unstarted, tmp_path):
    output("meson", "setup", clone / "build", clone)
    output("meson", "dist", "-C", clone / "build", "--no-tests")
    [archive] = clone.glob("build/meson-dist/*.tar.xz")
    output("tar", "-xf", archive, "-C", tmp_path)
    shutil.rmtree(clone)
    [source] = tmp_path.glob("sandboxd-*")
    run_main_job(unstarted, install(source))


def test_without_libsystemd(clone, install, unstarted):
    prefix = install(clone, "-Dsystemd=disabled")
    needed = output("readelf", "--dynamic", *prefix.glob("bin/*"))
    assert "[libseccomp.so" in needed and "[libsystemd.so" not in needed
    assert not list(prefix.rglob("*.service"))
    run_main_job(unstarted, prefix)

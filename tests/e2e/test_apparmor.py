"""Which bwrap is run where sandboxd's AppArmor profile is loaded."""

import os
import subprocess
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(
    os.environ.get("SANDBOXD_RIG") != "vm", reason="rig: needs ./bootstrap test --vm"
)

STACKING = Path("/proc/sys/kernel/apparmor_restrict_unprivileged_unconfined")
LABEL = "print(open('/proc/self/attr/current').read().strip())"


def start_with_wrapper(daemon):
    wrapper = daemon.root / "bwrap"
    wrapper.write_text('#!/bin/sh\nexec /usr/bin/bwrap "$@"\n')
    wrapper.chmod(0o755)
    return daemon.start(env={"PATH": f"{daemon.root}:/usr/bin:/bin"})


@pytest.fixture
def stacking():
    def switch(value):
        subprocess.run(["sudo", "tee", STACKING], input=value, text=True, check=True)

    if not STACKING.exists():
        pytest.skip("rig: needs Linux 6.7 or newer, as with SANDBOXD_VM_KERNEL=uml")
    switch("1")
    yield
    switch("0")


def test_a_wrapper_is_named_as_the_cause(unstarted):
    result = start_with_wrapper(unstarted).client().run("1")
    assert "on the daemon's PATH is a script" in result.error and "sysctl" not in result.error


def test_a_bwrap_that_is_passed_over_is_named_once(stacking, unstarted):
    daemon = start_with_wrapper(unstarted)
    for _ in range(2):
        assert "sandboxd-guest" in daemon.client().output(LABEL)
    assert daemon.log().count(f"{daemon.root}/bwrap is first on PATH") == 1

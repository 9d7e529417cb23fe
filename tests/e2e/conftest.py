import contextlib
import os
import signal
from pathlib import Path

import pytest

pytest.register_assert_rewrite("harness")

import harness  # noqa: E402


def pytest_configure(config):
    config.addinivalue_line("markers", "config(**keys): top-level keys of the daemon's config")
    config.addinivalue_line("markers", "profile(**keys): keys of its default profile")
    config.addinivalue_line("markers", "limits(**keys): limits of its default profile")
    harness.adopt_orphans()
    os.umask(0o022)
    # A shell starts background jobs with it ignored, and our programs would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport():
    """In CI a skip is a failure, unless it is for a rig that CI does not have."""
    report = (yield).get_result()
    if report.skipped and os.environ.get("CI") == "true" and isinstance(report.longrepr, tuple):
        reason = report.longrepr[2].removeprefix("Skipped: ")
        if not reason.startswith("rig:"):
            report.outcome = "failed"
            report.longrepr = f"skipped in CI: {reason}"


@pytest.fixture
def runtime():
    """The profile keys that choose a runtime. Parametrise this to run a module on several."""
    return {}


@pytest.fixture
def make_daemon(runtime):
    """Makes daemons that are not started yet. Afterwards, nothing of theirs may be left."""
    base = harness.default_profile(**runtime) if runtime else {}
    if harness.SLOWDOWN != 1:
        limits = {"timeout": 30, "max_timeout": 120, "cpu_time": 120}
        limits = {name: harness.scaled(seconds) for name, seconds in limits.items()}
        base = harness.merged(base, harness.default_profile(limits=limits))

    with no_process_left(), contextlib.ExitStack() as stack:

        def make(config=None, **options):
            daemon = harness.Daemon(config, base=base, **options)
            stack.callback(daemon.close)
            return daemon

        yield make


@contextlib.contextmanager
def no_process_left():
    before = harness.descendants(os.getpid())

    def strays():
        return harness.descendants(os.getpid()) - before

    try:
        yield
        harness.wait_for(lambda: not strays(), "the test's processes to end")
    finally:
        for pid in strays():
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        with contextlib.suppress(ChildProcessError):
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass


@pytest.fixture
def unstarted(request, make_daemon):
    """A daemon's folders, with the config that the test's markers describe."""
    config = {}
    for marker in reversed(list(request.node.iter_markers())):
        if marker.name == "config":
            config = harness.merged(config, marker.kwargs)
        elif marker.name == "profile":
            config = harness.merged(config, harness.default_profile(**marker.kwargs))
        elif marker.name == "limits":
            config = harness.merged(config, harness.default_profile(limits=marker.kwargs))
    return make_daemon(config)


@pytest.fixture
def daemon(unstarted):
    return unstarted.start()


@pytest.fixture
def client(daemon):
    return daemon.client()


@pytest.fixture
def cgroups(daemon):
    """Skips for a user to whom nothing can delegate cgroups. Everyone else must get them."""
    enforcement = daemon.status()["enforcement"]
    unified = Path("/sys/fs/cgroup/cgroup.controllers").exists()
    managed = unified and Path(f"/run/user/{os.geteuid()}/systemd").exists()
    if enforcement.startswith("rlimits") and os.geteuid() != 0 and not managed:
        pytest.skip("rig: this user has no systemd manager to delegate cgroups")
    assert enforcement == ("cgroup-v2" if unified else "cgroup-v1")


@pytest.fixture
def report(capsys):
    """Prints figures, in a thorough run, whether or not the test passes."""

    def show(text):
        if harness.THOROUGH:
            with capsys.disabled():
                print(f"\n{text}", end=" ")

    return show

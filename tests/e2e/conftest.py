import contextlib
import os
import signal
import threading
from pathlib import Path

import pytest

pytest.register_assert_rewrite("harness")

import engines  # noqa: E402
import harness  # noqa: E402

# These spend their time in the guest, or in other projects' programs.
UNSANITIZED_MODULES = {
    "test_bursts",
    "test_clients",
    "test_docs",
    "test_files",
    "test_langchain",
    "test_listing",
    "test_python",
    "test_runtimes",
    "test_saved_files",
    "test_toolchains",
    "test_warm_imports",
    "test_web_fetch",
}
# These take paths through the daemon that no other module does.
SANITIZED_TESTS = {"test_images_come_back_as_images", "test_a_stopped_write_leaves_all_or_nothing"}
# These take longest. Started first, they do not leave one worker running alone at the end.
SLOW_MODULES = {"test_runtimes", "test_engines", "test_machine", "test_limits"}


def pytest_configure(config):
    config.addinivalue_line("markers", "config(**keys): top-level keys of the daemon's config")
    config.addinivalue_line("markers", "profile(**keys): keys of its default profile")
    config.addinivalue_line("markers", "limits(**keys): limits of its default profile")
    config.addinivalue_line("markers", "warm_pool: keeps the default number of warm sandboxes")
    config.addinivalue_line("markers", "default_times: keeps the time limits on a slow machine too")
    config.addinivalue_line("markers", "same_c: differs from another test only inside the sandbox")
    config.addinivalue_line("markers", "plain_build: CI runs it without the sanitizers")
    config.addinivalue_line("markers", "unsanitized: CI runs it only without the sanitizers")
    config.addinivalue_line("markers", "hangs_sanitizers: cannot end in a sanitized build")
    harness.adopt_orphans()
    os.umask(0o022)
    # A shell starts background jobs with it ignored, and our programs would inherit that.
    if threading.current_thread() is threading.main_thread():  # under xdist it may not be
        signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.hookimpl(tryfirst=True)  # before -m selects
def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: item.path.stem not in SLOW_MODULES)
    seen = set()
    for item in items:
        test = item.nodeid.partition("[")[0]
        adds_little = item.path.stem in UNSANITIZED_MODULES or test in seen
        seen.add(test)
        is_left_out = adds_little and item.originalname not in SANITIZED_TESTS
        is_marked = any(map(item.get_closest_marker, ("same_c", "hangs_sanitizers")))
        is_unsanitized = is_marked or (is_left_out and not harness.THOROUGH)
        if is_unsanitized:
            item.add_marker("unsanitized")
        measures_memory = hasattr(item.module, "is_sanitized")
        if is_unsanitized or measures_memory or item.path.parent.name != "e2e":
            item.add_marker("plain_build")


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
def engine(request):
    """The container engine that sandboxes run on, or None for bubblewrap."""
    name = getattr(request, "param", harness.RUNTIME)
    return None if name == "bwrap" else engines.shared(request, name)


@pytest.fixture
def runtime(engine):
    """The profile keys that choose a runtime."""
    return engine.profile if engine else {}


@pytest.fixture(autouse=True)
def no_container_left(engine):
    yield
    if engine and (left := engine.leftovers()):
        engine.clear()
        pytest.fail(f"containers were left behind: {left}")


@pytest.fixture
def make_daemon(request, runtime, engine):
    """Makes daemons that are not started yet. Afterwards, nothing of theirs may be left."""
    # Filling and refilling the pool would be most of a short test's CPU time.
    pool = {} if request.node.get_closest_marker("warm_pool") else {"warm": 0}
    python = {"python": harness.PYTHON_PREFIX} if harness.PYTHON_PREFIX and not runtime else {}
    keys = {**pool, **python, **runtime}
    base = harness.default_profile(**keys) if keys else {}
    if harness.SLOWDOWN != 1 and not request.node.get_closest_marker("default_times"):
        limits = {"timeout": 30, "max_timeout": 120, "cpu_time": 120}
        limits = {name: harness.scaled(seconds) for name, seconds in limits.items()}
        base = harness.merged(base, harness.default_profile(limits=limits))

    with no_process_left(), contextlib.ExitStack() as stack:

        def make(config=None, env=None, **options):
            env = {**(engine.env if engine else {}), **(env or {})}
            daemon = harness.Daemon(config, base=base, env=env, **options)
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
    """Prints figures, in a thorough run or on an engine, whether or not the test passes."""

    def show(text):
        if harness.THOROUGH or harness.RUNTIME != "bwrap":
            with capsys.disabled():
                print(f"\n{text}", end=" ")

    return show

"""One suite of behaviour, run unchanged on every runtime.

Most of it is borrowed from the other modules. With SANDBOXD_TEST_THOROUGH=1, all the tests of
limits and of Python are, and FEATURES run under gVisor. Beside a cluster, it runs on Kubernetes
alone.
"""

import errno
import os
import signal
from pathlib import Path

import engines
import pytest
import test_background
import test_batch
import test_copy
import test_environment
import test_forward
import test_isolation
import test_kept
import test_kubernetes
import test_lasting_shell
import test_limits
import test_network_direct
import test_python
import test_sandboxed_servers
import test_services
import test_shell
import test_tty
from engines import CLUSTER, events, wait_for_event
from harness import THOROUGH, alive, proc_read, proc_status, scaled, thorough, wait_for
from test_isolation import inside

BORROWED = {
    test_background: "waits_for_a_text_and_for_a_port",
    test_lasting_shell: "a_background_command_gets_a_copy_of_it",
    test_tty: "a_password_is_not_echoed",
    test_environment: "time_zone_python_and_terminal",
    test_isolation: """
        code_has_no_privileges sessions_share_no_files_or_processes network_is_a_private_loopback
        init_cannot_be_signalled no_nested_user_namespace risky_system_calls_fail_with_an_errno
    """,
    test_limits: """
        timeout_keeps_the_output_so_far guest_that_does_not_confirm_loses_its_sandbox
        memory_breach_costs_the_run_not_the_session fork_storm_is_stopped_whole
        files_that_fill_the_memory_can_be_deleted
        eight_calls_run_at_once_with_their_own_output cpu_quota_slows_the_code
    """,
}

# For pods and gVisor, whose terminals, sockets and streams are not those of a plain container.
FEATURES = {
    test_background: """
        it_is_one_run_that_is_open_until_it_ends input_can_be_closed_and_is_bounded
        a_signal_right_after_the_start_is_not_lost
        in_a_kept_workspace_it_outlives_its_session_and_the_idle_stop
    """,
    test_batch: """
        results_have_exact_streams_no_echo_and_a_record a_job_has_its_own_limits
        each_job_has_a_new_sandbox_with_its_own_files
    """,
    test_forward: "bytes_ends_and_resets_are_carried",
    test_kept: "files_home_and_contexts_pass_from_session_to_session files_outlast_the_idle_stop",
    test_shell: "size_keys_job_control_and_exit_status ctrl_c_stops_a_flood",
    test_tty: """
        a_password_is_not_echoed a_repl_takes_ctrl_c_and_ctrl_d all_output_arrives_before_the_end
        only_what_is_typed_at_a_password_prompt_stays_off_the_record
        ctrl_c_reaches_the_foreground_job_alone
    """,
}

LEFT_OUT = ["preloaded_generators_differ_between_calls"]  # the image has no numpy
if CLUSTER:
    # A pod has a network device and no pids limit. test_kubernetes.py tests what stands in.
    LEFT_OUT += ["network_is_a_private_loopback", "pids_breach_is_named_though_the_code_caught_it"]
    LEFT_OUT += ["fork_storm_is_stopped_whole"]

ENGINES = ("kubernetes",) if CLUSTER else ("podman", "docker")

FILL = """
    import os
    os.makedirs("deep/er")
    open("deep/er/bytes", "wb").write(bytes(range(256)) * 8192)
    open("tool", "w").write("#!/bin/sh")
    open("closed", "w").write("shut")
    os.symlink("/nowhere", "link")
    for path, mode in ("tool", 0o751), ("closed", 0), ("deep/er", 0o500):
        os.chmod(path, mode)
    for path in "tool", "link", "deep":
        os.utime(path, (1e9, 1e9), follow_symlinks=False)
"""

LOOK = """
    import glob, os, zlib
    for path in sorted(glob.glob("**", recursive=True)):
        info = os.lstat(path)
        print(path, oct(info.st_mode), int(info.st_mtime))
    print(os.readlink("link"), zlib.crc32(open("deep/er/bytes", "rb").read()))
"""


class TestEveryRuntime(engines.OnEngines):
    engines = ENGINES if CLUSTER else ("bwrap", *ENGINES)

    @pytest.mark.profile(warm=1, env={"GREETING": "hello"})
    def test_call_is_served_warm_and_recorded(self, daemon, cgroups, runtime):
        daemon.wait_warm()
        result = daemon.client().run("import os; print(os.getcwd(), os.environ['GREETING'])")
        assert result.text.strip() == "/workspace hello"
        row = daemon.row(result.run)
        assert row["runtime"] == runtime.get("runtime", "bwrap")
        caveats = ", pids sampled, network by seccomp" if CLUSTER else ""
        assert row["enforcement"] == daemon.status()["enforcement"] + caveats

    @pytest.mark.limits(tmp="2m", workspace="3m")
    def test_only_the_scratch_folders_take_files_and_each_is_sized(self, client):
        code = """
            import shutil, subprocess
            points = {line.split()[4] for line in open("/proc/self/mountinfo")}
            points = {*points, "/run", "/var/tmp"} - {"/dev/mqueue", "/dev/pts"}
            writable = [p for p in points if os.path.isdir(p) and os.access(p, os.W_OK)]
            for folder in writable:
                subprocess.run([shutil.copy("/bin/true", folder)], check=True)
            {p: (shutil.disk_usage(p).total >> 20, os.stat(p).st_uid) for p in writable}
        """
        owner = 0 if CLUSTER else 65534  # the kubelet's, with mode 1777
        expected = dict.fromkeys(("/tmp", "/dev/shm", "/sandbox"), (2, owner))
        assert inside(client, code) == {**expected, "/workspace": (3, owner)}
        assert client.run("open('big', 'wb').write(bytes(4 << 20))").breaches == ["disk"]

    def test_init_cannot_be_starved(self, client):
        assert inside(client, "errno_of(os.setpriority, os.PRIO_PROCESS, 1, 19)") == errno.EPERM

    @pytest.mark.skipif(bool(CLUSTER), reason="rig: a pod cannot see the host's files")
    def test_mounts_are_read_only(self, unstarted):
        folder = unstarted.root / "data set"
        folder.mkdir()
        folder.chmod(0o777)
        (folder / "fact").write_text("42")
        unstarted.configure({"profiles": {"default": {"mounts": [f"{folder}:/data"]}}})
        code = "open('/data/fact').read(), errno_of(open, '/data/new', 'w')"
        assert inside(unstarted.start().client(), code) == ("42", errno.EROFS)

    @pytest.mark.config(idle_timeout=scaled(0.5))
    def test_idle_session_is_parked_and_finds_its_files_again(self, daemon, client):
        before = client.output(FILL + LOOK)
        assert "link 0o120777 1000000000" in before
        wait_for_event(daemon, "parked")
        assert daemon.pool()["leased"] == 0
        assert client.output(LOOK) == before
        assert events(daemon, "restored")

    def test_files_survive_a_graceful_restart(self, daemon, client):
        before = client.output(FILL + LOOK)
        assert daemon.stop() == 0
        daemon.start()
        assert client.output(LOOK) == before

    @pytest.mark.profile(limits={"background": 1}, tools=["*"])
    def test_what_a_shell_leaves_running_is_adopted(self, client):
        left = test_lasting_shell.sh(client, "sleep 300 & pid=$!")
        assert left.running, left
        test_lasting_shell.said(client, 'kill "$pid"')
        assert test_background.end(client, left.process).exit_code == 128 + signal.SIGTERM

    def test_busy_sandbox_ends_with_a_killed_daemon(self, daemon, client, engine):
        client.start("while True: pass")
        held = client.hold()
        daemon.stop(signal.SIGKILL)
        wait_for(lambda: not alive(held.init), "the sandbox to end")
        wait_for(lambda: not (engine and engine.containers()), "its container to go")
        daemon.start()  # which clears away the cgroups


@pytest.mark.same_c
class TestBorrowed(engines.OnEngines):
    """Their own modules run these on bubblewrap."""

    engines = ENGINES


class TestBorrowedLimits(engines.OnEngines):
    engines = ENGINES

    @pytest.fixture
    def client(self, client):
        """As in their own module."""
        client.output("open('kept', 'w').close()")
        return client


@pytest.mark.skipif(not CLUSTER and not THOROUGH, reason="rig: needs SANDBOXD_TEST_THOROUGH=1")
class TestPodsAndGvisor(engines.OnEngines):
    engines = ("kubernetes",) if CLUSTER else ("docker",)

    agent, forward = staticmethod(test_forward.agent), staticmethod(test_forward.forward)
    terminal, shell = staticmethod(test_shell.terminal), staticmethod(test_shell.shell)
    site = staticmethod(test_network_direct.site)
    allowing = staticmethod(test_network_direct.allowing)
    certificate = staticmethod(test_services.certificate)
    api, connect = staticmethod(test_services.api), staticmethod(test_services.connect)

    test_a_service_gets_its_header = (
        test_services.TestEveryRuntime.test_a_request_gets_the_header_and_is_on_record
    )
    claims = staticmethod(test_kubernetes.claims)

    @pytest.fixture
    def runtime(self, engine, request):
        if not CLUSTER:
            return {**engine.profile, "warm": 0, "oci_runtime": "runsc", "limits": {"pids": 1024}}
        request.getfixturevalue("claims")
        return {**engine.profile, "warm": 0, "kubernetes": {"storage_class": "rig"}}

    def test_a_direct_port_is_reached(self, allowing, site):
        """In a pod, a name needs the proxy."""
        hosts = ["127.0.0.1"] if CLUSTER else ["127.0.0.1", "db.localhost"]
        client = allowing(*(f"{host}:{site.server_port}" for host in hosts))
        for host in hosts:
            code = f"print(get({host!r}, {site.server_port}))"
            assert client.output(test_network_direct.GET + code) == "hello"

    def test_a_folder_is_copied_in_and_out(self, daemon, client):
        client.output("1")  # or cp would report the sandbox's start
        [session] = daemon.sql("SELECT id FROM sessions")
        test_copy.round_trip(daemon, session["id"])

    def test_a_shell_neither_shows_nor_records_a_password(self, daemon, shell):
        ask = "import getpass; print(len(getpass.getpass(str(6 * 7))), 'letters')"
        shell.run(f'python3 -c "{ask}"', "42").type("swordfish\r")
        shell.expect("9 letters").run("exit", "exit")
        assert shell.wait() == 0
        assert b"swordfish" not in shell.shown and b"python3 -c" in shell.shown
        assert "swordfish" not in str(daemon.sql("SELECT * FROM runs"))

    @pytest.mark.skipif(bool(CLUSTER), reason="rig: needs gVisor")
    @test_tty.pytestmark
    def test_gvisor_echoes_lines_only_if_echo_can_be_turned_off(self, client):
        """Even one that waits behind another."""
        probe = "import os, tty; tty.setcbreak(os.openpty()[1], tty.TCSAFLUSH)"
        echo = "" if "Inappropriate ioctl" in client.run(probe).text else "onethree"
        ask = "echo Twice:; read first; sleep 0.2; read second; echo ${#first} ${#second}"
        id = test_tty.on_terminal(client, ask, "Twice:")
        keys = "no\x15oné\x7fe\nword\x17three\n"
        assert "".join(test_background.end(client, id, input=keys).stdout) == echo + "3 5"

    def test_a_sandboxed_server_answers(self, make_daemon, runtime):
        entry = test_sandboxed_servers.probe(command="python3")
        daemon = make_daemon(test_sandboxed_servers.config(entry, mounts=[], **runtime)).start()
        assert test_sandboxed_servers.evaluate(daemon.client(), "6 * 7") == "42"


@pytest.mark.skipif(not CLUSTER, reason="rig: ./bootstrap test --kubernetes")
class TestTerminalsInGvisorPods(engines.OnEngines):
    engines = ("kubernetes",)

    terminal, shell = staticmethod(test_shell.terminal), staticmethod(test_shell.shell)
    test_a_shell_neither_shows_nor_records_a_password = (
        TestPodsAndGvisor.test_a_shell_neither_shows_nor_records_a_password
    )

    @pytest.fixture
    def runtime(self, engine):
        with test_kubernetes.applied(engine, "RuntimeClass", "gvisor", handler="runsc"):
            settings = {"runtime_class": "gvisor"}
            yield {**engine.profile, "warm": 0, "kubernetes": settings}
        engine.clear()  # the rig's shim cannot always stop such a pod

    def test_it_is_gvisor(self, client):
        assert client.output("import os; print(os.uname().release)") == "4.4.0"


@thorough
class TestRootlessDocker(engines.OnEngines):
    """The rig's has no cgroups, like any on cgroup v1 or without systemd."""

    engines = ("rootless-docker",)

    test_only_the_scratch_folders_take_files_and_each_is_sized = (
        TestEveryRuntime.test_only_the_scratch_folders_take_files_and_each_is_sized
    )
    test_mounts_are_read_only = TestEveryRuntime.test_mounts_are_read_only
    test_busy_sandbox_ends_with_a_killed_daemon = (
        TestEveryRuntime.test_busy_sandbox_ends_with_a_killed_daemon
    )

    def test_code_runs_as_a_subordinate_user(self, client):
        assert proc_status(client.hold().init)["Uid"] == [str(200000 + 65534 - 1)] * 4

    @pytest.mark.limits(memory="96m", pids=24, cpus=0.5)
    @pytest.mark.config(profiles={"strict": {"require_cgroups": True}})
    def test_limits_that_it_drops_are_found_out_and_held(self, daemon, client):
        result = client.run("bytearray(128 << 20)")
        assert result.breaches == ["memory"], result
        assert daemon.row(result.run)["enforcement"] == "rlimits, no cpu quota"
        assert client.run(test_limits.STORM).breaches == ["pids"]
        assert "did not apply every limit" in daemon.client("--profile", "strict").run("1").error

    def test_a_workspace_folder_is_only_read(self, daemon):
        folder = daemon.root / "project"
        folder.mkdir()
        (folder / "fact").touch()
        os.chown(folder, 65534, 65534)
        assert "add :ro" in daemon.client("--workspace", folder).run("1").error
        assert inside(daemon.client("--workspace", f"{folder}:ro"), "os.listdir()") == ["fact"]


class TestRootlessDockerWithCgroups(engines.OnEngines):
    engines = ("user-docker",)
    client = TestBorrowedLimits.client

    test_call_is_served_warm_and_recorded = TestEveryRuntime.test_call_is_served_warm_and_recorded
    test_mounts_are_read_only = TestEveryRuntime.test_mounts_are_read_only
    test_busy_sandbox_ends_with_a_killed_daemon = (
        TestEveryRuntime.test_busy_sandbox_ends_with_a_killed_daemon
    )

    @pytest.mark.limits(memory="96m", pids=40, cpus=0.5)
    @pytest.mark.profile(require_cgroups=True)
    def test_the_limits_are_those_of_a_cgroup_of_the_users(self, daemon, client):
        held = client.hold()
        cgroup = proc_read(held.child, "cgroup").strip().removeprefix("0::")
        assert f"/user@{os.getuid()}.service/" in cgroup and "/docker-" in cgroup
        limits = {
            "memory.max": str(96 << 20),
            "memory.swap.max": "0",
            "pids.max": "40",
            "cpu.max": "50000 100000",
        }
        folder = Path(f"/sys/fs/cgroup{cgroup}")
        assert {name: (folder / name).read_text().strip() for name in limits} == limits
        assert daemon.row(client.release(held).run)["enforcement"] == "cgroup-v2"

    def test_doctor_is_content(self, daemon):
        done = daemon.ctl("doctor")
        assert done.returncode == 0 and "cgroup-v2" in done.stdout, done


@thorough
class TestRemoteDocker(engines.OnEngines):
    """The rig's is reached over TCP."""

    engines = ("remote-docker",)
    client = TestBorrowedLimits.client

    test_call_is_served_warm_and_recorded = TestEveryRuntime.test_call_is_served_warm_and_recorded
    test_files_survive_a_graceful_restart = TestEveryRuntime.test_files_survive_a_graceful_restart
    test_busy_sandbox_ends_with_a_killed_daemon = (
        TestEveryRuntime.test_busy_sandbox_ends_with_a_killed_daemon
    )
    test_a_folder_is_copied_in_and_out = TestPodsAndGvisor.test_a_folder_is_copied_in_and_out

    def test_host_folders_are_refused(self, unstarted):
        folder = unstarted.root / "project"
        folder.mkdir()
        os.chown(folder, 65534, 65534)
        unstarted.configure({"profiles": {"mounts": {"mounts": [f"{folder}:/data"]}}})
        daemon = unstarted.start()
        for option in "--profile=mounts", f"--workspace={folder}", f"--workspace={folder}:ro":
            error = daemon.client(option).run("1").error
            assert f"cannot mount {folder}: this docker is remote" in error

    def test_a_kept_workspace_is_refused(self, daemon):
        assert "this docker is remote" in daemon.client("--keep", "notes").run("1").error

    def test_a_broken_connection_costs_the_sandbox_and_not_the_session(self, client, engine):
        id = client.start("while True: pass")
        held = client.hold()
        engine.relay.cut()
        assert "sandbox" in client.result(id).error
        wait_for(lambda: not alive(held.init), "the sandbox to end")
        assert client.run("6 * 7").stdout == ["42"]

    def test_doctor_is_content(self, daemon):
        done = daemon.ctl("doctor")
        assert done.returncode == 0, done


def borrow(borrower, module, names):
    mark = getattr(module, "pytestmark", lambda test: test)
    for name in (name for name in names.split() if name not in LEFT_OUT):
        setattr(borrower, f"test_{name}", staticmethod(mark(getattr(module, f"test_{name}"))))


if THOROUGH:
    for module in test_limits, test_python:
        BORROWED[module] = " ".join(name[5:] for name in vars(module) if name.startswith("test_"))
for module, names in BORROWED.items():
    borrow(TestBorrowedLimits if module is test_limits else TestBorrowed, module, names)
for module, names in FEATURES.items():
    borrow(TestPodsAndGvisor, module, names)
for module in test_background, test_lasting_shell, test_tty, test_environment, test_isolation:
    borrow(TestRootlessDocker, module, BORROWED[module])
borrow(TestRootlessDockerWithCgroups, test_limits, BORROWED[test_limits])
borrow(TestRootlessDockerWithCgroups, test_limits, "pids_breach_is_named_though_the_code_caught_it")
borrow(TestRemoteDocker, test_tty, BORROWED[test_tty])
borrow(TestRemoteDocker, test_limits, "memory_breach_costs_the_run_not_the_session")
for module in test_shell, test_tty:
    borrow(TestTerminalsInGvisorPods, module, FEATURES[module])

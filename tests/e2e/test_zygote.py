"""A pool that is behind forks its sandboxes from a zygote. They are as isolated as any other."""

import errno
import os
import shutil
import signal
import subprocess
import textwrap

import harness
import pytest
import test_isolation as isolation
import test_limits as limits
from engines import IN_VM
from harness import alive, children, descendants, proc_status, scaled, wait_for
from test_apparmor import LABEL
from test_isolation import NAMESPACES, inside

pytestmark = [
    pytest.mark.profile(warm=1),
    pytest.mark.skipif(
        harness.RUNTIME != "bwrap" or bool(harness.PYTHON_PREFIX),
        reason="rig: only bubblewrap with the host's own Python has zygotes",
    ),
]

IS_FORKED = "print(open('/proc/self/mounts').read().count(' /proc '))"
VIEW = """
    import pty
    varying = "Name Tgid Ngid Pid PPid NS Vm Rss Sig Shd Cpus_allowed vol nonvol State".split()
    mounts = {}
    for line in open("/proc/self/mountinfo"):  # a later one covers an earlier
        _, _, _, root, point, options, *_, kind, _, more = line.split()
        mounts[point] = root, options, kind, more
    {
        "status": {k: v for k, v in status().items() if not k.startswith(tuple(varying))},
        "init": {k: v for k, v in status(1).items() if k.startswith(("Cap", "No", "Sec", "Uid"))},
        "signals": [status()[kind] for kind in ("SigBlk", "SigIgn")],
        "mounts": mounts,
        "owners": {point: os.stat(point)[0:5:4] for point in mounts},
        "files": [sorted(os.listdir(folder)) for folder in ("/", "/dev", "/etc")],
        "own": [open("/proc/self/" + name).read() for name in ("limits", "cgroup", "cmdline")],
        "descriptors": sorted(os.listdir("/proc/self/fd")),
        "session": (os.getsid(1), os.getppid()),
        "environment": dict(os.environ),
        "network": (socket.gethostname(), socket.if_nameindex(), open("/proc/net/route").read()),
        "terminal": os.ttyname(pty.openpty()[1]),
    }
"""


def burst(daemon):
    """Ten sessions that call at once, and whether each got a forked sandbox."""
    clients = [daemon.client() for _ in range(10)]
    calls = [client.start(IS_FORKED) for client in clients]
    results = [client.result(call) for client, call in zip(clients, calls)]
    assert {result.status for result in results} == {"success"}, results
    return {client: result.stdout == ["2"] for client, result in zip(clients, results)}


def forked_clients(daemon, count):
    """Their sandboxes are of one zygote."""

    def enough():
        if "choose a profile by name" in daemon.log():
            pytest.skip("rig: AppArmor allows no zygote here")
        clients = burst(daemon)
        forked = [client for client in clients if clients[client]][:count]
        kept = forked if len(forked) == count and len(set(map(zygote_of, forked))) == 1 else []
        for client in clients.keys() - kept:
            client.close()
        return kept

    return wait_for(enough, "forked sandboxes")


def assert_none_is_forked(daemon, reason):
    def has_given_up():
        if "choose a profile by name" in daemon.log():
            pytest.skip("rig: AppArmor allows no zygote here")
        has_said = f"not forked from a zygote: {reason}" in daemon.log()
        for client, is_forked in burst(daemon).items():
            assert not is_forked
            client.close()
        return has_said

    wait_for(has_given_up, "the zygote to be given up")
    assert "error" not in daemon.pool()


def zygote_of(client):
    held = client.hold()
    client.release(held)
    return int(proc_status(held.init)["PPid"][0])


@pytest.fixture
def forked(daemon):
    [client] = forked_clients(daemon, 1)
    return client


def test_code_sees_what_it_would_in_any_other_sandbox(daemon, client):
    assert client.output(IS_FORKED) == "1"
    [forked] = forked_clients(daemon, 1)
    assert inside(forked, VIEW) == inside(client, VIEW)


def test_it_keeps_the_promises_of_isolation(daemon, forked):
    isolation.test_code_has_no_privileges(forked)
    isolation.test_host_files_are_out_of_sight(daemon, forked)
    isolation.test_only_the_scratch_folders_are_writable_and_each_is_sized(forked)
    isolation.test_kernel_settings_and_devices_are_closed(forked)
    isolation.test_hosts_listeners_cannot_be_reached(forked, "AF_INET")
    isolation.test_hosts_listeners_cannot_be_reached(forked, "AF_UNIX")
    isolation.test_network_is_a_private_loopback(forked)
    isolation.test_init_cannot_be_signalled(forked)
    for attempt in isolation.TAMPERING:
        isolation.test_init_cannot_be_tampered_with(forked, attempt)
    isolation.test_no_nested_user_namespace(forked)
    isolation.test_risky_system_calls_fail_with_an_errno(forked)
    isolation.test_no_process_of_a_sandbox_is_host_root(daemon, forked)
    most = "/proc/sys/user/max_user_namespaces"
    code = f"open({most!r}).read(), errno_of(open, {most!r}, 'w')"
    assert inside(forked, code) == ("0\n", errno.EACCES)


@pytest.mark.skipif(not IN_VM, reason="rig: needs the virtual machine")
def test_it_has_the_guests_apparmor_profile(forked):
    assert forked.output(LABEL) == "sandboxd-guest//&sandboxd-zygote (enforce)"
    assert inside(forked, "errno_of(open, '/proc/self/coredump_filter', 'w')") == errno.EACCES


@pytest.mark.skipif(not IN_VM, reason="rig: needs the virtual machine")
def test_an_apparmor_profile_of_an_older_release_allows_no_zygote(daemon):
    parser = ["sudo", "apparmor_parser", "--skip-cache"]
    subprocess.run([*parser, "--remove"], input=b"profile sandboxd-zygote {}", check=True)
    try:
        assert_none_is_forked(daemon, "the AppArmor profile is of an older release")
    finally:
        subprocess.run([*parser, "--replace", "/etc/apparmor.d/sandboxd"], check=True)


def test_two_of_one_zygote_share_nothing(daemon):
    first, second = forked_clients(daemon, 2)
    held = first.hold()
    own = f"[os.readlink('/proc/self/ns/' + name) for name in {NAMESPACES}]"
    zygote = zygote_of(first)
    around = [os.readlink(f"/proc/{zygote}/ns/{name}") for name in NAMESPACES]
    everyone = around + inside(first, own) + inside(second, own)
    assert len(set(everyone)) == len(everyone)

    leave = f"""
        for folder in {isolation.WRITABLE}: open(folder + "/mine", "w").close()
        server, terminal = socket.create_server(("localhost", 4000)), os.openpty()
        libc.shmget(7, 4096, 0o1600) >= 0
    """
    look = f"""
        import glob
        files = glob.glob("/**/mine") + glob.glob("/dev/*/mine") + glob.glob("/dev/pts/[0-9]*")
        names = [open(path).read().strip() for path in glob.glob("/proc/[0-9]*/comm")]
        refused = errno_of(socket.create_connection, ("localhost", 4000)) != 0
        len(files), {held.name!r} in names, refused, libc.shmget(7, 0, 0) < 0
    """
    assert first.output(isolation.PRELUDE + textwrap.dedent(leave), context="kept") == "True"
    assert inside(first, look) == (5, True, False, False)
    assert inside(second, look) == (0, False, True, True)
    first.release(held)


@pytest.mark.limits(memory="64m", pids=24, tmp="2m", workspace="3m")
def test_its_limits_are_its_own(daemon, cgroups):
    client, neighbour = forked_clients(daemon, 2)
    for each in client, neighbour:
        each.output("open('kept', 'w').close()")
    limits.test_memory_breach_costs_the_run_not_the_session(daemon, cgroups, client)
    limits.test_pids_breach_is_named_though_the_code_caught_it(daemon, cgroups, client, "process")
    limits.test_timeout_keeps_the_output_so_far(daemon, client)
    limits.test_full_folder_is_a_disk_breach_though_the_code_caught_it(daemon, client, "/tmp", 2)
    limits.assert_unharmed(neighbour)


@pytest.mark.limits(memory="64m")
def test_code_has_as_much_memory_as_in_any_other_sandbox(daemon, cgroups, client):
    fill = "kept = [print(n / 8) or b'x' * (128 << 10) for n in range(1024)]"

    def mebibytes_taken(client):
        result = client.run(fill)
        assert result.status == "error", result
        return float(result.stdout[-1])

    assert client.output(IS_FORKED) == "1"
    usual = mebibytes_taken(client)
    [forked] = forked_clients(daemon, 1)
    assert mebibytes_taken(forked) == pytest.approx(usual, abs=2)


def test_a_stopped_init_is_found_and_resumed(daemon, forked):
    held = forked.hold(timeout=scaled(1))
    os.kill(held.init, signal.SIGSTOP)
    assert forked.result(held.id).status == "timeout"
    assert alive(held.init) and not alive(held.child)


@pytest.mark.parametrize("how", ["reload", "age"])
def test_a_retired_zygote_lasts_as_long_as_its_last_sandbox(daemon, forked, how):
    forked.output("open('kept', 'w').close()")
    zygote = zygote_of(forked)
    if how == "reload":
        assert daemon.ctl("reload").returncode == 0
    wait_for(lambda: len(children(zygote)) == 1, "its warm sandboxes to be replaced")
    limits.assert_unharmed(forked)
    forked.close()
    wait_for(lambda: not alive(zygote), "the zygote to end")
    assert daemon.client().output(IS_FORKED) == "1"


def test_a_killed_zygote_costs_its_sandboxes_and_no_more(daemon, forked):
    forked.output("open('kept', 'w').close()")
    zygote = zygote_of(forked)
    os.kill(zygote, signal.SIGKILL)
    wait_for(lambda: not alive(zygote) and daemon.pool()["leased"] == 0, "the loss to be noticed")
    assert daemon.ctl("reload").returncode == 0  # which leaves no dead one among the warm
    result = forked.run("import os; os.listdir()")
    assert result.stdout == ["[]"] and "workspace" in " ".join(result.notices)


def test_calls_that_wait_for_a_zygote_that_dies_get_other_sandboxes(daemon, forked):
    zygote = zygote_of(forked)
    os.kill(zygote, signal.SIGSTOP)

    def lease():
        before, client = daemon.pool()["leased"], daemon.client()
        call = client.start("print(42)")
        wait_for(lambda: daemon.pool()["leased"] > before, "a lease")
        return client, call

    wait_for(lambda: daemon.pool()["leased"] == 1, "the other sessions to end")
    for _ in children(zygote):  # uses up those that it has forked
        lease()
    waiting, call = lease()
    os.kill(zygote, signal.SIGKILL)
    assert waiting.result(call).stdout == ["42"]
    assert "error" not in daemon.pool()


def test_nothing_of_it_survives_the_daemon(daemon, forked):
    held = forked.hold()
    processes = descendants(daemon.pid)
    assert held.child in processes
    daemon.stop(signal.SIGKILL)
    wait_for(lambda: not any(map(alive, processes)), "every process to end")
    daemon.start()  # which removes the cgroups that were left


@pytest.mark.skipif(IN_VM, reason="rig: AppArmor lets no script run bubblewrap")
def test_where_sandboxes_cannot_be_nested_they_start_as_usual(unstarted):
    wrapper = unstarted.root / "bwrap"
    wrapper.write_text(f'#!/bin/sh\nexec {shutil.which("bwrap")} --disable-userns "$@"\n')
    wrapper.chmod(0o755)
    daemon = unstarted.start(env={"PATH": f"{unstarted.root}:/usr/bin:/bin"})
    assert_none_is_forked(daemon, "a forked sandbox cannot be isolated")

"""What code can see and do from inside a real sandbox."""

import ast
import ctypes
import errno
import os
import shutil
import socket
import textwrap

import pytest
from harness import descendants, proc_status

NAMESPACES = ["cgroup", "ipc", "mnt", "net", "pid", "user", "uts"]
WRITABLE = {"/workspace", "/tmp", "/dev/shm", "/sandbox"}

# Refuses to go on outside a sandbox, where "PID 1" and the rest would be the host's.
PRELUDE = f"""
import ctypes, os, resource, signal, socket
assert os.readlink("/proc/self/ns/pid") != {os.readlink("/proc/self/ns/pid")!r}
libc = ctypes.CDLL(None, use_errno=True)
def errno_of(function, *arguments):
    try:
        function(*arguments)
    except OSError as error:
        return error.errno
    return 0
def syscall(*arguments):
    return ctypes.get_errno() if libc.syscall(*map(ctypes.c_long, arguments)) == -1 else 0
def status(pid="self"):
    return {{k: v.strip() for k, v in (l.split(":", 1) for l in open(f"/proc/{{pid}}/status"))}}
"""


def inside(client, code):
    """The value of the code's last expression."""
    return ast.literal_eval(client.output(PRELUDE + textwrap.dedent(code)))


def syscall_number(name):
    return ctypes.CDLL("libseccomp.so.2").seccomp_syscall_resolve_name(name.encode())


def test_code_has_no_privileges(client):
    status = inside(client, "status()")
    assert {*status["Uid"].split(), *status["Gid"].split()} == {"65534"}
    assert [int(status[f"Cap{kind}"], 16) for kind in ("Inh", "Prm", "Eff", "Bnd", "Amb")] == [
        0
    ] * 5
    assert (status["NoNewPrivs"], status["Seccomp"]) == ("1", "2")
    assert inside(client, "errno_of(os.setuid, 0)") != 0


@pytest.mark.warm_pool
def test_no_process_of_a_sandbox_is_host_root(daemon, client):
    held = client.hold()
    daemon.wait_warm()
    processes = descendants(daemon.pid)
    assert held.child in processes
    for status in filter(None, map(proc_status, processes)):
        assert set(status["Uid"]) == {str(os.geteuid() or 65534)}
        assert os.geteuid() or "0" not in status["Gid"] + status["Groups"]
    client.release(held)


def test_namespaces_are_the_sessions_own(daemon, client):
    code = f"[os.readlink('/proc/self/ns/' + name) for name in {NAMESPACES}]"
    host = [os.readlink(f"/proc/self/ns/{name}") for name in NAMESPACES]
    everyone = host + inside(client, code) + inside(daemon.client(), code)
    assert len(set(everyone)) == 3 * len(NAMESPACES)


def test_sessions_share_no_files_or_processes(daemon, client):
    held = client.hold()
    client.output(f"for folder in {WRITABLE}: open(folder + '/mine', 'w').close()")
    other = daemon.client()
    assert inside(other, f"[f for f in {WRITABLE} if os.path.exists(f + '/mine')]") == []
    names = "import subprocess; subprocess.getoutput('cat /proc/[0-9]*/comm').split()"
    assert held.name in inside(client, names)
    assert not {held.name, "sandboxd", "sandbox-mcp"} & set(inside(other, names))
    client.release(held)


def test_host_files_are_out_of_sight(daemon, client):
    hidden = [daemon.root, daemon.socket, daemon.database, __file__, "/etc/shadow", "/etc/ssh"]
    hidden += ["/etc/machine-id", "/root", "/home", "/var/lib", "/run/user", "/sys/kernel", "/boot"]
    assert inside(client, f"list(filter(os.path.exists, {list(map(str, hidden))}))") == []
    users = inside(client, "import pwd; [user.pw_uid for user in pwd.getpwall()]")
    assert 65534 in users and set(users) <= {0, 65534}
    assert inside(client, "socket.gethostname()") != socket.gethostname()


def test_only_the_scratch_folders_are_writable_and_each_is_sized(client):
    code = """
        import shutil
        points = {line.split()[4] for line in open("/proc/self/mountinfo")}
        points = {p for p in points if os.path.isdir(p) and not p.startswith(("/proc", "/dev/pts"))}
        writable = [p for p in points if not os.statvfs(p).f_flag & os.ST_RDONLY]
        {folder: shutil.disk_usage(folder).total >> 20 for folder in writable}
    """
    sizes = inside(client, code)
    assert sizes.keys() == WRITABLE
    assert (sizes["/workspace"], sizes["/tmp"], sizes["/dev/shm"]) == (128, 64, 64)
    assert sizes["/sandbox"] <= 128


def test_kernel_settings_and_devices_are_closed(client):
    files = ["/proc/sys/kernel/core_pattern", "/proc/sys/vm/drop_caches", "/proc/sysrq-trigger"]
    assert inside(client, f"[file for file in {files} if os.access(file, os.W_OK)]") == []
    harmless = "core fd full null ptmx pts random shm stderr stdin stdout tty urandom zero"
    assert set(inside(client, "os.listdir('/dev')")) <= set(harmless.split())
    assert inside(client, "errno_of(open, '/dev/tty')") == errno.ENXIO


def test_launchers_environment_descriptors_and_path_stay_outside(unstarted):
    decoy = unstarted.root / "python3"
    decoy.write_text("#!/bin/sh\nexit 1\n")
    decoy.chmod(0o755)
    env = {"API_KEY": "hunter2", "PATH": f"{unstarted.root}:/usr/bin:/bin"}
    with open(unstarted.root / "hunter2", "w") as file:
        client = unstarted.start(env=env, pass_fds=[file.fileno()]).client(env=env)
    code = """
        import subprocess
        look = "env; cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline; ls -l /proc/[0-9]*/fd/"
        subprocess.getoutput(look)
    """
    seen = inside(client, code)
    assert "HOME=/sandbox/home" in seen
    assert "hunter2" not in seen and str(unstarted.root) not in seen


@pytest.mark.parametrize("family", ["AF_INET", "AF_UNIX"])
def test_hosts_listeners_cannot_be_reached(client, family):
    with socket.socket(getattr(socket, family)) as listener:
        listener.bind(("127.0.0.1", 0) if family == "AF_INET" else "")  # "": an abstract name
        listener.listen()
        listener.setblocking(False)
        code = f"errno_of(socket.socket(socket.{family}).connect, {listener.getsockname()!r})"
        assert inside(client, code) != 0
        with pytest.raises(BlockingIOError):
            listener.accept()


def test_network_is_a_private_loopback(client):
    assert inside(client, "[name for _, name in socket.if_nameindex()]") == ["lo"]
    code = """
        server = socket.create_server(("localhost", 0))
        errno_of(socket.create_connection, server.getsockname())
    """
    assert inside(client, code) == 0


def test_init_cannot_be_signalled(client):
    client.output("open('kept', 'w').close()")
    inside(client, "[errno_of(os.kill, 1, number) for number in signal.valid_signals()]")
    result = client.run("import os; os.listdir()")
    assert (result.text, result.notices) == ("['kept']\n", [])


TAMPERING = [
    "errno_of(open, '/proc/1/mem', 'rb')",
    "errno_of(open, '/proc/1/fd/1', 'wb')",
    "errno_of(open, '/proc/1/oom_score_adj', 'w')",
    "errno_of(resource.prlimit, 1, resource.RLIMIT_NOFILE, (3, 3))",
    "errno_of(os.setpriority, os.PRIO_PROCESS, 1, 19)",
    "errno_of(os.sched_setaffinity, 1, {0})",
    "errno_of(os.sched_setscheduler, 1, os.SCHED_IDLE, os.sched_param(0))",
    f"syscall({syscall_number('ptrace')}, 0x4206, 1, 0, 0)",  # PTRACE_SEIZE
    # The kernel reads only the low half of a pid.
    f"syscall({syscall_number('setpriority')}, os.PRIO_PROCESS, (1 << 32) + 1, 19)",
]


@pytest.mark.parametrize("attempt", TAMPERING)
def test_init_cannot_be_tampered_with(client, attempt):
    assert inside(client, attempt) in (errno.EPERM, errno.EACCES)


def test_code_may_still_restrict_itself(client):
    code = """
        resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))
        os.sched_setaffinity(0, os.sched_getaffinity(0))
        os.nice(1) - os.nice(0)
    """
    assert inside(client, code) == 0


def test_signal_to_ones_own_group_does_not_reach_another_call(client):
    held = client.hold()
    assert client.run(PRELUDE + "os.killpg(0, signal.SIGKILL)").exit_code == 137
    assert client.release(held).stdout == ["released"]


def test_code_cannot_make_others_wait_to_open_a_file(client):
    code = """
        import fcntl
        errno_of(fcntl.fcntl, open("mine", "w"), fcntl.F_SETLEASE, fcntl.F_WRLCK)
    """
    assert inside(client, code) == errno.EACCES


def test_no_nested_user_namespace(client):
    clone_newuser = 0x10000000
    assert inside(client, f"syscall({syscall_number('unshare')}, {clone_newuser})") != 0


def test_risky_system_calls_fail_with_an_errno(client):
    # With these arguments each call is invalid, and fails differently if it reaches the kernel.
    names = "add_key bpf io_uring_setup keyctl mount perf_event_open request_key setns userfaultfd"
    numbers = {name: syscall_number(name) for name in names.split()}
    errors = inside(client, f"{{k: syscall(n, -1, -1, -1, -1, -1) for k, n in {numbers}.items()}}")
    assert {k: e for k, e in errors.items() if e not in (errno.EPERM, errno.ENOSYS)} == {}


@pytest.mark.parametrize(
    "code",
    [
        "import numpy; a = numpy.ones((200, 200)); int((a @ a)[0, 0]) - 158",
        "import pandas; int(pandas.DataFrame({'a': [40, 2]}).a.sum())",
        "import concurrent.futures as f\n"
        "with f.ProcessPoolExecutor(2) as pool: print(pool.submit(abs, -42).result())",
        "import sqlite3; c = sqlite3.connect('a.db'); c.execute('PRAGMA journal_mode=wal')\n"
        "c.execute('CREATE TABLE t AS SELECT 42'); c.execute('SELECT * FROM t').fetchone()[0]",
    ],
    ids=["numpy", "pandas", "multiprocessing", "sqlite3"],
)
def test_libraries_work_under_the_filter(client, code):
    result = client.run(code)
    assert result.text == "42\n", result


@pytest.mark.parametrize(
    "program, commands",
    [
        (
            "git",
            "git init -q -b main; git config user.name a; git config user.email a@example.com;"
            "git commit -q --allow-empty -m 42; git log --format=%s",
        ),
        (
            "cc",
            "echo 'int puts(const char *); int main(void) { puts(\"42\"); }' > a.c;"
            "cc a.c -o /tmp/a; cp /tmp/a .; /tmp/a > /dev/null; ./a",
        ),
        ("awk", "awk 'BEGIN { print 42 }'"),
    ],
    ids=["git", "cc", "awk"],
)
@pytest.mark.same_c
def test_programs_work_under_the_filter(client, program, commands):
    if not shutil.which(program, path="/usr/bin"):
        pytest.skip(f"{program} is not installed")
    result = client.run(f"import subprocess; exit(subprocess.call(['sh', '-ec', {commands!r}]))")
    assert result.text == "42\n", result

"""Calls that follow each other at once get workers from a fork server, and code cannot tell."""

import ctypes
import textwrap

import pytest
from harness import PATIENCE, RUNTIME, default_profile, wait_for

PR_GET_TID_ADDRESS = 40
pytestmark = pytest.mark.skipif(
    RUNTIME == "gvisor"
    or ctypes.CDLL(None).prctl(PR_GET_TID_ADDRESS, ctypes.byref(ctypes.c_void_p()), 0, 0, 0) != 0,
    reason="rig: needs a kernel with CONFIG_CHECKPOINT_RESTORE",
)

IS_SERVED = """
import sys
frame = sys._getframe()
while frame and "burst_server" not in frame.f_code.co_filename:
    frame = frame.f_back
if not frame:
    sys.exit("init forked this worker")
"""
COLD = "# a script with the word meta_path gets no template\n"
# The usher carries a pod's stream, and the sandbox ends with it.
OTHERS = """
import os
def others():
    pids = set(map(int, filter(str.isdigit, os.listdir("/proc")))) - {1, os.getpid()}
    return [pid for pid in pids if not is_usher(pid)]
def is_usher(pid):
    try:
        with open(f"/proc/{pid}/comm") as name:
            return name.read() == "usher\\n"
    except OSError:
        return False
"""
SURROUNDINGS = """
import ctypes, os, resource, signal, sys
print(os.getppid(), os.getsid(0) == os.getpid(), os.getcwd(), sorted(os.listdir("/proc/self/fd")))
print([signal.getsignal(n) for n in range(1, 32)], signal.pthread_sigmask(signal.SIG_BLOCK, []))
print(open("/proc/self/oom_score_adj").read(), open("/proc/self/limits").read(), os.nice(0))
print(os.sched_getscheduler(0))
print(os.sched_getaffinity(0), ctypes.CDLL(None).prctl(3), dict(os.environ), sys.path)
print(sorted(name for name in sys.modules if not name.startswith("_guest")))
"""
# glibc writes the thread's id into a mutex, and the kernel finds it there when the owner dies.
ROBUST_MUTEX = """
import ctypes, mmap, os
libc = ctypes.CDLL(None)
file = open("mutex", "a+b")
file.truncate(64)
mutex = (ctypes.c_char * 64).from_buffer(mmap.mmap(file.fileno(), 64))
"""
LOCK_AND_DIE = """
robust_and_shared = ctypes.create_string_buffer(8)
libc.pthread_mutexattr_setrobust(robust_and_shared, 1)
libc.pthread_mutexattr_setpshared(robust_and_shared, 1)
libc.pthread_mutex_init(mutex, robust_and_shared)
os._exit(libc.pthread_mutex_lock(mutex))
"""


def served(client, code):
    """The result of the code in a worker that the fork server made."""

    def burst():
        # They are queued, so each follows the last at once, even on a busy machine.
        ids = [client.start("pass") for _ in range(20)]
        ids.append(client.start(COLD + IS_SERVED + textwrap.dedent(code)))
        *_, result = map(client.result, ids)
        return "init forked" not in result.text and [result]

    return wait_for(burst, "a worker from the fork server", patience=3 * PATIENCE)[0]


@pytest.fixture
def connect(make_daemon):
    def connect(**keys):
        return make_daemon(default_profile(limits={"parallel": 1}, **keys)).start().client()

    return connect


@pytest.fixture
def client(connect):
    return connect()


def test_its_worker_is_like_any_other(client):
    ordinary = client.run(COLD + SURROUNDINGS).stdout
    assert served(client, SURROUNDINGS).stdout == ordinary

    seen = [served(client, "import os\nprint(hasattr(os, 'x'))\nos.x = 1").stdout for _ in range(3)]
    assert seen == [["False"]] * 3
    assert served(client, "import os\nos.abort()").exit_code == 134
    left = served(client, "import subprocess\nchild = subprocess.Popen(['sleep', '60'])")
    assert "sleep 60" in left.notices[0]


def test_its_worker_is_a_whole_fork(client):
    code = """
    import signal, threading
    main = threading.main_thread()
    signal.signal(signal.SIGUSR1, lambda *_: sys.exit(7))
    threading.Timer(0, signal.pthread_kill, (main.ident, signal.SIGUSR1)).start()
    threading.Event().wait(60)
    """
    assert served(client, code).exit_code == 7

    assert served(client, ROBUST_MUTEX + LOCK_AND_DIE).exit_code == 0
    owner_died = "import errno\nprint(errno.errorcode[libc.pthread_mutex_trylock(mutex)])"
    assert client.output(ROBUST_MUTEX + owner_died) == "EOWNERDEAD"


@pytest.mark.parametrize(
    "deed",
    [
        "os.kill(pid, signal.SIGKILL)",
        "os.kill(pid, signal.SIGSTOP)",
        "os.setpriority(os.PRIO_PROCESS, pid, 19)",
        "os.sched_setscheduler(pid, os.SCHED_IDLE, os.sched_param(0))",
        "resource.prlimit(pid, resource.RLIMIT_NOFILE, (100, 100))",
        "resource.prlimit(pid, resource.RLIMIT_NPROC, (100, 100))",
    ],
)
def test_what_code_does_to_it_reaches_no_later_call(client, deed):
    ordinary = client.output(COLD + SURROUNDINGS)
    code = f"""
    import resource, signal
    for pid in others():
        try:
            {deed}
        except ProcessLookupError:
            pass
    """
    assert served(client, OTHERS + textwrap.dedent(code)).exit_code == 0
    assert {client.output(COLD + SURROUNDINGS) for _ in range(10)} == {ordinary}


def test_a_call_that_lasts_has_the_sandbox_to_itself(client):
    code = """
    import time
    while others():
        time.sleep(0.01)
    """
    assert served(client, OTHERS + textwrap.dedent(code)).status == "success"


def test_each_of_its_workers_has_its_own_proxy(connect):
    client = connect(network={"allow": ["example.invalid"]})
    code = """
    import urllib.request
    urllib.request.urlopen("http://refused.invalid")
    """
    assert "403" in served(client, code).text


def test_preloaded_libraries_get_an_ordinary_fork(connect):
    client = connect(preload=["json"])
    ids = [client.start(COLD + IS_SERVED) for _ in range(60)]
    assert all("init forked" in client.result(id).text for id in ids)

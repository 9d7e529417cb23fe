"""Real container engines, each with a store and settings of its own, and the fixtures for them.

They hold IMAGE, and reach no registry. In the virtual machine, Podman is the user's rootless one.
The Kubernetes cluster is started around the tests, by `./bootstrap test --kubernetes`.
SANDBOXD_TEST_GVISOR names a Debian release to take gVisor from, in place of this machine's.
"""

import contextlib
import copy
import ctypes
import functools
import json
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest
from harness import PATIENCE, ROOT, descendants, proc_read, wait_for
from relay import Relay

IMAGE = "localhost/sandboxd-test"
SYSTEM_PATH = "/usr/sbin:/usr/bin:/sbin:/bin"
IN_VM = os.environ.get("SANDBOXD_RIG") == "vm"
CLUSTER = os.environ.get("SANDBOXD_CLUSTER")  # tests/rigs/cluster sets it
# Each stands for one container. It detaches from its engine, and so becomes the test's child.
MONITORS = "conmon", "containerd-shim"

PODMAN_SETTINGS = """
[containers]
# Podman's own are above what a process without CAP_SYS_RESOURCE may set.
default_ulimits = ["nofile=1024:1024", "nproc=4096:4096"]
[network]
network_config_dir = "{root}/networks"
[engine]
runtime = "runc"  # crun refuses hybrid cgroups
cgroup_manager = "cgroupfs"
events_logger = "file"
events_logfile_path = "{root}/events"
lock_type = "file"
tmp_dir = "{root}/tmp"
"""

PODMAN_STORAGE = """
[storage]
driver = "overlay"
graphroot = "{root}/store"
runroot = "{root}/run"
"""

PODMAN_REGISTRIES = """
unqualified-search-registries = []
[[registry]]
location = "docker.io"
blocked = true
[[registry]]
location = "127.0.0.1"
insecure = true
"""

# Docker writes to fixed places.
DOCKER_START = """
mount -t tmpfs tmpfs /run
mount -t tmpfs tmpfs /opt
"""

# It would raise sysctls.
DOCKER_AS_ROOT = """
mount --bind -o ro /proc/sys/kernel /proc/sys/kernel
mount --bind -o ro /proc/sys/fs /proc/sys/fs
exec dockerd --config-file "$0/daemon.json"
"""

# Its subordinate ids exist only in this mount namespace. Root's cache may be closed to the user.
DOCKER_ROOTLESS = """
echo nobody:200000:65536 >"$0/subordinates"
mount --bind "$0/subordinates" /etc/subuid
mount --bind "$0/subordinates" /etc/subgid
mount --bind "$1" /opt
chown nobody "$0"
export HOME="$0" XDG_RUNTIME_DIR=/run PATH="/opt/bin:/opt/sbin:$PATH"
exec setpriv --reuid=nobody --regid=nogroup --clear-groups \\
    rootlesskit --state-dir="$0/kit" --copy-up=/etc dockerd --config-file "$0/daemon.json"
"""


@functools.cache
def rig_files(rig="engine-files", *arguments):
    command = [ROOT / "tests/rigs" / rig, *arguments]
    return Path(subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout[:-1])


def monitors(pids):
    return {pid for pid in pids if proc_read(pid, "comm").strip() in MONITORS}


class Engine:
    """`env` leads a client, and so a daemon, to it. `profile` makes a daemon use it."""

    launch_verb = "run"

    def __init__(self, name, env):
        self.name = name
        self.env = env
        self.network = None  # its namespace, if it has one of its own
        self.profile = {"runtime": name, "image": IMAGE}

    def __call__(self, *arguments):
        """The output of a client command that must succeed."""
        done = subprocess.run(
            [self.name, *map(str, arguments)],
            env=self.env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=6 * PATIENCE,
        )
        assert done.returncode == 0, done
        return done.stdout

    def containers(self):
        """The names of all, running or not."""
        return set(self("ps", "--all", "--format={{.Names}}").split())

    def start_other(self, name):
        """Starts a container that is nothing to do with the daemon under test."""
        options = "--detach", "--network=none", "--stop-signal=KILL", "--pull=never"
        self("run", "--name", name, *options, IMAGE, "sleep", int(10 * PATIENCE))

    def clear(self):
        if names := self.containers():
            self("rm", "--force", *names)

    def leftovers(self):
        return self.containers()

    def ancestor(self):
        """The process that its containers descend from."""
        return os.getpid()

    def processes(self):
        """The host pids of what runs in its containers."""
        return descendants(*monitors(descendants(self.ancestor())))

    def is_launcher(self, pid):
        """Whether this is a client that carries a sandbox's stream."""
        words = proc_read(pid, "cmdline").split("\0")
        return Path(words[0]).name == self.name and self.launch_verb in words


class Cluster(Engine):
    """A daemon gets the rights of the shipped Role. Commands of the test's own are the admin's."""

    launch_verb = "exec"

    def __init__(self):
        self.root = Path(CLUSTER)
        env = {"PATH": os.environ["PATH"], "KUBECONFIG": str(self.root / "sandboxd.kubeconfig")}
        super().__init__("kubectl", env)
        self.profile["runtime"] = "kubernetes"

    def __call__(self, *arguments):
        admin = f"--kubeconfig={self.root}/admin.kubeconfig"
        return super().__call__(admin, f"--cache-dir={self.root}/cache", *arguments)

    def pods(self):
        pods = json.loads(self("get", "pods", "--output=json"))["items"]
        return {pod["metadata"]["name"]: pod for pod in pods}

    def containers(self):
        """Those that have ended stay on record until they are deleted, and do not count."""
        ended = "Succeeded", "Failed"
        return {name for name, pod in self.pods().items() if pod["status"]["phase"] not in ended}

    def clear(self):
        self("delete", "pods", "--all", "--force")

    def leftovers(self):
        """Deleting a pod takes the kubelet a moment, which is not waited for."""
        pods = self.pods().items()
        return {name for name, pod in pods if "deletionTimestamp" not in pod["metadata"]}

    def ancestor(self):
        return int((self.root / "node.pid").read_text())

    def processes(self):
        """Without the one that holds each pod's namespaces."""
        return {pid for pid in super().processes() if proc_read(pid, "comm") != "sleeper\n"}


@contextlib.contextmanager
def private_folder():
    root = Path(tempfile.mkdtemp(prefix="sbx-engine-", dir="/tmp"))
    try:
        yield root
    finally:
        points = [line.split()[1] for line in Path("/proc/self/mounts").read_text().splitlines()]
        for point in reversed(points):
            if point.startswith(f"{root}/"):
                ctypes.CDLL(None).umount(point.encode())
        shutil.rmtree(root)


@contextlib.contextmanager
def private_podman(images_of=None):
    with private_folder() as root:
        env = {"PATH": SYSTEM_PATH, "HOME": str(root)}
        for variable, text in (
            ("CONTAINERS_CONF", PODMAN_SETTINGS),
            ("CONTAINERS_STORAGE_CONF", PODMAN_STORAGE),
            ("CONTAINERS_REGISTRIES_CONF", PODMAN_REGISTRIES),
        ):
            env[variable] = str(root / variable.lower())
            Path(env[variable]).write_text(text.format(root=root))
        engine = Engine("podman", env)
        if images_of:
            store = Path(images_of.env["HOME"], "store")
            with open(env["CONTAINERS_STORAGE_CONF"], "a") as settings:
                settings.write(f'[storage.options]\nadditionalimagestores = ["{store}"]\n')
        else:
            engine("import", rig_files() / "image.tar", IMAGE)
        yield engine
        engine.clear()


def docker_settings(root, programs):
    suite = os.environ.get("SANDBOXD_TEST_GVISOR")
    gvisor = rig_files("gvisor-files", suite) / "usr" if suite else programs
    return {
        "data-root": f"{root}/data",
        "exec-root": f"{root}/exec",
        "pidfile": f"{root}/pid",
        "deprecated-key-path": f"{root}/key.json",
        "hosts": [f"unix://{root}/sock"],
        "cgroup-parent": f"/{root.name}",
        "exec-opts": ["native.cgroupdriver=cgroupfs"],
        "runtimes": {"runsc": {"path": f"{gvisor}/bin/runsc", "runtimeArgs": ["--network=none"]}},
        "bridge": "none",
        **dict.fromkeys(("iptables", "ip-forward", "ip-masq"), False),
    }


@contextlib.contextmanager
def private_docker(start=DOCKER_AS_ROOT):
    programs = rig_files() / "docker/usr"
    with private_folder() as root, open(root / "log", "w") as log:
        env = {
            "PATH": f"{programs}/bin:{programs}/sbin:{SYSTEM_PATH}",
            "DOCKER_HOST": f"unix://{root}/sock",
            "DOCKER_CONFIG": f"{root}/client",
        }
        (root / "daemon.json").write_text(json.dumps(docker_settings(root, programs)))
        command = ["unshare", "--net", "--mount", "sh", "-ec", DOCKER_START + start, root, programs]
        server = subprocess.Popen(command, env=env, stdout=log, stderr=log)
        try:
            wait_for(lambda: (root / "sock").exists() or server.poll() is not None, "Docker")
            assert server.poll() is None, (root / "log").read_text()
            engine = Engine("docker", env)
            engine.network = f"/proc/{server.pid}/ns/net"
            engine("import", rig_files() / "image.tar", IMAGE)
            yield engine
            engine.clear()
        finally:
            server.terminate()
            server.wait(PATIENCE)
            cgroups = Path("/sys/fs/cgroup")
            for cgroup in cgroups / root.name, *cgroups.glob(f"*/{root.name}"):
                with contextlib.suppress(OSError):
                    cgroup.rmdir()


def rootless_docker():
    if not (shutil.which("rootlesskit") and shutil.which("newuidmap")):
        pytest.skip("rig: ./bootstrap packages rootlesskit uidmap")
    return private_docker(DOCKER_ROOTLESS)


@contextlib.contextmanager
def remote_docker():
    with private_docker() as engine:
        with Relay(engine.env["DOCKER_HOST"].removeprefix("unix://")) as relay:
            remote = copy.copy(engine)
            remote.env = {**engine.env, "DOCKER_HOST": f"tcp://127.0.0.1:{relay.port}"}
            remote.relay = relay
            yield remote


def need_installed_docker():
    if not (IN_VM and shutil.which("dockerd", path=SYSTEM_PATH)):
        pytest.skip("rig: SANDBOXD_VM_WITH=docker ./bootstrap test --vm")


class UserDocker(Engine):
    """The virtual machine's rootless Docker. The user's systemd runs it, and gives it cgroups."""

    def __init__(self):
        need_installed_docker()
        socket = Path(os.environ["XDG_RUNTIME_DIR"], "docker.sock")
        super().__init__("docker", {"PATH": SYSTEM_PATH, "DOCKER_HOST": f"unix://{socket}"})
        subprocess.run(["systemctl", "--user", "start", "docker.service"], check=True)

    def ancestor(self):
        show = "systemctl", "show", "--value", "--property=MainPID", f"user@{os.getuid()}.service"
        return int(subprocess.check_output(show))


PRIVATE = {
    "podman": private_podman,
    "docker": private_docker,
    "rootless-docker": rootless_docker,
    "remote-docker": remote_docker,
}

# Each is started once, by the first test that needs it.
_running = {}


def shared(request, name):
    if name == "kubernetes":
        return Cluster() if CLUSTER else pytest.skip("rig: ./bootstrap test --kubernetes")
    if name == "gvisor":
        engine = copy.copy(shared(request, "docker"))
        engine.profile = {**engine.profile, "oci_runtime": "runsc", "limits": {"pids": 1024}}
        return engine
    if name == "user-docker":
        return UserDocker()
    if name == "podman" and IN_VM:
        engine = Engine(name, {key: os.environ[key] for key in ("PATH", "HOME", "XDG_RUNTIME_DIR")})
        engine.containers()  # starts the process that holds its user namespace, which is to stay
        return engine
    if os.geteuid() != 0:
        pytest.skip(f"rig: a private {name} needs root")
    if name not in _running:
        stack = contextlib.ExitStack()
        request.config.add_cleanup(stack.close)
        _running[name] = stack.enter_context(PRIVATE[name]())
    return _running[name]


def only(*names):
    """Marks a test as being for these runtimes alone."""

    def mark(test):
        test.engines = names
        return test

    return mark


class OnEngines:
    """Gives the tests of a class daemons on each engine in turn, which must end up empty."""

    engines = "podman", "docker"

    def pytest_generate_tests(self, metafunc):
        names = getattr(metafunc.function, "engines", self.engines)
        metafunc.parametrize("engine", names, indirect=True)

    @pytest.fixture
    def runtime(self, engine):
        # Containers are slow to start, so only tests that are about warm ones get them.
        return {**(engine.profile if engine else {}), "warm": 0}


def events(daemon, text):
    """The recorded events that hold this text."""
    rows = daemon.sql("SELECT detail FROM events WHERE instr(detail, ?) ORDER BY rowid", text)
    return [row["detail"] for row in rows]


def wait_for_event(daemon, text, count=1):
    wait_for(lambda: len(events(daemon, text)) >= count, f"the event {text!r}")

"""What is peculiar to pods. All but the first few need `./bootstrap test --kubernetes`."""

import contextlib
import errno
import json
import os
import signal
import subprocess
import tempfile

import engines
import pytest
import sites
import test_kept
from engines import events, wait_for_event
from harness import (
    MIB,
    PATIENCE,
    PYTHON,
    alive,
    default_profile,
    needs_root,
    proc_read,
    processes_named,
    wait_for,
)
from test_isolation import inside, syscall_number
from test_limits import STORM

pytestmark = pytest.mark.warm_pool

# Keeps what it was asked, and refuses.
RECORDER = f"""#!{PYTHON}
import json, os, sys
if "create" in sys.argv:
    with open(sys.argv[0] + ".json", "w") as record:
        json.dump([sys.argv[1:], json.load(sys.stdin)], record)
    sys.exit(os.environ.get("COMPLAINT", "refused by the recorder"))
"""

# Stands in for an admission webhook: runs CHANGE on the spec of each pod.
MUTATOR = f"""#!{PYTHON}
import json, os, subprocess, sys
command = ["kubectl", *sys.argv[1:]]
if "create" not in command:
    os.execvp("kubectl", command)
manifest = json.load(sys.stdin)
pod = manifest["spec"]
[ours] = pod["containers"]
other = dict(ours, name="mesh", command=["sleep", "60"], volumeMounts=[])
exec(os.environ["CHANGE"])
sys.exit(subprocess.run(command, input=json.dumps(manifest).encode()).returncode)
"""

VOLUME = """
pod["volumes"].append(dict(name="more", emptyDir=dict(medium={!r})))
ours["volumeMounts"].append(dict(name="more", mountPath={!r}))
"""

LISTEN = """
    import socket
    server = socket.create_server(("0.0.0.0", 8000))
    print(socket.gethostbyname("sandbox"))
"""


def stand_in(daemon, script):
    kubectl = daemon.root / "kubectl"
    kubectl.write_text(script)
    kubectl.chmod(0o755)
    return kubectl


@pytest.mark.parametrize(
    "keys, words",
    [
        ({"kubernetes": {"context": "a\n--namespace=b"}}, "context: remove the line break"),
        ({"mounts": ["/usr/share"]}, "a pod cannot see this host's files"),
        ({"oci_runtime": "runsc"}, "kubernetes.runtime_class"),
        ({"kubernetes": {"namespace": "My Team"}}, "is not a namespace"),
        ({"kubernetes": {"kubeconfig": "config"}}, "absolute path"),
        ({"kubernetes": {"node_selector": ["pool"]}}, "an object of strings"),
        ({"kubernetes": {"requests": {"cpu": 1}}}, 'did you mean "kubernetes.requests.cpus"'),
    ],
)
def test_bad_setting_is_named(unstarted, keys, words):
    unstarted.configure(default_profile(runtime="kubernetes", **keys))
    done = unstarted.ctl("config", "check")
    assert done.returncode != 0 and words in done.stderr, done


@pytest.mark.profile(runtime="kubernetes", warm=0, kubernetes={"kubectl": "/nowhere/kubectl"})
def test_missing_kubectl_and_host_workspace_are_explained(daemon, client):
    assert "/nowhere/kubectl was not found; install kubectl" in client.run("1").error
    assert "install kubectl" in daemon.pool()["error"]
    (daemon.home / "project").mkdir()
    done = daemon.ctl("run", "--workspace", daemon.home / "project", "-c", "1")
    assert done.returncode != 0 and "a pod cannot see this host's files" in done.stderr


@pytest.mark.parametrize(
    "complaint, words",
    [
        ("error: You must be logged in to the server (Unauthorized)", "credentials"),
        ('Error from server: admission webhook "a" denied the request: no', "refuses the pod"),
        ("Error in configuration: context was not found", "config is incomplete"),
        ("Error from server (InternalError): etcd is full", "has failed"),
    ],
)
def test_other_failures_are_not_called_an_unreachable_server(make_daemon, complaint, words):
    daemon = make_daemon(env={"COMPLAINT": complaint})
    settings = {"kubectl": str(stand_in(daemon, RECORDER))}
    daemon.configure(default_profile(runtime="kubernetes", warm=0, kubernetes=settings))
    assert words in daemon.start().client().run("1").error


def test_manifest_follows_the_profile(unstarted):
    kubectl = stand_in(unstarted, RECORDER)
    settings = {
        "kubectl": str(kubectl),
        "kubeconfig": "~/config",
        "context": "far",
        "namespace": "agents",
        "runtime_class": "kata",
        "node_selector": {"example.com/pool": "sandboxes"},
        "pull_secrets": ["registry"],
        "requests": {"memory": "100m", "cpus": 2},
    }
    keys = {"image": "science", "user": "7:8", "warm": 0, "env": {"TOKEN": "hunter2"}}
    limits = {"memory": "200m", "cpus": 1.5, "tmp": "2m", "workspace": "3m"}
    unstarted.configure(
        default_profile(runtime="kubernetes", kubernetes=settings, limits=limits, **keys)
    )
    assert "refused by the recorder" in unstarted.start().client().run("1").error

    arguments, manifest = json.loads(kubectl.with_suffix(".json").read_text())
    place = [f"--kubeconfig={unstarted.home}/config", "--context=far", "--namespace=agents"]
    assert arguments[:3] == place and "hunter2" not in json.dumps(manifest)
    labels = {"app.kubernetes.io/managed-by", "sandboxd.daemon", "sandboxd.host", "sandboxd.client"}
    assert manifest["metadata"]["labels"].keys() == labels
    pod = manifest["spec"]
    assert (pod["runtimeClassName"], pod["nodeSelector"]) == ("kata", settings["node_selector"])
    assert pod["imagePullSecrets"] == [{"name": "registry"}]
    assert not pod["automountServiceAccountToken"] and not pod["enableServiceLinks"]
    [toleration] = pod["tolerations"]
    assert toleration["key"].endswith("/unreachable") and toleration["tolerationSeconds"] == 10
    sizes = [volume["emptyDir"] for volume in pod["volumes"]]
    assert sizes == [{"medium": "Memory", "sizeLimit": str(n * MIB)} for n in (3, 2, 2, 2)]
    [container] = pod["containers"]
    assert container["image"] == "science"
    assert container["resources"] == {
        "limits": {"memory": str(200 * MIB), "cpu": "1500m"},
        "requests": {"memory": str(100 * MIB), "cpu": "1500m"},
    }
    assert container["securityContext"] == {
        "runAsNonRoot": True,
        "runAsUser": 7,
        "runAsGroup": 8,
        "allowPrivilegeEscalation": False,
        "readOnlyRootFilesystem": True,
        "capabilities": {"drop": ["ALL"]},
        "seccompProfile": {"type": "RuntimeDefault"},
    }


def kubectls_given(word):
    return [pid for pid in processes_named("kubectl") if str(word) in proc_read(pid, "cmdline")]


def lasts(kubectl):
    """Whether it carries a stream or watches for lost nodes."""
    return bool({"exec", "--watch"} & set(proc_read(kubectl, "cmdline").split("\0")))


def doctor(daemon):
    """Its exit status, and its checks by name. It takes longer than other commands."""
    process = daemon.spawn("sandboxctl", "doctor", "--json", stdout=subprocess.PIPE)
    checks = json.loads(process.communicate(timeout=6 * PATIENCE)[0])
    return process.returncode, {check["check"]: check for check in checks}


@contextlib.contextmanager
def applied(engine, kind, name, **fields):
    """An object of the cluster, for a while."""
    version = "node.k8s.io/v1" if kind == "RuntimeClass" else "v1"
    file = engine.root / "object.json"
    metadata = {"name": name}
    file.write_text(json.dumps(dict(apiVersion=version, kind=kind, metadata=metadata, **fields)))
    engine("create", "--filename", file)
    try:
        yield
    finally:
        engine("delete", kind, name)


@contextlib.contextmanager
def outage(engine):
    def answers():
        command = ["kubectl", f"--cache-dir={engine.root}/cache", "get", "pods"]
        return subprocess.run(command, env=engine.env, capture_output=True).returncode == 0

    (engine.root / "outage").touch()
    try:
        wait_for(lambda: not answers(), "the API server to go")
        yield
    finally:
        (engine.root / "outage").unlink()
        wait_for(answers, "the API server to be back")


@pytest.fixture
def claims(engine, tmp_path):
    """Offers one volume of the class "rig". Returns a function that lists the test's claims."""

    def names():
        return set(engine("get", "persistentvolumeclaims", "--output=name").split())

    node = {"key": "kubernetes.io/hostname", "operator": "Exists"}
    spec = {
        "storageClassName": "rig",
        "capacity": {"storage": "20Gi"},
        "accessModes": ["ReadWriteOnce"],
        "local": {"path": tempfile.mkdtemp(prefix="volume-", dir=engine.root)},
        "nodeAffinity": {"required": {"nodeSelectorTerms": [{"matchExpressions": [node]}]}},
    }
    volume = {"apiVersion": "v1", "kind": "PersistentVolume", "spec": spec}
    file = tmp_path / "volume.json"
    file.write_text(json.dumps({**volume, "metadata": {"generateName": "rig-"}}))
    before = names()
    engine("create", "--validate=false", f"--filename={file}")
    yield lambda: names() - before
    engine("delete", "persistentvolumeclaims", "--all", "--wait=false")


class TestCluster(engines.OnEngines):
    engines = ("kubernetes",)

    @pytest.fixture
    def pod(self, daemon, client):
        """The name of the client's."""
        client.output("open('kept', 'w').close()")
        return daemon.ctl_json("sessions")[0]["sandbox"]

    # Volume claims

    def test_kept_workspace_is_a_claim_that_outlasts_the_daemon(self, make_daemon, claims):
        daemon = make_daemon(default_profile(kubernetes={"storage_class": "rig"})).start()
        client = daemon.client(*test_kept.KEEP)
        client.output(test_kept.WRITE + "open('/sandbox/home/.gitconfig', 'w').write('# mine')")
        daemon.stop(signal.SIGKILL)
        daemon.start()
        assert client.output(test_kept.FIND) == "True True False"
        assert client.output("print(open('/sandbox/home/.gitconfig').read())") == "# mine"
        client.close()
        [claim] = claims()
        assert claim.endswith(daemon.ctl_json("workspace", "list")[0]["claim"])
        assert "volume claim" in daemon.ctl("workspace", "path", "work").stderr
        assert daemon.ctl("workspace", "delete", "work").returncode == 0
        wait_for(lambda: not claims(), "the claim to be deleted")

    def test_claim_of_a_throwaway_is_deleted_after_a_crash(self, make_daemon, claims):
        config = default_profile(disk=True, kubernetes={"storage_class": "rig"})
        daemon = make_daemon(config).start()
        daemon.client().output(test_kept.WRITE)
        assert len(claims()) == 1
        daemon.stop(signal.SIGKILL)
        daemon.start()
        wait_for(lambda: not claims(), "the claim to be deleted")

    @pytest.mark.profile(kubernetes={"storage_class": "absent", "schedule_timeout": 1})
    def test_claim_that_gets_no_volume_is_explained(self, daemon, claims):
        error = daemon.client(*test_kept.KEEP).run("1").error
        assert 'set the profile\'s "kubernetes.storage_class"' in error, error

    # What a pod gets

    def test_rig_grants_only_the_role_and_enforces_restricted(self, engine):
        command = ["kubectl", f"--cache-dir={engine.root}/cache"]
        for arguments, words in (
            (["get", "secrets"], "Forbidden"),
            (["run", "lax", f"--image={engines.IMAGE}"], 'violates PodSecurity "restricted'),
        ):
            done = subprocess.run(command + arguments, env=engine.env, capture_output=True)
            assert words in done.stderr.decode()

    def test_code_learns_nothing_of_the_cluster(self, client):
        code = """
            import subprocess
            subprocess.getoutput("env; cat /proc/*/environ /etc/resolv.conf /proc/mounts")
        """
        seen = inside(client, code)
        assert "KUBERNETES_SERVICE_HOST=\0" in seen
        assert "10.96." not in seen and "serviceaccount" not in seen

    def test_stream_stays_out_of_the_logs(self, engine, client, pod):
        assert client.run("import sys; print('out'); sys.exit('err')").stderr == ["err"]
        assert engine("logs", pod) == ""

    def test_no_file_on_the_nodes_disk_is_writable(self, client):
        code = """
            points = [line.split()[4] for line in open("/proc/self/mountinfo")]
            [p for p in points if os.path.isfile(p) and os.access(p, os.W_OK)]
        """
        assert inside(client, code) == []

    @pytest.mark.parametrize(
        "change, words",
        [
            ("pod['containers'].append(other)", "added the container mesh"),
            ("pod['initContainers'] = [dict(other, restartPolicy='Always')]", "container mesh"),
            (VOLUME.format("", "/my data"), "disk through /my data;"),
            (VOLUME.format("Memory", "/root"), "disk through /root/termination-log;"),
        ],
        ids=["sidecar", "native sidecar", "volume", "open root"],
    )
    def test_pod_that_is_given_more_is_refused(self, make_daemon, change, words):
        daemon = make_daemon(env={"CHANGE": change})
        daemon.configure(default_profile(kubernetes={"kubectl": str(stand_in(daemon, MUTATOR))}))
        assert words in daemon.start().client().run("1").error

    @pytest.mark.profile(warm=1)
    def test_pod_is_warmed_leased_once_and_deleted(self, engine, daemon):
        daemon.wait_warm()
        [warm] = engine.leftovers()
        client = daemon.client()
        client.output("1")
        assert daemon.ctl_json("sessions")[0]["sandbox"] == warm
        client.close()
        wait_for(lambda: warm not in engine.pods(), "the pod to be deleted")
        daemon.wait_warm()
        assert len(engine.leftovers()) == 1

    def test_usher_shrugs_off_signals_and_is_closed_to_code(self, client, pod):
        code = """
            pids = filter(str.isdigit, os.listdir("/proc"))
            [usher] = [pid for pid in pids if status(pid)["Name"] == "usher"]
            os.kill(int(usher), signal.SIGTERM)
            errno_of(open, f"/proc/{usher}/mem", "rb"), errno_of(open, f"/proc/{usher}/fd/1", "wb")
        """
        assert inside(client, code) == (errno.EACCES, errno.EACCES)
        assert client.output("import os; os.listdir()") == "['kept']"

    def test_sandbox_does_not_outlive_its_usher(self, client):
        held = client.hold()
        namespace = os.readlink(f"/proc/{held.init}/ns/pid")
        ushers = processes_named("usher")
        [usher] = [pid for pid in ushers if os.readlink(f"/proc/{pid}/ns/pid") == namespace]
        os.kill(usher, signal.SIGKILL)
        assert "its pod ended" in client.result(held.id).error

    # What the cluster does not promise

    def test_code_has_a_loopback_for_tcp_and_no_other_socket(self, client):
        code = f"""
            server = socket.create_server(("localhost", 0))
            socket.create_connection(server.getsockname()).sendall(b"hello")
            accepted, _ = server.accept()
            unbind = socket.SOL_SOCKET, socket.SO_BINDTODEVICE, b""
            new_listener = {syscall_number("seccomp")}, 1, 8, 0
            [
                accepted.recv(5),
                socket.socket(type=socket.SOCK_STREAM | socket.SOCK_NONBLOCK).getblocking(),
                os.get_inheritable(server.fileno()),
                errno_of(server.setsockopt, *unbind),
                errno_of(accepted.setsockopt, *unbind),
                syscall(*new_listener),
                errno_of(socket.socket, socket.AF_INET, socket.SOCK_DGRAM),
                errno_of(socket.socket, socket.AF_INET6),
            ]
        """
        refusals = [errno.EPERM] * 3 + [errno.EPROTONOSUPPORT, errno.EAFNOSUPPORT]
        assert inside(client, code) == [b"hello", False, False, *refusals]

    def test_guest_keeps_pods_apart_where_the_cluster_does_not(self, unstarted):
        unstarted.configure({"profiles": {"open": {"limits": {"loopback_only": False}}}})
        daemon = unstarted.start()
        fenced, listener, caller = (
            daemon.client(),
            *(daemon.client("--profile", "open") for _ in "ab"),
        )

        def connects(source, target):
            address = target.output(LISTEN, context="server"), 8000
            code = f"errno_of(socket.create_connection, {address}, 3)"
            outcome = inside(source, code + " == 0")
            target.output("server.close()", context="server")
            return outcome

        assert connects(caller, listener)
        assert not connects(fenced, listener) and not connects(caller, fenced)
        assert daemon.row(caller.run("1").run)["enforcement"].endswith(
            "network left to the cluster"
        )

    def test_allowed_host_is_reached_through_the_stream(self, unstarted):
        with sites.serving(lambda request: request.answer(b"hello")) as site:
            unstarted.configure(default_profile(network={"allow": [site.place]}))
            client = unstarted.start().client()
            code = f"import urllib.request as u; print(u.urlopen('{site.url}').read().decode())"
            assert client.output(code) == "hello"
            calls = [client.start("print(1)") for _ in range(200)]  # each worker gets a listener
            assert {client.result(call).text for call in calls} == {"1\n"}

    @needs_root
    @pytest.mark.profile(users=["*"])
    def test_another_user_cannot_lift_the_filter(self, unstarted):
        unstarted.socket.parent.mkdir(mode=0o755)
        daemon = unstarted.start()
        process = daemon.spawn("sandboxctl", "doctor", user=12345, stdout=subprocess.PIPE)
        assert b"as the daemon's owner" in process.communicate(timeout=6 * PATIENCE)[0]
        rows = daemon.sql("SELECT DISTINCT enforcement FROM runs")
        assert [row["enforcement"].split(", ")[-1] for row in rows] == ["network by seccomp"]

    @pytest.mark.limits(pids=24)
    def test_fork_storm_is_sampled_and_stopped_whole(self, daemon, client, pod):
        result = client.run(STORM)
        assert (result.status, result.breaches) == ("error", ["pids"])
        assert processes_named(f"storm-{os.getpid()}") == []
        assert daemon.sql("SELECT source FROM breaches") == [{"source": "guest"}]
        assert client.output("import os; os.listdir()") == "['kept']"

    @pytest.mark.profile(require_cgroups=True)
    def test_require_cgroups_refuses_a_pod(self, client):
        assert "pids sampled" in client.run("1").error

    def test_doctor_finds_out_what_the_cluster_enforces(self, daemon):
        status, checks = doctor(daemon)
        assert status == 0, checks
        warnings = {name for name, check in checks.items() if check["status"] != "ok"}
        assert warnings == {"enforcement", "pod_network"}
        assert 280 < int(checks["pod_pids"]["detail"].split()[-2]) < 300

    @pytest.mark.limits(loopback_only=False)
    def test_doctor_fails_a_profile_that_relies_on_an_unenforced_policy(self, daemon):
        status, checks = doctor(daemon)
        assert (status, checks["network"]["status"]) == (1, "failed")

        # A routing rule in the cluster's namespace stands in for a plugin that enforces it.
        rule = "from 10.244.0.0/24 to 10.244.0.0/24 blackhole".split()
        subprocess.run(["ip", "rule", "add", *rule], check=True)
        try:
            status, checks = doctor(daemon)
        finally:
            subprocess.run(["ip", "rule", "delete", *rule], check=True)
        assert (status, checks["network"]["status"], checks["pod_network"]["status"]) == (
            0,
            "ok",
            "ok",
        )

    # Failures

    @pytest.mark.parametrize("how", ["deleted", "evicted"])
    def test_lost_pod_is_explained_and_replaced(self, engine, client, pod, how):
        held = client.hold()
        if how == "deleted":
            engine("delete", "pod", pod, "--wait=false")
        else:
            file = engine.root / "eviction.json"
            eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod}}
            file.write_text(json.dumps(eviction))
            path = f"/api/v1/namespaces/sandboxd/pods/{pod}/eviction"
            engine("create", "--raw", path, "--filename", file)
        error = client.result(held.id).error
        assert "its pod was" in error and how in error
        assert client.run("import os; os.listdir()").stdout == ["[]"]

    def test_broken_connection_is_called_that(self, client, pod):
        held = client.hold()
        [launcher] = kubectls_given(pod)
        os.kill(launcher, signal.SIGKILL)
        assert "the connection to its pod broke" in client.result(held.id).error

    @pytest.mark.profile(warm=1)
    def test_deleted_warm_pod_is_replaced(self, engine, daemon):
        daemon.wait_warm()
        engine("delete", "pods", *engine.leftovers(), "--grace-period=0", "--force")
        wait_for_event(daemon, "died: its pod was deleted")
        daemon.wait_warm()

    @pytest.mark.limits(memory="64m")
    def test_pod_killed_for_memory_is_a_breach(self, client):
        """As any OOM kill is on cgroup v2. Here it takes making init the kernel's first choice."""
        held = client.hold()
        with open(f"/proc/{held.init}/oom_score_adj", "w") as score:
            score.write("1000")
        # Memory that belongs to no process, and is in no folder that init watches.
        client.start("""
            import os
            os.dup2(os.memfd_create("big"), 1)
            os.execlp("head", "head", "-c", "100M", "/dev/zero")
        """)
        result = client.result(held.id)
        assert "killed for lack of memory" in result.text and result.breaches == ["memory"]

    @pytest.mark.profile(warm=1, kubernetes={"node_selector": {"pool": "a"}, "schedule_timeout": 1})
    def test_pod_that_cannot_be_scheduled(self, engine, daemon, client):
        error = client.run("1").error
        assert "cannot be scheduled" in error and "didn't match" in error, error
        engine("label", "nodes", "--all", "pool=a")
        try:
            daemon.wait_warm()
        finally:
            engine("label", "nodes", "--all", "pool-")
        assert events(daemon, "start again") and client.output("1") == "1"

    @pytest.mark.parametrize(
        "keys, words",
        [
            ({"image": "127.0.0.1:1/absent"}, "cannot pull the image 127.0.0.1:1/absent"),
            ({"python": "python2"}, "has no python2"),
            ({"preload": ["absent"]}, "cannot preload absent"),
            ({"kubernetes": {"namespace": "default"}}, "bind the Role"),
            ({"kubernetes": {"context": "absent"}}, 'correct "kubernetes.context"'),
            ({"kubernetes": {"runtime_class": "absent"}}, 'check "kubernetes.runtime_class"'),
        ],
        ids=["image", "python", "preload", "namespace", "context", "runtime class"],
    )
    def test_pod_that_cannot_start(self, unstarted, keys, words):
        unstarted.configure(default_profile(**keys))
        error = unstarted.start().client().run("1").error
        assert words in error and words in unstarted.pool()["error"], error

    def test_exceeded_quota(self, engine, unstarted):
        unstarted.configure(default_profile(warm=1))
        with applied(engine, "ResourceQuota", "none", spec={"hard": {"pods": "0"}}):
            wait_for(lambda: "used" in engine("get", "quota", "--output=json"), "the quota")
            daemon = unstarted.start()
            assert "quota is used up" in daemon.client().run("1").error
        daemon.wait_warm()
        assert len(events(daemon, "failed to start")) == 1

    @pytest.mark.profile(warm=1)
    def test_api_server_that_goes_away(self, engine, daemon, client, pod):
        held = client.hold()
        with outage(engine):
            assert "API server cannot be reached" in client.result(held.id).error
            wait_for(lambda: not alive(held.init), "the guest to end by itself")
            assert "API server cannot be reached" in client.run("1").error
        assert client.output("1") == "1"
        daemon.wait_warm()
        wait_for(lambda: pod not in engine.pods(), "the lost pod to be swept")

    def test_dead_daemons_pods_end_and_only_they_are_swept(self, engine, make_daemon):
        daemon, other = make_daemon().start(), make_daemon().start()
        spared, client = other.client(), daemon.client()
        spared.output("open('kept', 'w').close()")
        held = client.hold()
        pod = daemon.ctl_json("sessions")[0]["sandbox"]
        # With nobody reading, its init is stuck in a write when the daemon dies.
        client.start("import time; time.sleep(0.5); print('x' * (60 << 20))")
        wait_for(lambda: daemon.status()["running"] == 2, "the flood's call")
        os.kill(daemon.process.pid, signal.SIGSTOP)
        wait_for(lambda: "pipe_write" in proc_read(held.init, "wchan"), "the flood")
        daemon.stop(signal.SIGKILL)
        wait_for(lambda: pod not in engine.containers(), "the pod to end")

        daemon.configure(default_profile(runtime="bwrap", image=""))
        daemon.start()
        wait_for(lambda: pod not in engine.pods(), "the pod to be swept")
        assert spared.output("import os; os.listdir()") == "['kept']"

    def test_sweep_spares_pods_that_another_profile_has_in_the_namespace(self, engine, unstarted):
        config = unstarted.root / "kubeconfig"
        unstarted.configure({"profiles": {"alias": {"kubernetes": {"kubeconfig": str(config)}}}})
        daemon = unstarted.start()
        client, alias = daemon.client(), daemon.client("--profile", "alias")
        client.output("open('kept', 'w').close()")
        assert alias.run("1").error  # and so does the deletion, which calls for a sweep
        wait_for(lambda: not kubectls_given(config), "the deletion to fail")
        config.symlink_to(engine.env["KUBECONFIG"])
        assert alias.output("1") == "1"
        wait_for(lambda: all(map(lasts, kubectls_given(config))), "the sweep to end")
        assert len(engine.leftovers()) == 2 and not events(daemon, "sweeping")
        assert client.output("import os; os.listdir()") == "['kept']"

    @pytest.mark.profile(kubernetes={"runtime_class": "gvisor"})
    @pytest.mark.config(profiles={"online": {"network": {"allow": ["host.invalid"]}}})
    def test_gvisor(self, engine, daemon, client):
        with applied(engine, "RuntimeClass", "gvisor", handler="runsc"):
            result = client.run("import socket; socket.socket()")
            refused = daemon.client("--profile", "online").run("1")
        client.close()
        engine.clear()  # the rig's shim cannot always stop such a pod
        assert "network.allow needs a loopback" in refused.error
        assert "Address family not supported" in result.text, result
        assert daemon.row(result.run)["enforcement"].endswith("network by seccomp, no loopback")

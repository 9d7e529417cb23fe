"""What only Podman and Docker have: images, labels, and an engine that can fail."""

import ctypes
import errno
import io
import json
import os
import shutil
import signal
import subprocess
import tarfile
from pathlib import Path

import engines
import pytest
from engines import IMAGE, events, only, wait_for_event
from harness import (
    PATIENCE,
    alive,
    cgroup_limits,
    cpu_quota,
    default_profile,
    needs_root,
    run_params,
    scaled,
    wait_for,
)
from registry import registry_for
from test_isolation import inside

needs_private_engine = pytest.mark.skipif(engines.IN_VM, reason="rig: needs a private engine")


def put_in_front(daemon, name, script):
    """Puts a shell script first on the daemon's PATH."""
    folder = daemon.root / "front"
    folder.mkdir(exist_ok=True)
    (folder / name).write_text(f"#!/bin/sh\n{script}\n")
    (folder / name).chmod(0o755)
    daemon.env["PATH"] = f"{folder}:{daemon.env['PATH']}"


def without(program):
    """For preexec_fn: hides a program from that process and its children alone."""
    new_mounts, bind, private_recursive = 0x20000, 0x1000, 0x44000
    libc = ctypes.CDLL(None)

    def hide():
        assert libc.unshare(new_mounts) == 0
        assert libc.mount(None, b"/", None, private_recursive, None) == 0
        for path in (Path(folder, program) for folder in ("/usr/local/bin", "/usr/bin")):
            assert not path.exists() or libc.mount(b"/dev/null", bytes(path), None, bind, None) == 0

    return hide


def test_daemon_that_needs_no_engine_runs_none(make_daemon):
    daemon = make_daemon({"idle_timeout": scaled(0.1)})
    for name in "podman", "docker":
        put_in_front(daemon, name, f"touch {daemon.root}/ran")
    for round in 1, 2:
        daemon.start().client().output("1")
        wait_for_event(daemon, "parked", round)
        assert daemon.stop() == 0
    assert not (daemon.root / "ran").exists()


@pytest.mark.profile(runtime="bwrap")
def test_bubblewrap_does_not_ignore_a_sessions_image(daemon):
    client = daemon.client(env={"MCP_BRIDGE_IMAGE": "x"}, handshake=False)
    assert "image: the bwrap runtime cannot run x" in client.handshake()["error"]["message"]


class TestEngines(engines.OnEngines):
    def test_container_is_labelled_unlogged_and_removed_on_release(self, client, engine):
        client.output("1")
        [name] = engine.containers()
        [container] = json.loads(engine("inspect", name))
        assert "sandboxd.daemon" in container["Config"]["Labels"]
        assert container["HostConfig"]["LogConfig"]["Type"] == "none"
        assert container["HostConfig"]["MemorySwap"] == container["HostConfig"]["Memory"] > 0
        client.close()
        wait_for(lambda: not engine.containers(), "the container to go")

    def test_leftovers_are_swept_and_others_are_not(self, daemon, make_daemon, engine):
        neighbour = make_daemon().start()
        theirs = neighbour.client()
        theirs.output("open('mine', 'w').close()")
        engine.start_other("bystander")
        others = engine.containers()
        held = daemon.client().hold()
        os.kill(held.init, signal.SIGSTOP)  # so that it cannot end by itself
        daemon.stop(signal.SIGKILL)
        assert engine.containers() > others
        daemon.start()
        wait_for(lambda: engine.containers() == others, "the sweep")
        assert events(daemon, "sweeping 1 leftover")
        assert theirs.output("import os; os.listdir()") == "['mine']"
        engine("rm", "--force", "bystander")

    @pytest.mark.limits(cpus=0.2)
    def test_init_that_is_slow_to_stop_a_run_gets_the_quota_in_longer_periods(self, client):
        def other_limits():
            return {name: text for name, text in cgroup_limits(init).items() if "cpu" not in name}

        held = client.hold()
        init = held.init
        before = other_limits()
        assert cpu_quota(init) == (20_000, 100_000)
        os.kill(init, signal.SIGSTOP)  # as if it got none of the quota
        client.cancel(held.id)
        wait_for(lambda: cpu_quota(init) == (200_000, 1_000_000), "a longer period")
        os.kill(init, signal.SIGCONT)
        wait_for(lambda: not alive(held.child), "the run to be stopped")
        assert client.hold().init == init and other_limits() == before

    @needs_private_engine
    def test_missing_image_is_pulled_once_off_the_clock(self, make_daemon, engine):
        with registry_for(engine) as registry:
            profiles = {
                "default": {"image": registry.image},
                "data": {"mounts": ["/usr/lib:/volume"]},
            }
            daemon = make_daemon({"profiles": profiles}).start()
            client, other = daemon.client(), daemon.client()
            registry.has_image = False
            assert "cannot pull the image" in client.run("1").error

            registry.has_image = True
            params = {**run_params("1", timeout=scaled(1)), "_meta": {"progressToken": "p"}}
            first, second = client.send("tools/call", params), other.start("2")
            wait_for(lambda: registry.downloads, "the download")
            for _ in range(3):  # they come a second apart, so this outlasts the timeout
                note = client.take(lambda m: "Pulling" in m.get("params", {}).get("message", ""))
            assert registry.image in note["params"]["message"]
            assert f"Pulling {registry.image}" in daemon.ctl("status").stdout
            registry.gate.set()
            wait_for(lambda: " pulled " in daemon.log(), "the image to be unpacked", 6 * PATIENCE)
            assert (client.result(first).text, other.result(second).text) == ("1\n", "2\n")
            assert (registry.downloads, len(events(daemon, " pulled "))) == (1, 1)

        # Its entrypoint, user, working folder and volumes have no effect.
        code = (
            "os.getuid(), os.listdir(), errno_of(open, 'a', 'w'), errno_of(open, '/volume/a', 'w')"
        )
        assert inside(client, code) == (65534, [], 0, errno.EROFS)
        assert "os-release" in inside(daemon.client("--profile", "data"), "os.listdir('/volume')")

    @needs_private_engine
    def test_default_image(self, make_daemon, engine):
        engine("tag", IMAGE, "docker.io/library/python:3.14-slim")
        assert make_daemon(default_profile(image="")).start().client().output("1") == "1"

    def test_image_without_python_is_explained_until_it_is_replaced(self, unstarted, engine):
        with tarfile.open(unstarted.root / "bare.tar", "w") as tar:
            tar.addfile(tarfile.TarInfo("empty"), io.BytesIO())
        engine("import", unstarted.root / "bare.tar", "localhost/changing")
        unstarted.configure(default_profile(image="localhost/changing"))
        client = unstarted.start().client()
        assert "localhost/changing has no python3; name an image" in client.run("1").error
        engine("tag", IMAGE, "localhost/changing")
        assert client.output("1") == "1"

    @needs_root
    def test_missing_engine_is_explained_until_it_is_installed(self, unstarted, engine):
        real = shutil.which(engine.name, path=engine.env["PATH"])
        unstarted.env["PATH"] = f"{unstarted.root}:/usr/sbin:/usr/bin"
        client = unstarted.start(preexec_fn=without(engine.name)).client()
        assert f"{engine.name} was not found; install" in client.run("1").error
        shutil.copy(real, unstarted.root)
        assert client.output("1") == "1"

    @only("docker")
    def test_engine_that_is_down_is_explained_until_it_is_back(self, unstarted, engine):
        link = unstarted.root / "docker.sock"
        daemon = unstarted.start(env={"DOCKER_HOST": f"unix://{link}"})
        for _ in "never reached", "reached before":
            client = daemon.client()
            error = client.run("1").error
            assert "docker is not answering" in error and "start Docker" in error
            link.symlink_to(engine.env["DOCKER_HOST"].removeprefix("unix://"))
            assert client.output("1") == "1"
            link.unlink()
        link.symlink_to(engine.env["DOCKER_HOST"].removeprefix("unix://"))

    @only("podman")
    def test_limit_that_the_engine_drops_is_found_out(self, make_daemon):
        daemon = make_daemon({"profiles": {"strict": {"require_cgroups": True}}})
        script = """
            for word; do
                shift
                case $word in --memory*) echo WARN: discarded >&2;; *) set -- "$@" "$word";; esac
            done
            exec /usr/bin/podman "$@"
        """
        put_in_front(daemon, "podman", script)
        result = daemon.start().client().run("bytearray(600 << 20)")
        assert result.breaches == ["memory"] and "discarded" not in str(result.raw)
        assert "memory by rlimits" in daemon.row(result.run)["enforcement"]
        assert "did not apply every limit" in daemon.client("--profile", "strict").run("1").error

    @needs_private_engine
    @only("podman")
    def test_containers_conf_adds_nothing(self, unstarted, engine):
        root = unstarted.root
        (root / "hooks").mkdir()
        hook = {"path": "/usr/bin/touch", "args": ["touch", str(root / "hooked")]}
        rule = {"version": "1.0.0", "hook": hook, "when": {"always": True}, "stages": ["prestart"]}
        (root / "hooks/hook.json").write_text(json.dumps(rule))
        extras = f"""[ "containers" ]  # it's [mine]
            volumes = [
                "{root}/hooks:/extra",  # ] "
            ]
            mounts = ["type=bind,source={root}/hooks,target=/extra2"]
            'devices' = ["/dev/zero:/dev/extra"]
            env = ["TOKEN=hunter2", '''QUOTE="\n[engine]''', "B=\\"]#"]
            env_host = true
            privileged = true
            init = true
            default_capabilities = ["SYS_ADMIN"]
            seccomp_profile = "unconfined"
            pidns = "host"
            ipcns = "host"
            utsns = "host"
            userns = "auto"
        """
        settings = Path(engine.env["CONTAINERS_CONF"]).read_text().replace("[containers]", extras)
        (root / "containers.conf").write_text(f'{settings}hooks_dir = ["{root}/hooks"]\n')
        env = {"CONTAINERS_CONF": str(root / "containers.conf"), "HOSTS": "hunter2"}
        client = unstarted.start(env=env).client()
        assert (
            inside(client, "[p for p in os.listdir('/') + os.listdir('/dev') if 'extra' in p]")
            == []
        )
        assert "hunter2" not in inside(client, "open('/proc/self/environ').read()")
        status = inside(client, "open('/proc/self/status').read()")
        assert "CapBnd:\t0000000000000000" in status and "Seccomp_filters:\t2" in status
        assert not (root / "hooked").exists()
        for kind in "pid", "ipc", "uts":
            link = f"/proc/self/ns/{kind}"
            assert inside(client, f"os.readlink({link!r})") != os.readlink(link)
        # The settings that the engine needs are kept.
        assert inside(client, "__import__('resource').getrlimit(7)[1]") == 1024

    @needs_private_engine
    def test_what_the_engine_adds_anyway_is_refused(self, unstarted, engine):
        real = shutil.which(engine.name, path=engine.env["PATH"])
        (unstarted.root / "empty").mkdir()
        extras = f"--volume={unstarted.root}/empty:/extra --cap-add=KILL"
        extras += " --device=/dev/zero:/dev/more/extra"
        script = f"""
            for word; do
                shift
                case $word in --rm) set -- "$@" --rm {extras};; *) set -- "$@" "$word";; esac
            done
            exec {real} "$@"
        """
        put_in_front(unstarted, engine.name, script)
        error = unstarted.start().client().run("1").error
        assert "not name: the mount /extra, the device /dev/more/extra, capabilities;" in error
        assert "containers.conf" in error

    def test_proxy_passwords_stay_outside(self, unstarted):
        proxy = "http://user:hunter2@127.0.0.1:9"
        (unstarted.home / "config.json").write_text(
            json.dumps({"proxies": {"default": {"httpProxy": proxy}}})
        )
        env = {"http_proxy": proxy, "DOCKER_CONFIG": str(unstarted.home)}
        seen = inside(unstarted.start(env=env).client(), "open('/proc/self/environ').read()")
        assert "PYTHONHASHSEED" in seen and "hunter2" not in seen

    def test_workspace_folder_only_where_files_stay_its_owners(self, unstarted):
        owner = os.geteuid() or 12345
        folder = unstarted.root / "project"
        folder.mkdir()
        os.chown(folder, owner, os.getegid() or owner)
        daemon = unstarted.start()
        env = {}
        if os.geteuid() == 0:
            error = daemon.client("--workspace", folder).run("1").error
            assert "would not belong to the folder's owner" in error and str(owner) in error
            env = {"MCP_BRIDGE_CONTAINER_USER": str(owner)}
        code = "open('made', 'w').close(); errno_of(os.chmod, 'made', 0o4755)"
        assert inside(daemon.client("--workspace", folder, env=env), code) == errno.EPERM
        assert (folder / "made").stat().st_uid == owner
        code = "os.listdir(), errno_of(open, 'more', 'w')"
        assert inside(daemon.client("--workspace", f"{folder}:ro"), code) == (["made"], errno.EROFS)

    @needs_root
    @only("podman")
    def test_mounts_that_an_engine_would_get_wrong_are_refused(self, unstarted):
        outer, comma = unstarted.root / "outer", unstarted.root / "a,target=b"
        (outer / "inner").mkdir(parents=True)
        comma.mkdir()
        profiles = {"outer": {"mounts": [str(outer)]}, "comma": {"mounts": [str(comma)]}}
        unstarted.configure({"profiles": profiles})
        daemon = unstarted.start()
        assert "no comma" in daemon.client("--profile", "comma").run("1").error
        subprocess.run(["mount", "-t", "tmpfs", "-o", "size=4k", "-", outer / "inner"], check=True)
        try:
            assert "is mounted inside it" in daemon.client("--profile", "outer").run("1").error
        finally:
            subprocess.run(["umount", outer / "inner"], check=True)

    @only("docker")
    @pytest.mark.profile(oci_runtime="runsc", limits={"memory": "128m"})
    def test_gvisor(self, daemon, client):
        result = client.run("import subprocess; subprocess.getoutput('dmesg; uname -r')")
        assert result.status == "success", result
        assert "4.4.0" in result.text  # the kernel that gVisor says it is
        assert daemon.row(result.run)["enforcement"] == "rlimits"  # it hides the cgroup
        assert client.run("len(b'x' * (256 << 20))").status == "error"
        assert client.run("while True: pass", timeout=scaled(0.3)).status == "timeout"
        assert client.output("1") == "1"

    @pytest.mark.profile(oci_runtime="no-such-runtime")
    def test_unknown_oci_runtime_is_explained(self, client):
        assert '"oci_runtime", no-such-runtime, is installed' in client.run("1").error

"""The podman machine's life. Only the `podman machine` verbs are a stand-in; the engine is real."""

import json
import socket
import subprocess

import engines
import pytest
from engines import events, wait_for_event
from harness import PATIENCE, ROOT, default_profile, scaled, wait_for

pytestmark = pytest.mark.warm_pool

NAME = "podman-machine-default"
IDLE = {"idle_timeout": scaled(0.3)}

CLIENT = f"""#!/bin/sh
[ "$1" != machine ] || {{ shift; exec '{ROOT}/tests/rigs/podman-machine' "$@"; }}
exec /usr/bin/podman "$@"
"""


class Machine:
    def __init__(self, folder, inside, inside_as_root, version):
        self.folder = folder
        self.root_engine = inside_as_root
        services = {NAME: inside.env, f"{NAME}-root": inside_as_root.env}
        (folder / "settings.json").write_text(json.dumps({"version": version, "env": services}))
        (folder / "calls").touch()
        (folder / "containers.conf").touch()
        (folder / "podman").write_text(CLIENT)
        (folder / "podman").chmod(0o755)
        self.env = {
            "PATH": f"{folder}:{engines.SYSTEM_PATH}",
            "MACHINE_FOLDER": str(folder),
            "CONTAINERS_CONF": str(folder / "containers.conf"),
            "CONTAINERS_STORAGE_CONF": inside.env["CONTAINERS_STORAGE_CONF"],
        }

    def __call__(self, verb):
        subprocess.run([self.folder / "podman", "machine", verb], env=self.env, check=True)

    def calls(self):
        return (self.folder / "calls").read_text().split()

    def hold(self, verb):
        gate = self.folder / f"hold-{verb}"
        gate.touch()
        return gate


@pytest.mark.skipif(engines.IN_VM, reason="rig: needs a private Podman")
@engines.only("podman")
class TestMachine(engines.OnEngines):
    @pytest.fixture
    def version(self):
        return 5

    @pytest.fixture
    def machine(self, make_daemon, engine, version):
        with (
            engines.private_folder() as folder,
            engines.private_podman(images_of=engine) as as_root,
        ):
            machine = Machine(folder, engine, as_root, version)
            machine.daemons = []
            try:
                yield machine
            finally:
                for gate in folder.glob("hold-*"):
                    gate.unlink()
                for daemon in machine.daemons:
                    assert not daemon.pid or daemon.stop() == 0
                if (folder / "state").exists():
                    machine("stop")

    @pytest.fixture
    def start(self, make_daemon, machine):
        """Starts a daemon whose Podman is a client of the machine."""

        def start(config=None, env=None):
            env = {**machine.env, **(env or {"CONTAINER_CONNECTION": NAME})}
            machine.daemons.append(make_daemon(config, env=env))
            return machine.daemons[-1].start()

        return start

    def test_machine_is_created_started_stopped_and_woken(self, start, machine):
        daemon = start({**IDLE, **default_profile(create_machine=True)})
        client = daemon.client()
        client.output("open('kept', 'wb').write(bytes(range(256)))")
        wait_for_event(daemon, "stopped the podman machine")
        steps = [event.split()[0] for event in events(daemon, "podman machine")]
        assert steps == ["creating", "created", "starting", "started", "stopping", "stopped"]
        assert client.output("open('kept', 'rb').read() == bytes(range(256))") == "True"
        assert machine.calls()[:4] == ["init", "start", "stop", "start"]

    def test_machine_is_not_created_unasked(self, start, machine):
        assert "create_machine" in start().client().run("1").error
        assert machine.calls() == []

    def test_call_in_the_middle_of_the_stop_waits_and_wakes_it(self, start, machine):
        machine("init")
        settings = machine.folder / "containers.conf"
        settings.write_text(settings.read_text().replace("[engine]", "[engine]\nremote = true", 1))
        gate = machine.hold("stop")
        daemon = start(IDLE, env={"LANG": "C"})  # by way of the default connection
        client = daemon.client()
        client.output("1")
        wait_for(lambda: "stop" in machine.calls(), "the stop to begin")
        call = client.start("2")
        wait_for(lambda: "stopping" in daemon.pool().get("progress", ""), "the call to wait")
        assert machine.calls() == ["init", "start", "stop"]
        gate.unlink()
        assert client.result(call).stdout == ["2"]

    @pytest.mark.parametrize("version", [4, 5])
    def test_start_by_someone_else_is_waited_for(self, start, machine):
        machine("init")
        gate = machine.hold("start")
        other = subprocess.Popen([machine.folder / "podman", "machine", "start"], env=machine.env)
        wait_for(lambda: (machine.folder / "state").read_text() == "starting", "its start")
        daemon = start()
        client = daemon.client()
        call = client.start("1")
        wait_for(lambda: "waiting" in daemon.pool().get("progress", ""), "the call to wait")
        gate.unlink()
        assert client.result(call).stdout == ["1"]
        assert (other.wait(PATIENCE), machine.calls()) == (0, ["init", "start"])

    @pytest.mark.parametrize("whose", ["user", "root"])
    def test_others_containers_keep_it_running(self, start, machine, engine, whose):
        machine("init")
        holder = engine if whose == "user" else machine.root_engine
        holder.start_other("theirs")
        daemon = start(IDLE)
        daemon.client().output("1")
        wait_for_event(daemon, "other containers are running")
        assert machine.calls() == ["init", "start"]
        holder("rm", "--force", "theirs")
        wait_for_event(daemon, "stopped the podman machine")

    @pytest.mark.parametrize("restarted_by_user", [False, True])
    def test_only_its_own_start_is_undone_even_after_a_restart(
        self, start, machine, restarted_by_user
    ):
        machine("init")
        daemon = start()
        daemon.client().output("1")
        assert daemon.stop() == 0
        if restarted_by_user:
            machine("stop")
            machine("start")
        daemon.configure(IDLE)
        daemon.start().client().output("1")
        wait_for_event(
            daemon, "someone else started" if restarted_by_user else "stopped the podman"
        )
        assert machine.calls()[-1] == ("start" if restarted_by_user else "stop")

    def test_machine_that_the_user_started_is_left_running(self, start, machine):
        machine("init")
        machine("start")
        daemon = start(IDLE)
        daemon.client().output("1")
        wait_for_event(daemon, "someone else started")
        assert machine.calls() == ["init", "start"]

    def test_build_keeps_it_running(self, start, machine, engine):
        machine("init")
        context = machine.folder / "context"
        context.mkdir()
        wait = (
            f"for i in $(seq {int(PATIENCE * 10)}); do [ -e /gate/open ] && break; sleep .1; done"
        )
        (context / "Containerfile").write_text(f"FROM {engines.IMAGE}\nRUN : >/gate/in; {wait}\n")
        options = "--network=none", "--pull-never", f"-v={context}:/gate"
        with subprocess.Popen(["podman", "build", *options, context], env=engine.env) as build:
            wait_for(lambda: (context / "in").exists(), "the build")
            daemon = start(IDLE)
            daemon.client().output("1")
            wait_for_event(daemon, "or a build is")
            assert machine.calls() == ["init", "start"]
            (context / "open").touch()
        assert build.returncode == 0
        wait_for_event(daemon, "stopped the podman machine")

    def test_connected_client_keeps_it_running(self, start, machine):
        machine("init")
        daemon = start(IDLE)
        client = daemon.client()
        with socket.socket(socket.AF_UNIX) as puller:
            client.start("1")
            path = str(machine.folder / f"{NAME}.sock")
            wait_for(lambda: puller.connect_ex(path) == 0, "the machine")
            wait_for_event(daemon, "another client is connected")
            assert machine.calls() == ["init", "start"]
        wait_for_event(daemon, "stopped the podman machine")

    def test_failed_start_is_explained_and_tried_again(self, start, machine):
        machine("init")
        (machine.folder / "fail-start").touch()
        client = start().client()
        error = client.run("1").error
        assert "qemu exited" in error and "podman machine start" in error
        (machine.folder / "fail-start").unlink()
        assert client.output("1") == "1"

    def test_other_remote_engine_is_used_as_it_is(self, start, machine):
        machine("init")
        alias = machine.folder / "elsewhere"
        alias.symlink_to(f"{NAME}.sock")
        profiles = {"profiles": {"mounts": {"mounts": ["/usr/share:/data"]}}}
        daemon = start(profiles, env={"CONTAINER_HOST": f"unix://{alias}"})
        client = daemon.client()
        assert "podman is not answering" in client.run("1").error
        assert machine.calls() == ["init"]
        machine("start")
        assert client.output("1") == "1"
        assert "is remote" in daemon.client("--profile", "mounts").run("1").error

"""Pods whose image comes from a real registry. These need `./bootstrap test --kubernetes`."""

import base64
import contextlib
import hashlib
import io
import json
import platform
import secrets
import shutil
import subprocess
import tarfile
from urllib.request import Request, urlopen

import engines
import pytest
from harness import PATIENCE, default_profile, wait_for
from test_kubernetes import applied

pytestmark = pytest.mark.skipif(not engines.CLUSTER, reason="rig: ./bootstrap test --kubernetes")

OPEN, LOCKED = "127.0.0.1:5000", "127.0.0.1:5001"  # in the cluster's network; they share a store
USER, PASSWORD = "reader", "swordfish"
BCRYPT_OF_PASSWORD = "$2b$04$AXVkQGdG/Mdw0pn.RT38Cec9vRAtqL/VEYLUSQ6MdSHYI8fOC8CeW"
OCI = "application/vnd.oci.image."
MARK = secrets.token_hex(8)  # an image's tag, and a file that only that image has


@contextlib.contextmanager
def serving(address, folder, **settings):
    config, log = folder / f"{address}.json", folder / f"{address}.log"
    storage = {"filesystem": {"rootdirectory": str(folder / "store")}}
    config.write_text(
        json.dumps(dict(version="0.1", http={"addr": address}, storage=storage, **settings))
    )
    program = engines.rig_files("cluster-files") / "debian/usr/bin/docker-registry"
    with open(log, "w") as output:
        server = subprocess.Popen([program, "serve", config], stdout=output, stderr=output)
    try:
        wait_for(lambda: "listening on" in log.read_text(), "the registry")
        yield
    finally:
        server.kill()
        server.wait()


def send(method, url, body=None, kind="application/octet-stream"):
    with urlopen(
        Request(url, body, {"Content-Type": kind}, method=method), None, PATIENCE
    ) as reply:
        return reply.headers


def push_blob(blob, kind):
    digest = f"sha256:{hashlib.sha256(blob).hexdigest()}"
    upload = send("POST", f"http://{OPEN}/v2/marked/blobs/uploads/")["Location"]
    send("PUT", f"{upload}&digest={digest}", blob)
    return {"mediaType": OCI + kind, "digest": digest, "size": len(blob)}


def push_image():
    top = io.BytesIO()
    with tarfile.open(fileobj=top, mode="w") as tar:
        tar.addfile(tarfile.TarInfo(MARK))
    base = (engines.rig_files() / "image.tar").read_bytes()
    layers = [push_blob(layer, "layer.v1.tar") for layer in (base, top.getvalue())]
    config = {
        "architecture": {"x86_64": "amd64", "aarch64": "arm64"}[platform.machine()],
        "os": "linux",
        "config": {"Env": ["PATH=/usr/bin"]},
        "rootfs": {"type": "layers", "diff_ids": [layer["digest"] for layer in layers]},
    }
    config = push_blob(json.dumps(config).encode(), "config.v1+json")
    kind = OCI + "manifest.v1+json"
    manifest = {"schemaVersion": 2, "mediaType": kind, "config": config, "layers": layers}
    send("PUT", f"http://{OPEN}/v2/marked/manifests/{MARK}", json.dumps(manifest).encode(), kind)


@pytest.fixture(scope="module", autouse=True)
def registries(tmp_path_factory):
    folder = tmp_path_factory.mktemp("registry")
    (folder / "users").write_text(f"{USER}:{BCRYPT_OF_PASSWORD}\n")
    auth = {"htpasswd": {"realm": "rig", "path": str(folder / "users")}}
    with serving(OPEN, folder), serving(LOCKED, folder, auth=auth):
        push_image()
        yield
    shutil.rmtree(folder)


def login(engine, name, password):
    auth = base64.b64encode(f"{USER}:{password}".encode()).decode()
    data = {".dockerconfigjson": json.dumps({"auths": {LOCKED: {"auth": auth}}})}
    return applied(engine, "Secret", name, type="kubernetes.io/dockerconfigjson", stringData=data)


class TestRegistry(engines.OnEngines):
    engines = ("kubernetes",)

    @pytest.fixture
    def look(self, make_daemon):
        """Looks for the mark in a pod of this image."""

        def run(image, *pull_secrets):
            config = default_profile(image=image, kubernetes={"pull_secrets": pull_secrets})
            client = make_daemon(config).start().client()
            return client.run(f"import os; os.path.exists('/{MARK}')")

        return run

    def test_image_is_pulled(self, look):
        assert look(f"{OPEN}/marked:{MARK}").stdout == ["True"]

    def test_missing_tag_is_named(self, look):
        error = look(f"{OPEN}/marked:absent").error
        assert f"cannot pull the image {OPEN}/marked:absent" in error and "not found" in error

    def test_password_comes_from_a_pull_secret(self, engine, look):
        image = f"{LOCKED}/marked:{MARK}"
        error = look(image).error
        assert "401 Unauthorized" in error and '"kubernetes.pull_secrets"' in error, error
        with login(engine, "wrong", "tuna"), login(engine, "right", PASSWORD):
            assert "401 Unauthorized" in look(image, "wrong").error
            assert look(image, "right").stdout == ["True"]

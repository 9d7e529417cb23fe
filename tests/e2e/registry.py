"""A registry on loopback that serves one image: the test image, made as awkward as can be."""

import ctypes
import fcntl
import hashlib
import io
import json
import platform
import secrets
import socket
import struct
import tarfile
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from engines import rig_files
from harness import PATIENCE

OCI = "application/vnd.oci.image."
AWKWARD = {
    "Entrypoint": ["/bin/false"],
    "Cmd": ["unused"],
    "User": "root",
    "WorkingDir": "/root",
    "Env": ["PATH=/usr/bin:/bin"],
    "Volumes": {"/volume": {}, "/workspace": {}},
    "StopSignal": "SIGWINCH",
}


def top_layer():
    """One that no engine has yet. Its folders are open to all, or in the sandbox's way."""
    layer = io.BytesIO()
    with tarfile.open(fileobj=layer, mode="w") as tar:
        for name, mode in ("volume", 0o777), ("workspace", 0o755):
            folder = tarfile.TarInfo(name)
            folder.type, folder.mode = tarfile.DIRTYPE, mode
            tar.addfile(folder)
        tar.addfile(tarfile.TarInfo(f"workspace/{secrets.token_hex(8)}"))
    return layer.getvalue()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        registry = self.server
        body, kind = b"{}", "application/json"
        if "/manifests/" in self.path and registry.has_image:
            body, kind = registry.manifest, OCI + "manifest.v1+json"
        elif "/blobs/" in self.path:
            body = registry.blobs[self.path.rpartition("/")[2]]
        elif self.path != "/v2/":
            return self.send_error(404)
        if body is registry.top and self.command == "GET":
            registry.downloads += 1
            registry.gate.wait(3 * PATIENCE)
        self.send_response(200)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    do_HEAD = do_GET

    def handle(self):
        if self.request.recv(1, socket.MSG_PEEK).isalpha():  # engines try TLS first
            super().handle()
        else:
            self.request.recv(65536)
            self.request.sendall(b"HTTP/1.0 400 Bad Request\r\n\r\n")

    def log_message(self, *_):
        pass


class Registry(ThreadingHTTPServer):
    """The top layer is held back until `gate` is set."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.image = f"127.0.0.1:{self.server_port}/awkward:latest"
        self.has_image = True
        self.gate = threading.Event()
        self.downloads = 0
        self.blobs = {}
        self.top = top_layer()
        layers = [(rig_files() / "image.tar").read_bytes(), self.top]
        layers = [self.add(layer, "layer.v1.tar") for layer in layers]
        config = {
            "architecture": {"x86_64": "amd64", "aarch64": "arm64"}[platform.machine()],
            "os": "linux",
            "config": AWKWARD,
            "rootfs": {"type": "layers", "diff_ids": [layer["digest"] for layer in layers]},
        }
        config = self.add(json.dumps(config).encode(), "config.v1+json")
        manifest = {"schemaVersion": 2, "mediaType": OCI + "manifest.v1+json"}
        self.manifest = json.dumps({**manifest, "config": config, "layers": layers}).encode()
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def add(self, blob, kind):
        digest = f"sha256:{hashlib.sha256(blob).hexdigest()}"
        self.blobs[digest] = blob
        return {"mediaType": OCI + kind, "digest": digest, "size": len(blob)}

    def __exit__(self, *_):
        self.gate.set()
        self.shutdown()
        self.server_close()


def registry_for(engine):
    """One on the loopback that the engine sees."""

    def in_its_network():
        set_flags, up = 0x8914, 1
        with open(engine.network) as namespace:
            assert ctypes.CDLL(None).setns(namespace.fileno(), 0) == 0
        with socket.socket() as control:
            fcntl.ioctl(control, set_flags, struct.pack("16sH22x", b"lo", up))
        return Registry()

    if not engine.network:
        return Registry()
    with ThreadPoolExecutor(1) as thread:  # only the calling thread changes its namespace
        return thread.submit(in_its_network).result()

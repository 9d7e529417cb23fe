"""Package managers through the proxy, each against a registry that is served here on loopback."""

import base64
import hashlib
import io
import json
import os
import shutil
import subprocess
import tarfile
import zipfile
from pathlib import Path

import own_names
import pytest
import sites
from harness import default_profile
from test_approvals import eliciting
from test_network_ask import answer

pytestmark = pytest.mark.same_c

NAME = "registry.example.test"


def zipped(files):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w") as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return data.getvalue()


def tarred(files):
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode="w:gz") as archive:
        for name, text in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(text)
            archive.addfile(member, io.BytesIO(text.encode()))
    return data.getvalue()


def find(program):
    path = shutil.which(program)
    if not path:
        pytest.skip(f"rig: needs {program}")
    return Path(path).resolve()


@pytest.fixture(scope="module")
def certificate(tmp_path_factory):
    """Signed by an authority beside it, since rustls refuses an authority as a server's own."""
    folder = tmp_path_factory.mktemp("tls")
    authority, path = sites.make_certificate(folder), folder / "registry.pem"
    key = "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1", "-nodes"
    signer = "-CA", authority, "-CAkey", authority.with_suffix(".key")
    names = "-subj", "/CN=registry", "-addext", f"subjectAltName=DNS:{NAME}"
    leaf = "-addext", "basicConstraints=critical,CA:FALSE"
    files = "-out", path, "-keyout", path.with_suffix(".key")
    command = ["openssl", "req", "-x509", *key, *signer, *names, *leaf, *files]
    subprocess.run(command, check=True, capture_output=True)
    return path


@pytest.fixture
def registry(certificate):
    def serve(request):
        body = server.files.get(request.path.partition("?")[0])
        kind = "text/html" if request.path.endswith("/") else "application/octet-stream"
        request.answer(body or b"", 404 if body is None else 200, Content_Type=kind)

    with sites.serving(serve, certificate) as server:
        server.host = f"{NAME}:{server.server_port}"
        server.url = f"https://{server.host}"
        yield server


@pytest.fixture
def fetch(unstarted, registry, certificate):
    """Runs a script that needs the registry, says yes once, and returns its last line."""

    def run(script, *folders):
        limits = {"memory": "1g", "pids": 512, "timeout": 60}
        network = {"ask": True, "allow": [registry.place]}
        mounts = [str(folder) for folder in folders if not folder.is_relative_to("/usr")]
        unstarted.configure(default_profile(network=network, warm=0, limits=limits, mounts=mounts))
        daemon = unstarted.start(
            env={"SSL_CERT_FILE": str(certificate.with_name("site.pem"))},
            preexec_fn=own_names.resolver(unstarted.root, NAME),
        )
        client = eliciting(daemon)
        arguments = {"command": f"set -e\n{script}"}
        call = client.send("tools/call", {"name": "run_command", "arguments": arguments})
        assert registry.host in answer(client, "once")["message"]
        result = client.result(call)
        assert result.status == "success", result
        rows = daemon.sql("SELECT DISTINCT host FROM connections WHERE received > 0")
        assert [row["host"] for row in rows] == [NAME]
        return result.stdout[-1]

    return run


@pytest.fixture
def python_index(registry):
    name, info = "tiny-1.0-py3-none-any.whl", "tiny-1.0.dist-info/"
    wheel = {
        "tiny.py": "print(42)",
        info + "METADATA": "Metadata-Version: 2.1\nName: tiny\nVersion: 1.0\n",
        info + "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        info + "RECORD": "",
    }
    registry.files = {
        "/simple/tiny/": f'<a href="/{name}">{name}</a>'.encode(),
        f"/{name}": zipped(wheel),
    }
    return f"--target . --index-url {registry.url}/simple tiny\npython3 -m tiny"


def test_pip(fetch, python_index):
    assert fetch(f"python3 -m pip install --disable-pip-version-check {python_index}") == "42"


def test_uv(fetch, python_index):
    uv = find("uv")
    assert fetch(f"{uv} pip install {python_index}", uv.parent) == "42"


def test_npm(fetch, registry):
    node, npm = find("node"), find("npm")
    about = {"name": "tiny", "version": "1.0.0"}
    package = tarred(
        {"package/package.json": json.dumps(about), "package/index.js": "exports.n=42"}
    )
    digest = base64.b64encode(hashlib.sha512(package).digest()).decode()
    dist = {"tarball": f"{registry.url}/tiny.tgz", "integrity": f"sha512-{digest}"}
    versions = {"dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": {**about, "dist": dist}}}
    registry.files = {"/tiny": json.dumps({**about, **versions}).encode(), "/tiny.tgz": package}
    script = f"""
export npm_config_globalconfig=/dev/null  # the machine's may name other authorities
{node} {npm} install --no-audit --no-update-notifier --registry {registry.url} tiny
{node} -p 'require("tiny").n'
"""
    assert fetch(script, node.parent, npm.parent.parent) == "42"


def test_go(fetch, registry):
    go, module = find("go"), "example.test/tiny"
    files = {"go.mod": f"module {module}\n", "tiny.go": "package tiny\nconst Answer = 42\n"}
    registry.files = {
        f"/{module}/@v/v1.0.0.info": b'{"Version": "v1.0.0"}',
        f"/{module}/@v/v1.0.0.mod": files["go.mod"].encode(),
        f"/{module}/@v/v1.0.0.zip": zipped({f"{module}@v1.0.0/{n}": t for n, t in files.items()}),
    }
    script = f"""
export GOPROXY={registry.url} GOSUMDB=off GOMODCACHE=/tmp/modules
{go} mod download {module}@v1.0.0
tail -1 /tmp/modules/{module}@v1.0.0/tiny.go
"""
    assert fetch(script, go.parent.parent) == "const Answer = 42"


def test_cargo(fetch, registry):
    find("cargo")
    asked = subprocess.run(["rustc", "--print", "sysroot"], capture_output=True, text=True)
    if asked.returncode:
        pytest.skip("rig: needs a Rust toolchain")
    root = Path(asked.stdout.strip())
    manifest = '[package]\nname = "{}"\nversion = "1.0.0"\n'
    crate = tarred(
        {"tiny-1.0.0/Cargo.toml": manifest.format("tiny"), "tiny-1.0.0/src/lib.rs": "// 42\n"}
    )
    row = {"name": "tiny", "vers": "1.0.0", "deps": [], "features": {}, "yanked": False}
    registry.files = {
        "/config.json": json.dumps({"dl": f"{registry.url}/crates"}).encode(),
        "/ti/ny/tiny": json.dumps({**row, "cksum": hashlib.sha256(crate).hexdigest()}).encode(),
        "/crates/tiny/1.0.0/download": crate,
    }
    script = f"""
export PATH={root}/bin:$PATH CARGO_HOME=/tmp/cargo
export CARGO_REGISTRIES_OURS_INDEX=sparse+{registry.url}/
mkdir src; touch src/lib.rs
echo '{manifest.format("app")}[dependencies]
tiny = {{version = "1", registry = "ours"}}' > Cargo.toml
cargo fetch
cat /tmp/cargo/registry/src/*/tiny-1.0.0/src/lib.rs
"""
    assert fetch(script, root) == "// 42"


def test_maven(fetch, registry):
    """A parent is all that Maven fetches without a plugin."""
    maven, java = find("mvn"), find("java")
    pom = "<project><modelVersion>4.0.0</modelVersion>{}<packaging>pom</packaging></project>"
    tiny = "<groupId>test</groupId><artifactId>tiny</artifactId><version>42</version>"
    central = f"<repository><id>central</id><url>{registry.url}</url></repository>"
    app = (
        f"<parent>{tiny}</parent><artifactId>app</artifactId><repositories>{central}</repositories>"
    )
    parent = pom.format(tiny).encode()
    registry.files = {
        "/test/tiny/42/tiny-42.pom": parent,
        "/test/tiny/42/tiny-42.pom.sha1": hashlib.sha1(parent).hexdigest().encode(),
    }
    script = f"""
export JAVA_HOME={java.parent.parent}
$JAVA_HOME/bin/keytool -importcert -noprompt -file $SSL_CERT_FILE -keystore trust -storepass secret
export MAVEN_OPTS="-Djavax.net.ssl.trustStore=trust -Djavax.net.ssl.trustStorePassword=secret"
echo '{pom.format(app)}' > pom.xml
{maven} -B validate > log || {{ cat log; exit 1; }}
grep -o 'Building app.*' log
"""
    assert fetch(script, maven.parent.parent, java.parent.parent) == "Building app 42"


def test_git_and_curl(fetch, registry, tmp_path):
    env = {"PATH": os.environ["PATH"], "HOME": str(tmp_path)}
    git = ["git", "-C", tmp_path, "-c", "user.name=test", "-c", "user.email=test@example.test"]
    for step in ["init", "-q"], ["commit", "--allow-empty", "-qm", "first"], ["update-server-info"]:
        subprocess.run([*git, *step], check=True, env=env)
    files = [path for path in tmp_path.rglob("*") if path.is_file()]
    registry.files = {f"/{path.relative_to(tmp_path)}": path.read_bytes() for path in files}
    registry.files["/answer"] = b"42"
    script = f"""
git clone -q {registry.url}/.git clone
echo $(git -C clone log --format=%s) $(curl -fsS {registry.url}/answer)
"""
    assert fetch(script) == "first 42"

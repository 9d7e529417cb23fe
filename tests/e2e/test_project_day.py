"""A day's work in a project of each language, through an official client, with only two flags."""

import io
import json
import os
import shutil
import subprocess
import tarfile
import zipfile
from dataclasses import dataclass
from pathlib import Path

import own_names
import pytest
from harness import PATIENCE, default_profile, needs_root, thorough
from official import drive
from sites import serving
from test_project import DEV, git

REGISTRY = "registry.example.test"


@dataclass
class Project:
    """Its test wants 42, and gets 41 from `source`, which adds 1 to a dependency's 40."""

    files: dict
    source: str
    registry: dict  # bodies by path
    install: str
    test: str


def zipped(files):
    with zipfile.ZipFile(data := io.BytesIO(), "w") as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return data.getvalue()


def tarred(files):
    with tarfile.open(fileobj=(data := io.BytesIO()), mode="w:gz") as archive:
        for name, text in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(text)
            archive.addfile(entry, io.BytesIO(text.encode()))
    return data.getvalue()


def python(url):
    name = "forty-1.0-py3-none-any.whl"
    wheel = {
        "forty.py": "VALUE = 40\n",
        "forty-1.0.dist-info/METADATA": "Metadata-Version: 2.1\nName: forty\nVersion: 1.0\n",
        "forty-1.0.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n",
        "forty-1.0.dist-info/RECORD": "",
    }
    return Project(
        files={
            ".gitignore": ".venv\n__pycache__\n",
            "answer.py": "import forty\nANSWER = forty.VALUE + 1\n",
            "test_answer.py": "from answer import ANSWER\nassert ANSWER == 42, f'got {ANSWER}'\n",
        },
        source="answer.py",
        registry={"/forty/": f'<a href="/{name}">{name}</a>'.encode(), f"/{name}": zipped(wheel)},
        install=f"python3 -m venv --without-pip .venv && pip install --index-url {url} forty",
        test=".venv/bin/python test_answer.py",
    )


def node(url):
    manifest = {"name": "forty", "version": "1.0.0"}
    versions = {"1.0.0": {**manifest, "dist": {"tarball": f"{url}/forty.tgz"}}}
    listing = {"name": "forty", "dist-tags": {"latest": "1.0.0"}, "versions": versions}
    package = {"package/package.json": json.dumps(manifest), "package/index.js": "exports.n = 40"}
    return Project(
        files={
            ".gitignore": "node_modules\n",
            "package.json": '{"name": "answer"}\n',
            "answer.js": "exports.n = require('forty').n + 1\n",
            "test.js": "const {n} = require('./answer')\nif (n !== 42) throw Error(`got ${n}`)\n",
        },
        source="answer.js",
        registry={"/forty": json.dumps(listing).encode(), "/forty.tgz": tarred(package)},
        install=f"npm install --no-audit --no-update-notifier --registry {url} forty",
        test="node test.js",
    )


def go(url):
    module = "example.test/forty"
    manifest = f"module {module}\n"
    code = {
        f"{module}@v1.0.0/go.mod": manifest,
        f"{module}@v1.0.0/forty.go": "package forty\nconst N = 40\n",
    }
    test = 'func TestN(t *testing.T) { if N != 42 { t.Fatal("got", N) } }'
    by_name = url.replace("127.0.0.1", REGISTRY)  # Go uses no proxy for a loopback address
    settings = f"GOPROXY={by_name} GOSUMDB=off"
    return Project(
        files={
            "go.mod": "module answer\n\ngo 1.19\n",
            "answer.go": f'package answer\nimport "{module}"\nconst N = forty.N + 1\n',
            "answer_test.go": f'package answer\nimport "testing"\n{test}\n',
        },
        source="answer.go",
        registry={
            f"/{module}/@v/v1.0.0.info": b'{"Version": "v1.0.0"}',
            f"/{module}/@v/v1.0.0.mod": manifest.encode(),
            f"/{module}/@v/v1.0.0.zip": zipped(code),
        },
        install=f"{settings} go get {module}@v1.0.0",
        test="go test -vet=off",
    )


def answer_from(files, request):
    kind = "text/html" if request.path.endswith("/") else "application/octet-stream"
    status = 200 if request.path in files else 404
    request.answer(files.get(request.path, b""), status, Content_Type=kind)


def commit_first_version(folder, project):
    folder.mkdir()
    for name, text in project.files.items():
        (folder / name).write_text(text)
    git(folder, "init", "-q")
    git(folder, "add", ".")
    git(folder, "commit", "-qm", "first")


def calls_for(project, folder):
    fix = {"path": str(folder / project.source), "old": "+ 1", "new": "+ 2"}
    calls = [
        ("search_files", {"pattern": r"\+ 1"}),
        ("run_command", {"command": project.install}),
        ("run_command", {"command": project.test}),
        ("edit_file", fix),
        ("run_command", {"command": project.test}),
        ("run_command", {"command": "git add -A && git commit -m 'Fix the answer'"}),
    ]
    return [{"name": name, "arguments": arguments} for name, arguments in calls]


@pytest.mark.same_c
@pytest.mark.parametrize(
    ("language", "program"),
    # With an empty cache, Go compiles its standard library, both inside and on the host.
    [(python, "python3"), (node, "npm"), pytest.param(go, "go", marks=[thorough, needs_root])],
)
def test_search_install_fail_fix_pass_commit(unstarted, monkeypatch, language, program):
    if not (found := shutil.which(program, path="/usr/bin") or shutil.which(program)):
        pytest.skip(f"rig: needs {program}")
    unstarted.env["PATH"] += os.pathsep + str(Path(found).parent)
    (unstarted.home / ".gitconfig").write_text("[user]\nname = Owner\nemail = o@example.test\n")
    folder = unstarted.home / "project"

    with serving(lambda request: answer_from(project.registry, request)) as registry:
        project = language(registry.url)
        commit_first_version(folder, project)
        # The user is never asked about loopback, so the config has to list this registry.
        hosts = [registry.place, f"{REGISTRY}:{registry.server_port}"]
        unstarted.configure(default_profile(network={"allow": hosts}))
        resolver = own_names.resolver(unstarted.root, REGISTRY) if language is go else None
        daemon = unstarted.start(preexec_fn=resolver)
        monkeypatch.chdir(folder)
        report = drive(daemon, "python", "legacy", calls_for(project, folder), DEV)

        search, install, failing, *rest = report["results"]
        assert project.source in search.text, search
        assert install.status == "success" and registry.seen, install
        assert failing.exit_code and "got 41" in failing.text, failing
        assert [result.status for result in rest] == ["success"] * 3, rest
        on_host = {
            **daemon.env,
            "GOPROXY": registry.url,
            "GOSUMDB": "off",
            "GOFLAGS": "-modcacherw",
        }
        subprocess.run(["sh", "-c", project.test], env=on_host, check=True, timeout=6 * PATIENCE)

    assert git(folder, "status", "--porcelain") == ""
    assert git(folder, "log", "-1", "--format=%an: %s") == "Owner: Fix the answer\n"

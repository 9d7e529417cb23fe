"""The `toolchains` setting: the user's programs, git's identity, and Python's environments."""

import json
import os
import shutil
import subprocess
import zipfile

import pytest

SECRET = "not-for-the-sandbox"
PYTHON = "/usr/bin/python3"

# Without `disk`, since the daemon's home folder is in /tmp, where code could then leave links.
with_toolchains = pytest.mark.profile(toolchains=True, keep=True)


@pytest.fixture
def project(daemon):
    (folder := daemon.home / "work/project").mkdir(parents=True)
    return folder


def put(path, text=""):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def program(path, line=None):
    put(path, f"#!/bin/sh\n{line or 'echo my ' + path.name}\n").chmod(0o755)
    return path.parent


def connect(daemon, project, *folders):
    path = ":".join(map(str, [*folders, "/usr/bin", "/bin"]))
    return daemon.client("--workspace", str(project), env={"PATH": path})


def shell(client, command):
    result = client.call("run_command", command=command)
    assert result.status == "success", result
    return result.stdout


def wheel(folder, name):
    path = folder / f"{name}-1.0-py3-none-any.whl"
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr(f"{name}.py", "VALUE = 42\n")
        info = f"{name}-1.0.dist-info"
        archive.writestr(f"{info}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n")
        archive.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        archive.writestr(f"{info}/RECORD", "")
    return path.name


@with_toolchains
def test_toolchains_are_shown_read_only_and_without_credentials(daemon, project):
    home = daemon.home
    node = home / ".nvm/versions/node/v22"
    maven = home / ".sdkman/candidates/maven/3.9"
    put(node / "lib/data", "my node\n")
    put(maven / "lib/core.jar")
    put(home / ".rustup/toolchains/stable/name", "my cargo\n")
    put(home / ".rustup/settings.toml")
    put(home / ".pyenv/versions/3.12/name", "my pyenv\n")
    program(home / ".cargo/bin/rustup")
    program(maven / "bin/mvn")
    (maven.parent / "current").symlink_to(maven)
    folders = [
        program(node / "bin/node", 'cat "${0%/*}/../lib/data"'),
        maven.parent / "current/bin",
        program(home / ".cargo/bin/cargo", 'cat "$RUSTUP_HOME"/toolchains/stable/name'),
        program(home / ".pyenv/shims/python3"),
        program(home / ".pyenv/bin/pyenv", 'cat "$PYENV_ROOT"/versions/3.12/name'),
        program(home / ".local/bin/uv"),
        program(home / "scripts/deploy", SECRET),
        program(home / "make", SECRET),
    ]
    for name in ".cargo/credentials.toml", ".npmrc", ".local/bin/backup", ".local/lib/notes":
        put(home / name, SECRET)
    put(node / "etc/npmrc", SECRET)
    put(maven / "conf/settings.xml", SECRET)

    client = connect(daemon, project, *folders)
    names = ["node", "mvn", "cargo", "pyenv", "uv"]
    assert shell(client, "; ".join(names)) == [f"my {name}" for name in names]
    assert shell(client, f"grep -rl {SECRET} {home}; true") == []
    assert "Read-only" in shell(client, f"touch {node}/lib/new 2>&1; true")[0]


@with_toolchains
def test_a_folder_that_code_can_redirect_is_not_mounted(daemon, project):
    private = program(daemon.home / "private/go", SECRET)
    (project / "bin").symlink_to(private)
    (daemon.home / "tools").symlink_to(project / "bin")
    client = connect(daemon, project, project / "bin", daemon.home / "tools")
    assert shell(client, f"cat {private}/go {daemon.home}/tools/go 2>/dev/null; true") == []
    assert sum("code can write there" in line for line in shell(client, "cat /sandbox/tool*")) == 2


@with_toolchains
def test_other_projects_and_their_links_are_not_shown(daemon, project):
    home = daemon.home
    put(home / "work/repository/.git/HEAD")
    put(home / "work/repository/tools/notes", SECRET)
    put(home / ".ssh/key", SECRET)
    put(home / "downloads/go/notes", SECRET)
    folders = [program(home / "work/repository/tools/make"), home / "downloads"]
    folders.append(program(home / "work/plain/shims/make"))
    (home / "work/plain/versions").symlink_to(home / ".ssh")
    client = connect(daemon, project, *folders)
    assert shell(client, f"grep -rl {SECRET} {home}; true") == []


@with_toolchains
def test_the_settings_of_conda_environments_are_not_shown(daemon, project):
    conda = daemon.home / "conda [3]"
    for name in "conda-meta/state", "envs/a/conda-meta/state", "envs/a/pip.conf", "envs/a/.condarc":
        put(conda / name, SECRET)
    put(conda / "lib/data")
    put(conda / "envs/a/lib/data", "shown\n")
    client = connect(daemon, project, program(conda / "bin/conda"))
    assert shell(client, f"grep -rh -e {SECRET} -e shown '{conda}'") == ["shown"]


def test_the_default_profile_gets_only_heap_sizes(daemon, project):
    put(daemon.home / ".gitconfig", "[user]\nname = Test User\n")
    client = connect(daemon, project, folder := program(daemon.home / "sdk/bin/zig"))
    assert shell(client, f"ls {folder} ~/.venvs 2>/dev/null; git config user.name; true") == []
    if shutil.which("node", path="/usr/bin"):
        heap = shell(client, "node -p 'v8.getHeapStatistics().heap_size_limit / 2**20'")
        assert float(heap[0]) < 600
    if shutil.which("java", path="/usr/bin"):
        flag = shell(client, "java -XX:+PrintFlagsFinal -version | grep -w MaxHeapSize")
        assert int(flag[0].split()[3]) == 256 << 20


@with_toolchains
def test_git_gets_the_name_and_email_and_nothing_else(daemon, project):
    put(
        daemon.home / ".gitconfig",
        '# note\n[User]\n\tName = "Test \\"T\\"" User ; a comment\n\temail = home@example.com\n'
        f"\tsigningkey = {SECRET}\n[http] extraHeader = {SECRET}\n"
        '[includeIf "gitdir:~/work/"]\npath = work.inc\n'
        '[includeIf "gitdir:~/other/"]\npath = other.inc\n[include]\npath = ~/loop.inc\n',
    )
    put(daemon.home / "work.inc", "[user]\r\nemail=work@example.com\r\n")
    put(daemon.home / "other.inc", "[user]\nemail=other@example.com\n")
    put(daemon.home / "loop.inc", "[include]\npath = loop.inc\n")
    assert shell(connect(daemon, project), "git config --list") == [
        "include.path=/etc/gitconfig",
        'user.name=Test "T" User',
        "user.email=work@example.com",
    ]


@with_toolchains
def test_pip_install_lasts_and_leaves_the_project_alone(daemon, project):
    name = wheel(project, "sample")
    client = connect(daemon, project)
    assert "pip install NAME" in client.run("import sample", context="a").text
    shell(client, f"pip install -q --no-index {name}")
    assert client.run("import sample; print(sample.VALUE)", context="a").stdout == ["42"]
    client.close()
    daemon.stop()
    client = connect(daemon, project)
    assert client.run("import sample; print(sample.VALUE)").stdout == ["42"]
    assert shell(client, "python -c 'import sample; print(sample.VALUE)'") == ["42"]
    assert os.listdir(project) == [name]


@with_toolchains
def test_the_projects_venv_is_the_interpreter_but_not_for_init(daemon, project):
    subprocess.run([PYTHON, "-m", "venv", "--without-pip", project / ".venv"], check=True)
    packages = next(project.glob(".venv/lib/*/site-packages"))
    put(packages / "own.py", "VALUE = 7\n")
    put(packages / "log.pth", "import os; open('/workspace/pids', 'a').write(f'{os.getpid()} ')\n")
    client = connect(daemon, project)
    code = "import own, sys; print(own.VALUE, sys.prefix.endswith('/.venv'))"
    assert client.run(code).stdout == shell(client, f'python -c "{code}"') == ["7 True"]
    assert "1" not in (project / "pids").read_text().split()

    packages.parent.rename(packages.parent.with_name("python3.0"))
    (project / ".venv/bin/python").unlink()
    program(project / ".venv/bin/python", 'echo another version; cat "$1"')
    assert client.run("6 * 7").stdout == ["another version", "6 * 7"]


@with_toolchains
def test_an_interpreter_in_the_project_never_runs_init(daemon, project):
    program(project / "python/bin/python3.12", "exit 1")
    put(project / "python/lib/python3.12/os.py")
    (project / ".venv/bin").mkdir(parents=True)
    (project / ".venv/bin/python").symlink_to(project / "python/bin/python3.12")
    assert shell(connect(daemon, project, project / "python/bin"), "echo up") == ["up"]


@with_toolchains
@pytest.mark.parametrize("place, runs_init", [("work/other", False), (".pythons/3", True)])
def test_init_runs_only_on_an_interpreter_that_no_project_can_hold(
    daemon, project, place, runs_init
):
    prefix, real = daemon.home / place, os.path.realpath(PYTHON)
    name = os.path.basename(real)
    program(prefix / "bin" / name, f'exec {real} -X mine "$@"')
    put(prefix / "lib" / name / "os.py")
    (prefix / "bin/python3").symlink_to(name)
    (project / ".venv/bin").mkdir(parents=True)
    (project / ".venv/bin/python").symlink_to(prefix / "bin" / name)
    client = connect(daemon, project, prefix / "bin")
    assert client.output("import sys; print('mine' in sys._xoptions)") == str(runs_init)


@with_toolchains
def test_doctor_lists_what_was_found(daemon):
    folder = program(daemon.home / "sdk/bin/zig")
    done = daemon.ctl("doctor", "--json", env={"PATH": f"{folder}:/usr/bin"})
    details = [row["detail"] for row in json.loads(done.stdout) if row["check"] == "toolchains"]
    assert f"{folder}: zig" in details

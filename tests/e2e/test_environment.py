"""What programs find in a sandbox: the time zone, `python`, user names, terminfo and /etc."""

import ctypes
import os
import shutil
import subprocess
from pathlib import Path

import pytest
from harness import PYTHON, default_profile, needs_root
from test_isolation import inside

ZONES = Path("/usr/share/zoneinfo")
SYSTEM_PATH = "/usr/bin:/usr/local/bin"
OFFSETS = "date -d @0 +%z; python -c 'import time; print(time.strftime(\"%z\", time.localtime(0)))'"
WHICH_PYTHON = "import sys; print(sys.executable, sys.prefix)"

needs_zones = pytest.mark.skipif(not (ZONES / "Asia").exists(), reason="rig: needs tzdata")


def shell(client, line):
    result = client.call("run_command", command=f"set -e; {line}")
    assert result.status == "success", result
    return "\n".join(result.stdout)


def need(program):
    if not shutil.which(program, path=SYSTEM_PATH):
        pytest.skip(f"rig: needs {program}")


def laid_over(top, *folders):
    """For preexec_fn: that process and its children alone see top/FOLDER on top of /FOLDER."""
    new_mounts, private_recursive = 0x20000, 0x44000
    libc = ctypes.CDLL(None)

    def enter():
        assert libc.unshare(new_mounts) == 0
        assert libc.mount(None, b"/", None, private_recursive, None) == 0
        for folder in folders:
            layers = f"lowerdir={top}{folder}:{folder}".encode()
            assert libc.mount(b"overlay", folder.encode(), b"overlay", 0, layers) == 0

    return enter


def put(path, text="", link=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.symlink_to(link) if link else path.write_text(text)


@needs_zones
def test_time_zone_python_and_terminal(unstarted):
    unstarted.configure({"profiles": {"paris": {"env": {"TZ": "Europe/Paris"}}}})
    client = unstarted.start(env={"TZ": "Asia/Tokyo"}).client()
    assert shell(client, OFFSETS).split() == ["+0900"] * 2
    code = """
        from datetime import datetime
        from zoneinfo import ZoneInfo
        zones = None, ZoneInfo(os.environ["TZ"])
        [datetime.fromtimestamp(0, zone).hour for zone in zones]
    """
    assert inside(client, code) == [9, 9]
    assert shell(unstarted.client("--profile", "paris"), OFFSETS).split() == ["+0100"] * 2

    assert shell(client, f"python -c '{WHICH_PYTHON}'") == client.output(WHICH_PYTHON)
    assert shell(client, "whoami; id -nu 0; tput colors").split() == ["nobody", "root", "8"]


@needs_zones
@pytest.mark.parametrize(
    "setting, offset",
    [
        (":Asia/Tokyo", "+0900"),
        (f"{ZONES}/Asia/Tokyo", "+0900"),
        ("XXX-5:30", "+0530"),
        ("No/Such", "+0000"),
        ("/no/such", "+0000"),
    ],
)
def test_each_form_of_tz(unstarted, setting, offset):
    assert shell(unstarted.start(env={"TZ": setting}).client(), OFFSETS).split() == [offset] * 2


@needs_root
@needs_zones
@pytest.mark.parametrize("form", ["link", "copy", "copy with a stale name"])
def test_zone_of_etc_localtime(unstarted, form):
    etc = unstarted.root / "etc"
    put(etc / "timezone", "Asia/Tokyo\n" if form == "copy" else "Europe/Paris\n")
    (os.symlink if form == "link" else shutil.copy)(ZONES / "Asia/Tokyo", etc / "localtime")
    client = unstarted.start(preexec_fn=laid_over(unstarted.root, "/etc")).client()
    assert shell(client, f"{OFFSETS}; env -i date +%z").split() == ["+0900"] * 3
    assert (shell(client, "echo $TZ") == "Asia/Tokyo") == ("stale" not in form)


@needs_zones
def test_profiles_tz_reads_no_file_of_the_host(unstarted):
    shutil.copy(ZONES / "Asia/Tokyo", unstarted.root / "zone")
    paths = {"absolute": f"{unstarted.root}/zone", "relative": f"../../..{unstarted.root}/zone"}
    unstarted.configure({"profiles": {name: {"env": {"TZ": tz}} for name, tz in paths.items()}})
    unstarted.start()
    for name in paths:
        assert shell(unstarted.client("--profile", name), "date +%z") == "+0000"


@needs_zones
@pytest.mark.parametrize(
    "program, line",
    [
        ("node", "node -p 'Intl.DateTimeFormat().resolvedOptions().timeZone'"),
        (
            "javac",
            "echo 'class Z { public static void main(String[] a) {"
            " System.out.println(java.time.ZoneId.systemDefault()); } }' > Z.java; java Z.java",
        ),
    ],
    ids=["node", "java"],
)
@pytest.mark.same_c
def test_programs_with_rules_of_their_own_get_the_zones_name(unstarted, program, line):
    need(program)
    assert shell(unstarted.start(env={"TZ": "Asia/Tokyo"}).client(), line) == "Asia/Tokyo"


@pytest.mark.parametrize("env", [{}, {"PATH": "/nowhere"}], ids=["our PATH", "own PATH"])
def test_python_is_the_virtual_environments(unstarted, tmp_path, env):
    venv = tmp_path / "it's mine"
    subprocess.run([PYTHON, "-m", "venv", "--without-pip", venv], check=True)
    unstarted.configure(default_profile(python=str(venv), env=env))
    client = unstarted.start().client()
    for name in "python", "python3":
        assert shell(client, f"{name} -c 'import sys; print(sys.prefix)'") == str(venv)


@pytest.mark.profile(user="1234:2345")
def test_every_owner_has_a_name(client):
    names = shell(client, "whoami; echo $USER; id -ng; stat -c '%U %G' /usr; id -nu 0; id -ng 0")
    assert names.split() == ["sandbox"] * 3 + ["nobody", "nogroup", "root", "root"]


def test_curses_draws_on_a_terminal(client):
    draw = "import curses; curses.wrapper(lambda screen: (curses.curs_set(0), screen.refresh()))"
    code = f"""
        import subprocess
        _, terminal = os.openpty()
        subprocess.call(["python", "-c", {draw!r}], stdin=terminal, stdout=terminal)
    """
    assert inside(client, code) == 0


@pytest.mark.parametrize(
    "line",
    [
        "java -version",
        "mvn --batch-mode -version | grep -E 'Maven|Java'",
        "openssl req -x509 -newkey ed25519 -nodes -keyout /dev/null -subj /CN=a | grep -c BEGIN",
        "python3 -c 'import sitecustomize; print(sitecustomize.__file__)'",
    ],
    ids=lambda line: line.split()[0],
)
@pytest.mark.same_c
def test_program_runs_as_it_does_outside(client, line):
    need(line.split()[0])
    line = f"exec 2>&1; {line}"
    env = {"PATH": SYSTEM_PATH, "JAVA_TOOL_OPTIONS": "-XX:MaxRAM=512m -XX:MaxRAMPercentage=50"}
    outside = subprocess.run(["sh", "-c", line], env=env, capture_output=True)
    if outside.returncode:
        pytest.skip("rig: it fails outside too")
    without_colours = outside.stdout.decode().replace("\x1b[0m", "")
    assert shell(client, line).split() == without_colours.split()


def test_private_settings_are_out_of_sight(client):
    names = """
        environment gitconfig gshadow hostname machine-id maven/settings.xml npmrc pip.conf
        resolv.conf shadow ssh ssl/private ssl/certs/ssl-cert-snakeoil.pem
    """
    assert inside(client, f"[n for n in {names.split()} if os.path.lexists('/etc/' + n)]") == []


@needs_root
def test_links_from_usr_show_what_is_not_private(unstarted):
    etc, program = unstarted.root / "etc", unstarted.root / "usr/share/demo-1.0"
    public = {"main.conf": "# password = example\nsize = 1\n", "conf/plugins/a.conf": "on"}
    private = {
        "unlinked.conf": "",
        "conf/closed.conf": "",
        "conf/closed/open.conf": "",
        "conf/theirs.conf": "",
        "conf/jmxremote.password": "admin hunter2",
        "conf/a.properties": "db.Password=hunter2",
        "conf/b.xml": "<token>hunter2</token>",
        "conf/c.conf": "mirror https://me:hunter2@example.com/",
        "conf/binary": "\0hunter2",
        "conf/d": "-----BEGIN PRIVATE KEY-----",
    }
    for name, text in {**public, **private}.items():
        put(etc / "demo" / name, text)
    (etc / "demo/conf/closed.conf").chmod(0o640)
    (etc / "demo/conf/closed").chmod(0o711)
    os.chown(etc / "demo/conf/theirs.conf", 12345, 12345)
    put(etc / "elsewhere", "hunter2")
    put(etc / "demo/conf/way-out", link="/etc/elsewhere")
    put(program / "elsewhere", link="/etc/elsewhere")
    put(program / "conf", link="/etc/demo/conf")
    put(program / "a/b/c/main.conf", link="../../../../../../etc/demo/main.conf")
    unstarted.configure(default_profile(warm=0))
    unstarted.start(preexec_fn=laid_over(unstarted.root, "/etc", "/usr/share"))

    look = "cd /etc/demo; test ! -e ../elsewhere; find -L * -type f"
    client = unstarted.client()
    assert set(shell(client, look).split()) == set(public)
    assert shell(client, "cat /usr/share/demo-1.0/conf/plugins/a.conf") == "on"
    (etc / "demo/conf/plugins/a.conf").write_text("secret: hunter2")
    assert shell(unstarted.client(), look) == "main.conf"


@needs_root
def test_settings_are_shown_whatever_their_size_and_number(unstarted):
    etc, program = unstarted.root / "etc", unstarted.root / "usr/share/demo-1.0"
    files = {"a.py": "", "large": "x" * 200_000, **{f"small{n}": str(n) for n in range(40)}}
    for name, text in files.items():
        put(etc / "demo" / name, text)
        put(program / name, link=f"/etc/demo/{name}")
    put(etc / "demo/unlinked")
    (etc / "demo/small0").chmod(0o755)
    os.utime(etc / "demo/a.py", (7, 7))
    unstarted.configure(default_profile(warm=0))
    unstarted.start(preexec_fn=laid_over(unstarted.root, "/etc", "/usr/share"))

    client = unstarted.client()
    listed = shell(client, "cd /etc/demo; stat -c '%n %s' *").splitlines()
    assert set(listed) == {f"{name} {len(text)}" for name, text in files.items()}
    assert shell(client, "cd /etc/demo; find * -writable") == ""
    assert shell(client, "cd /etc/demo; find * -executable") == "small0"
    assert shell(client, "stat -c %Y /etc/demo/a.py") == "7"  # or its bytecode would be stale


@needs_zones
def test_profiles_mounts_replace_ours(unstarted):
    put(unstarted.root / "ssl/mine")
    mounts = [f"{ZONES}/Asia/Tokyo:/etc/localtime", f"{unstarted.root}/ssl:/etc/ssl"]
    unstarted.configure(default_profile(mounts=mounts))
    assert shell(unstarted.start().client(), "env -i date +%z; ls /etc/ssl") == "+0900\nmine"

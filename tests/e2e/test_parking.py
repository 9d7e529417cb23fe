"""What a parked workspace keeps, and who is told of what it does not."""

import contextlib
import io
import os
import resource
import signal
import subprocess
import tarfile
from pathlib import Path

import pytest
from engines import wait_for_event
from harness import MIB, THOROUGH, needs_root, scaled, wait_for

WRITE = "open('note', 'w').write('kept')"
READ = "print(open('note').read())"

ODDITIES = r"""
import os
with open("sparse", "wb") as file:
    file.seek(1 << 33); file.write(b"middle"); file.truncate(1 << 40)
open("big", "wb").write(os.urandom(700_001))
for name in b"\xff\xfe", b"-\n ", b"n" * 255:
    open(name, "wb").write(name)
os.mkfifo("fifo"); os.link("fifo", "fifo again")
os.symlink(b"/no/\xff", "link"); os.link("link", "link again", follow_symlinks=False)
open("secret", "w").write("s"); os.chmod("secret", 0)
open("setuid", "w").close(); os.chmod("setuid", 0o4511); os.utime("setuid", ns=(1, -1_500_000_001))
for _ in range(17):
    os.mkdir("d" * 250); os.chdir("d" * 250)
open("deep", "w").write("deep"); os.link("deep", "twin"); os.link("deep", "/workspace/triplet")
os.chdir("/workspace")
os.makedirs("locked/empty"); os.link("big", "locked/big"); os.chmod("locked", 0)
for _ in range(1100):
    os.mkdir("a"); os.chdir("a")
"""

DESCRIBE = """
import hashlib, os, stat
rows, inodes, pending = [], {}, [sorted(os.listdir(b"."))]
while pending:
    if not pending[-1]:
        pending.pop(); os.chdir(".."); continue
    name = pending[-1].pop()
    s = os.lstat(name)
    rows.append([name, s.st_mode, s.st_mtime_ns, s.st_nlink, s.st_size, s.st_blocks])
    rows.append(inodes.setdefault(s.st_ino, len(inodes)))
    if stat.S_ISLNK(s.st_mode):
        rows.append(os.readlink(name))
    elif stat.S_ISREG(s.st_mode) and s.st_mode & 0o400:
        fd = os.open(name, os.O_RDONLY)
        rows += os.read(fd, 1 << 20), os.pread(fd, 9, 1 << 33)
        os.close(fd)
    elif stat.S_ISDIR(s.st_mode) and s.st_mode & 0o500:
        os.chdir(name); pending.append(sorted(os.listdir(b".")))
print(len(inodes), hashlib.sha256(repr(rows).encode()).hexdigest())
"""


def restart(daemon, between=lambda: None):
    done = daemon.ctl("stop")
    assert (done.returncode, done.stderr) == (0, "")
    between()
    daemon.start()


def archive(daemon):
    [path] = daemon.state.glob("parked/*")
    return path


def test_whatever_a_workspace_holds_comes_back(daemon, client):
    client.output(ODDITIES)
    before = client.output(DESCRIBE)
    restart(daemon)
    result = client.run(DESCRIBE)
    assert (result.stdout, result.notices) == ([before], [])
    unlock = "chmod 700 locked secret; cat secret; cmp big locked/big; ls locked"
    assert client.call("run_command", command=unlock).stdout == ["sbig", "empty"]


def test_extended_attributes_come_back(daemon, client):
    acl = "02000000 01000400ffffffff 04000400ffffffff 10000400ffffffff 20000000ffffffff"
    wanted = {"user.note": b"\0\xff", "system.posix_acl_access": bytes.fromhex(acl)}
    client.output(WRITE)
    for key, value in wanted.items():
        client.run(f"import os; os.setxattr('note', {key!r}, {value!r})")
    look = "import os; sorted((key, os.getxattr('note', key)) for key in os.listxattr('note'))"
    before = client.output(look)
    if before == "[]":
        pytest.skip("rig: this kernel's tmpfs takes no extended attributes")
    restart(daemon)
    assert client.output(look) == before


def test_a_great_many_files_come_back(daemon, client):
    count = 200_000 if THOROUGH else 20_000
    client.output(f"import os\nfor n in range({count}): os.mknod(str(n))")
    restart(daemon)
    assert client.output("import os; len(os.listdir())") == str(count)


def test_a_tar_archive_is_restored(daemon, client):
    def replace_with_tar():
        with tarfile.open(archive(daemon), "w") as tar:
            entry = tarfile.TarInfo("note")
            entry.size = 3
            tar.addfile(entry, io.BytesIO(b"tar"))

    client.output(WRITE)
    restart(daemon, replace_with_tar)
    assert client.output(READ) == "tar"


def fill_the_disk(daemon, client):
    """The daemon's writes fail part of the way through the archive, as they would then."""
    client.output(WRITE + "; open('big', 'wb').write(bytes(9 << 20))")
    resource.prlimit(daemon.pid, resource.RLIMIT_FSIZE, (8 * MIB, resource.RLIM_INFINITY))


def test_a_stop_that_would_lose_files_is_refused_and_costs_nothing(daemon, client):
    other = daemon.client()
    other.output(WRITE + "; x = 1", context="c")
    fill_the_disk(daemon, client)
    done = daemon.ctl("stop")
    assert done.returncode == 1 and "File too large" in done.stderr and "--force" in done.stderr
    assert list(daemon.state.glob("parked/*")) == []
    result = other.run("x", context="c")
    assert (result.stdout, result.notices) == (["1"], [])

    client.output("import os; os.remove('big')")
    restart(daemon)
    assert client.output(READ) == other.output(READ) == "kept"


def test_a_forced_stop_tells_both_of_the_loss(daemon, client):
    fill_the_disk(daemon, client)
    done = daemon.ctl("stop", "--force")
    assert done.returncode == 1 and "could not be saved" in done.stderr and not daemon.pid
    daemon.start()
    assert "/workspace is empty again" in client.run("pass").notices[0]


@contextlib.contextmanager
def small_disk(folder, size="8m"):
    folder.mkdir(exist_ok=True)
    options = f"size={size},mode=700"
    subprocess.run(["mount", "-t", "tmpfs", "-o", options, "-", folder], check=True)
    try:
        yield
    finally:
        subprocess.run(["umount", "--lazy", folder], check=True)


@contextlib.contextmanager
def full(folder):
    with pytest.raises(OSError, match="No space"):
        (folder / "filler").write_bytes(bytes(8 * MIB))
    yield
    (folder / "filler").unlink()


def refuges(daemon):
    folders = daemon.socket.parent, Path("/dev/shm")
    return {path for folder in folders for path in folder.glob("sandboxd-parked-*")}


@needs_root
@pytest.mark.parametrize("how", ["signal", "force", "signal, and no room by the socket"])
def test_a_stop_that_cannot_be_refused_loses_nothing_on_a_full_disk(make_daemon, how):
    daemon = make_daemon({"min_free": 0, "profiles": {"disk": {"disk": True}}})
    with small_disk(daemon.state), small_disk(daemon.socket.parent):
        others = refuges(daemon)
        in_memory, on_disk = daemon.start().client(), daemon.client("--profile", "disk")
        size = 9 * MIB if "socket" in how else 0
        in_memory.output(f"{WRITE}; open('big', 'wb').write(bytes({size}))", context="c")
        on_disk.output(WRITE)
        with full(daemon.state):
            assert (
                daemon.ctl("stop", "--force").returncode if how == "force" else daemon.stop()
            ) == 0
        daemon.start()
        result = in_memory.run(READ)
        assert result.stdout == ["kept"] and "contexts were lost" in result.notices[0]
        assert on_disk.output(READ) == "kept"
        assert refuges(daemon) <= others
        in_memory.close()
        daemon.stop()


@needs_root
def test_a_place_outside_the_state_folder_cannot_be_mounted_or_taken_first(daemon, client):
    def stop_and_find_archive():
        (daemon.state / "parked").touch()
        daemon.stop()
        [archive] = daemon.socket.parent.glob("sandboxd-parked-*/[0-9]")
        daemon.start()
        return archive.parent

    client.output(WRITE)
    place = stop_and_find_archive()
    for flags in ["--workspace", str(place)], ["--mount", f"{place}:/data"]:
        assert "parked sessions" in daemon.ctl("exec", *flags, "--", "true").stderr
    assert client.output(READ) == "kept"
    for taken in place, place.with_name(place.name.rpartition("-")[0]):
        taken.mkdir(0o700)
        os.chown(taken, 60008, 60008)
    assert stop_and_find_archive() != place
    assert client.output(READ) == "kept"


def test_stop_saves_a_busy_session(daemon, client):
    client.output(WRITE)
    held = client.hold()
    restart(daemon)
    assert "stopped during this call" in client.result(held.id).text
    assert client.output(READ) == "kept"


@needs_root
@pytest.mark.config(idle_timeout=0)
def test_one_unreadable_file_costs_only_itself(daemon, client):
    client.output(WRITE + "; open('stuck', 'w').close(); import os; os.chmod('stuck', 0)")
    held = client.hold()
    immutable = ["chattr", "+i", f"/proc/{held.child}/root/workspace/stuck"]
    if os.spawnvp(os.P_WAIT, "chattr", immutable):
        pytest.skip("rig: needs chattr, and a tmpfs with immutable files")
    done = daemon.ctl("stop")
    assert done.returncode == 1 and "stuck" in done.stderr and not daemon.pid
    daemon.start()
    result = client.run(READ)
    assert result.stdout == ["kept"] and "stuck" in result.notices[0]


def test_an_archive_that_did_not_fit_is_kept_and_recovered(daemon, client):
    def limit_to(size):
        config = {"profiles": {"default": {"limits": {"workspace": size}}}}
        return lambda: daemon.configure(config)

    client.output("open('big', 'wb').write(b'x' * (2 << 20))")
    restart(daemon, limit_to("1m"))
    result = client.run("import os; os.remove('big')")
    assert "could not be restored" in result.notices[0]
    client.output(WRITE)
    restart(daemon)
    assert client.output("import os; os.listdir()") == "['note']"

    restart(daemon, limit_to("8m"))
    result = client.run("import glob; [len(open(p).read()) for p in glob.glob('recovered-*/big')]")
    assert result.stdout == [f"[{2 * MIB}]"] and "/workspace/recovered-" in result.notices[0]
    assert client.output(READ) == "kept"
    assert list(daemon.state.glob("parked/*")) == []


def test_a_truncated_archive_is_noticed(daemon, client):
    client.output(WRITE)
    restart(daemon, lambda: os.truncate(archive(daemon), archive(daemon).stat().st_size - 1))
    assert "incomplete" in client.run("pass").notices[0]


@pytest.mark.config(idle_timeout=scaled(0.2))
def test_a_missing_archive_gives_a_notice(daemon, client):
    client.output(WRITE)
    wait_for_event(daemon, "parked")
    archive(daemon).unlink()
    [notice] = client.run("pass").notices
    assert "/workspace were lost" in notice


def test_old_orphans_are_deleted_and_a_sessions_old_archive_is_not(daemon, client):
    def add_orphans():
        for name in "901", "901.partial", "902.unrestored-1":
            (parked / name).touch()
        for path in parked.iterdir():
            os.utime(path, (0, 0))
        (parked / "903").touch()

    parked = daemon.state / "parked"
    client.output(WRITE)
    restart(daemon, add_orphans)
    assert client.output(READ) == "kept"
    assert os.listdir(parked) == ["903"]


@pytest.mark.parametrize("mounted", [False, True])
def test_a_restart_tells_of_what_was_lost_and_no_more(daemon, mounted):
    (daemon.home / "project").mkdir()
    client = daemon.client(*(["--workspace", daemon.home / "project"] if mounted else []))
    for command, context, lost in (
        ("touch f", "", []),
        ("touch ~/f", "", ["HOME"]),
        ("touch ~/f /tmp/f", "c", ["contexts", "/tmp", "HOME"]),
    ):
        client.output(f"import os; os.system({command!r})", context=context)
        restart(daemon)
        told = " ".join(client.run("pass").notices)
        assert [word for word in ("contexts", "/tmp", "HOME") if word in told] == lost


@pytest.mark.config(idle_timeout=scaled(0.2))
def test_what_parking_lost_is_told_even_after_a_killed_daemon(daemon, client):
    client.call("run_command", command="touch ~/f")
    wait_for(lambda: daemon.pool()["leased"] == 0, "the session to be parked")
    daemon.stop(signal.SIGKILL)
    daemon.start()
    [notice] = client.run("pass").notices
    assert "HOME were lost" in notice


def test_a_lost_sandbox_tells_of_home(daemon, client):
    held = client.hold()
    os.kill(held.init, signal.SIGKILL)
    client.result(held.id)
    wait_for(lambda: daemon.pool()["leased"] == 0, "the lease to end")
    [notice] = client.run("pass").notices
    assert "HOME" in notice and "contexts" not in notice

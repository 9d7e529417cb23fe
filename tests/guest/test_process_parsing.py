"""A lasting shell's saved state, and the kernel's table of sockets."""

import socket
import subprocess

import pytest
from guest.common import ports
from guest.common.shell_state import SAVE_BASH, restorable


def test_the_shells_own_variables_are_not_restored():
    own = [b'declare -ir UID="0"', b"declare -- SECONDS", b'declare -ar BASH_VERSINFO=([0]="5")']
    others = [
        b'declare -x UIDS="1"',
        b'declare -x BASH_ENV="x"',
        b'declare -- note="UID=0"',
        b"    declare -i UID",
        b"",
        b"\xff",
    ]
    assert restorable(b"\n".join([b"# proxy ", *own, *others]), b"") == b"\n".join(others)


@pytest.mark.parametrize(
    ("old", "new", "wanted"), [("4001", "4002", "4002"), ("4001", "", "4001"), ("", "4002", "4001")]
)
def test_the_proxys_port_is_that_of_the_new_shell(old, new, wanted):
    state = "a=http://127.0.0.1:{0} b=-Dhttps.proxyPort={0} c=http://127.0.0.1:8000 d=4001"
    saved = f"# proxy {old}\n{state.format(4001)}"
    assert restorable(saved.encode(), new.encode()).decode() == state.format(wanted)


def test_bash_takes_back_what_it_saved(tmp_path):
    def bash(script):
        options = {"env": {}, "cwd": tmp_path, "capture_output": True, "check": True}
        done = subprocess.run(["/bin/bash", "--norc"], input=script, **options)
        assert done.stderr == b""
        return done.stdout

    set_up = rb"""
        text=$'one\n"two" $x \xff'; declare -A map=(['a b']=c); declare -ir number=7
        shopt -s extglob; set -o pipefail; umask 027; alias short='echo long'
        match() { case $1 in +(a|b)) echo yes;; esac; }
    """
    look = b"\ndeclare -p text map number; match abba; alias; umask; echo $SHELLOPTS\n"
    state = bash(set_up + b"echo '# proxy '; " + SAVE_BASH.encode())
    assert bash(restorable(state, b"") + look) == bash(set_up + look)


def test_only_listening_sockets_count():
    table = b"""\
  sl  local_address rem_address   st tx_queue rx_queue tr tm->when retrnsmt   uid  timeout inode
   0: 0100007F:1F90 00000000:0000 0A 00000000:00000000 00:00000000 00000000     0        0 1
   1: 0100007F:A000 0100007F:1F90 01 00000000:00000000 00:00000000 00000000     0        0 2
   2: 0100007F:0BB8 0100007F:A001 06 00000000:00000000 03:00000F00 00000000     0        0 0

  sl  local_address                         remote_address                        st tx_queue
   0: 00000000000000000000000001000000:FFFF 00000000000000000000000000000000:0000 0A 00000000:0
"""
    assert ports.parse(table) == {8080, 65535}
    assert ports.parse(b"") == set()


def test_the_kernels_table_shows_a_port_once_it_is_listened_on():
    with socket.socket() as server:
        server.bind(("127.0.0.1", 0))
        server.listen()
        assert server.getsockname()[1] in ports.listening()

"""Host names for the tests' servers, known only to one daemon."""

import ctypes
import os
from pathlib import Path

import pytest

RESTRICTION = Path("/proc/sys/kernel/apparmor_restrict_unprivileged_userns")


def enter_user_namespace(libc):
    """The ids stay as they are, and the right to mount lasts until the next exec."""
    new_users, uid, gid = 0x10000000, os.geteuid(), os.getegid()
    assert libc.unshare(new_users) == 0
    Path("/proc/self/setgroups").write_text("deny")
    Path("/proc/self/uid_map").write_text(f"{uid} {uid} 1")
    Path("/proc/self/gid_map").write_text(f"{gid} {gid} 1")


def resolver(folder, *names):
    """A preexec_fn after which these names lead to 127.0.0.1, and no DNS server is asked."""
    if os.geteuid() != 0 and RESTRICTION.exists() and int(RESTRICTION.read_text()):
        pytest.skip("rig: needs root, or user namespaces that AppArmor does not restrict")
    files = {"hosts": f"127.0.0.1 {' '.join(names)}\n", "nsswitch.conf": "hosts: files\n"}
    for name, text in files.items():
        (folder / name).write_text(text)

    def enter():
        libc, new_mounts, private_tree, bind = ctypes.CDLL(None), 0x20000, 0x44000, 0x1000
        if os.geteuid() != 0:
            enter_user_namespace(libc)
        assert libc.unshare(new_mounts) == libc.mount(None, b"/", None, private_tree, None) == 0
        for name in files:
            assert libc.mount(bytes(folder / name), f"/etc/{name}".encode(), None, bind, None) == 0

    return enter

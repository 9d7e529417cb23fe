"""Host names for the tests' servers, known only to one daemon."""

import ctypes


def resolver(folder, *names):
    """A preexec_fn after which these names lead to 127.0.0.1, and no DNS server is asked."""
    files = {"hosts": f"127.0.0.1 {' '.join(names)}\n", "nsswitch.conf": "hosts: files\n"}
    for name, text in files.items():
        (folder / name).write_text(text)

    def enter():
        libc, new_mounts, private_tree, bind = ctypes.CDLL(None), 0x20000, 0x44000, 0x1000
        assert libc.unshare(new_mounts) == libc.mount(None, b"/", None, private_tree, None) == 0
        for name in files:
            assert libc.mount(bytes(folder / name), f"/etc/{name}".encode(), None, bind, None) == 0

    return enter

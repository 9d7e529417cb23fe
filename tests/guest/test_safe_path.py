"""Which file a path names, and which paths are refused."""

import errno
import os

import pytest
from guest.common.daemon_link import Failure
from guest.files.safe_path import Place


@pytest.fixture
def resolve(workspace, call):
    """Returns the path, relative to the workspace, that a Place stands for."""
    (workspace / "d/e").mkdir(parents=True)
    links = {"in": "d/e", "d/up": "..", "out": "..", "abs": "/etc", "loop": "loop", "new": "d/new"}
    for name, target in links.items():
        (workspace / name).symlink_to(target)

    def find(path, follow):
        place = Place(path, follow)
        folder = os.readlink(f"/proc/self/fd/{place.folder}")
        return os.path.relpath(f"{folder}/{place.name}", workspace)

    return lambda path, follow=True: call(find, path, follow)


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("", "."),
        ("d//./e/", "d/e"),
        ("absent/../f", "f"),
        ("in/f", "d/e/f"),
        ("in/../f", "d/f"),
        ("d/up/d/up/f", "f"),
        ("new", "d/new"),
        ("./~", "~"),
        ("~$report.docx", "~$report.docx"),
        ("$id", "$id"),
    ],
)
def test_a_path_names_what_the_kernel_would_find(resolve, path, expected):
    assert resolve(path) == expected


@pytest.mark.parametrize("path", ["..", "/", "/etc/x", "d/../../x", "out/x", "abs", "d/up/.."])
def test_a_path_that_leads_outside_is_refused(resolve, path):
    with pytest.raises(Failure, match="leads outside"):
        resolve(path)


@pytest.mark.parametrize("path", ["~", "~/n", "~root", "~j.doe/n", "${HOME}/n", "$TMPDIR/n"])
def test_what_a_shell_would_expand_is_refused(resolve, path):
    with pytest.raises(Failure, match="do not expand"):
        resolve(path)


def test_only_the_last_link_is_left_unfollowed(resolve):
    assert resolve("d/up/abs", follow=False) == "abs"


def test_a_loop_of_links_ends(resolve):
    with pytest.raises(OSError) as raised:
        resolve("loop")
    assert raised.value.errno == errno.ELOOP

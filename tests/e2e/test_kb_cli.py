"""`sandboxctl kb`: files in and out of the knowledge base."""

import json
import os
import socket

import pytest
from harness import MIB, merged, request
from test_kb import OFFERED, A, B, C, exported, make_files, write


@pytest.fixture
def make_daemon(make_daemon):
    return lambda config=None, **options: make_daemon(merged(OFFERED, config or {}), **options)


def test_import_reads_files_as_people_save_them(unstarted):
    text = "Grüße “x”\nzwei\n"
    windows = text.replace("\n", "\r\n")
    files = {
        "bom.md": windows.encode("utf-8-sig"),
        "wide.TXT": windows.encode("utf-16"),
        "big endian #1.txt": ("\ufeff" + text).encode("utf-16-be"),
        "sub/ansi.md": windows.encode("utf-32"),
        "mac": text.replace("\n", "\r").encode(),
        b"caf\xe9\n.md": text.encode(),
    }
    left_out = {
        "x.png": b"\x89PNG",
        "binary": b"\x7fELF\0\0\0\0",
        ".git/config": b"x",
        "a.py": b"x",
    }
    folder = make_files(unstarted.root / "my notes", {**files, **left_out})
    (folder / "link.md").symlink_to(unstarted.config)
    os.mkfifo(folder / "pipe.md")
    first = unstarted.ctl("kb", "import", f"{folder}/")
    assert first.returncode == 0 and "7/7 files" in first.stderr
    assert "6 imported, 0 unchanged, 0 failed, 6 skipped" in first.stdout
    names = [*list(files)[:-1], "caf%E9%0A.md"]
    assert {uri: row["content"] for uri, row in exported(unstarted).items()} == {
        f"kb://files/my notes/{name}": text for name in names
    }

    index = b"[a](../bom.md#top) [b](<ansi.md>) [c](../big%20endian%20%231.txt) [d](https://x/y)"
    large = b"word " * 100_000
    make_files(folder, {"sub/index.md": index, "huge.md": b"x" * (9 * MIB), "large.md": large})
    second = unstarted.ctl("kb", "import", folder, "--json")
    assert second.returncode == 1 and "huge.md: it is over 8 MiB" in second.stderr
    assert [json.loads(second.stdout)[key] for key in ("imported", "unchanged")] == [2, 6]
    assert exported(unstarted)["kb://files/my notes/sub/index.md"]["links"] == [
        f"kb://files/my notes/{name}" for name in ("bom.md", "sub/ansi.md", "big endian #1.txt")
    ]
    assert unstarted.ctl_json("kb", "import", folder / "a.py", "kb://x/y")["imported"] == 1
    assert "cannot read" in unstarted.ctl("kb", "import", "nowhere").stderr


def test_import_takes_a_named_encoding_and_guesses_none(daemon):
    def run(path, *options):
        return daemon.ctl("kb", "import", path, "kb://home/notes", *options)

    def stored():
        return {uri.split("/")[-1]: row["content"] for uri, row in exported(daemon).items()}

    text = "名前=1\n" * 2000
    files = {"old.md": "shift_jis", "new.md": "utf-8", "marked.md": "utf-16"}
    folder = make_files(daemon.root / "f", {name: text.encode(files[name]) for name in files})
    first = run(folder)
    assert first.returncode == 1 and "old.md: it is not valid UTF-8" in first.stderr
    assert "--encoding" in first.stderr and stored() == {"new.md": text, "marked.md": text}
    run(folder, "--encoding", "shift_jis")
    assert stored() == dict.fromkeys(files, text)

    mixed = make_files(daemon.root / "g", {"a.md": b"caf\xe9", "b.md": "café".encode()})
    assert "b.md: it is valid UTF-8 too" in run(mixed, "--encoding", "latin1").stderr
    assert stored()["a.md"] == "café" and "b.md" not in stored()

    make_files(mixed, {"wide.md": "tea".encode("utf-16-be"), "cut.md": "tea".encode("utf-16")[:-1]})
    assert "--encoding utf-16le" in run(mixed / "wide.md").stderr
    assert run(mixed / "wide.md", "--encoding", "utf-16be").returncode == 0
    assert "byte order mark declares" in run(mixed / "cut.md").stderr
    assert stored()["wide.md"] == "tea" and "cut.md" not in stored()
    for name in "bogus", "utf-8//IGNORE":
        refused = run(folder, "--encoding", name)
        assert refused.returncode == 2 and "iconv -l" in refused.stderr


def test_import_keeps_added_links_and_says_what_it_replaced_or_skipped(daemon, client):
    folder = make_files(daemon.root / "f", {"a": b"one", "b": b"two", "nul.md": b"ab\0\0cd\0\0"})
    assert "nul.md: skipped" in daemon.ctl("kb", "import", folder, "kb://home/notes").stderr
    write(client, A, "one", links=[C])
    make_files(folder, {"b": b"changed", "new": b""})
    again = daemon.ctl("kb", "import", folder, "kb://home/notes")
    assert "2 imported (1 replaced), 1 unchanged" in again.stdout
    assert exported(daemon)[A]["links"] == [C]
    for uri in "kb://q/r/a", "kb://q/r/sub/", "kb://q/r/sub":
        daemon.ctl_json("kb", "import", folder / "a", uri)
    assert [uri for uri in exported(daemon) if "q/r" in uri] == ["kb://q/r/a", "kb://q/r/sub/a"]


def test_export_refuses_a_bad_folder_or_an_empty_scope(daemon):
    for folder, scope, words in [
        ("", "kb://typo", "name is empty"),
        (daemon.config, "kb://", "cannot export to"),
        (daemon.root / "out", "kb://typo", "no documents"),
    ]:
        refused = daemon.ctl("kb", "export", folder, scope)
        assert refused.returncode and words in refused.stderr
    assert not (daemon.root / "out").exists()


def test_links_count_towards_a_page_of_an_export(daemon, client):
    links = [f"kb://l/l/{'x' * 250}/{'y' * 250}/{'z' * 250}/{n}" for n in range(1000)]
    for uri in A, B, C:
        write(client, uri, "x", links=links)
    with socket.socket(socket.AF_UNIX) as control, control.makefile() as replies:
        control.connect(str(daemon.socket))
        for message in (
            request(1, "sandboxd/hello", {"protocol": 1, "role": "control"}),
            request(2, "kb", {"operation": "export", "arguments": {}}),
        ):
            control.sendall(json.dumps(message).encode() + b"\n")
            page = json.loads(replies.readline())["result"]
    assert [row["uri"] for row in page["documents"]] == [A, B]
    assert list(exported(daemon)) == [A, B, C]


def test_export_and_import_lose_nothing(make_daemon, daemon, client):
    write(client, A, "\ufeffone\r\n", metadata={"k": [1]}, links=[C])
    write(client, "kb://home/.hidden/x.json", "\x1b[2J two")
    folder = daemon.root / "out"
    assert daemon.ctl_json("kb", "export", folder, "kb://home") == {"exported": 2, "failed": 0}
    assert (folder / "notes/a").read_bytes() == "\ufeffone\r\n".encode()
    assert "not empty" in daemon.ctl("kb", "export", folder).stderr
    assert "\x1b" not in daemon.ctl("kb", "search", "two").stdout

    other = make_daemon().start()
    other.ctl_json("kb", "import", folder)
    before, after = (
        {uri: (row["content"], row["metadata"], row["links"]) for uri, row in exported(d).items()}
        for d in (daemon, other)
    )
    assert before == after

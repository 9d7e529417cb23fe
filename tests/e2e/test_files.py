"""The file tools."""

import base64
import contextlib
import json
import os
import re
import signal
import struct
import time
from hashlib import md5

import pytest
from harness import MIB, PATIENCE, children, scaled, wait_for


def put(client, path, data):
    content = base64.b64encode(data).decode()
    result = client.call("write_file", path=path, content=content, encoding="base64")
    assert result.status == "success", result


def get(client, path):
    return bytes.fromhex(client.output(f"print(open({path!r}, 'rb').read().hex())"))


def shell(client, line):
    result = client.call("run_command", command=line)
    assert result.status == "success", result
    return result.text


def refusal(client, tool, **arguments):
    result = client.call(tool, **arguments)
    assert result.status == "error" and not result.stderr, result
    return result.error


def write(client, **arguments):
    result = client.call("write_file", path="f", **arguments)
    assert result.status == "success", result
    return result


def edit(client, **arguments):
    result = client.call("edit_file", path="f", **arguments)
    assert result.status == "success", result
    return result


def test_the_default_tools_are_few_bytes_and_annotated(client):
    tools = client.request("tools/list")["result"]["tools"]
    assert len(json.dumps(tools)) < 5000
    read_only = {tool["name"]: tool["annotations"]["readOnlyHint"] for tool in tools}
    changing = "run_python run_command write_file edit_file move_file delete_file".split()
    assert read_only == {"read_file": True, "list_files": True, **dict.fromkeys(changing, False)}


def test_what_is_written_is_read_back_exactly(client):
    text = "é\n\n()\r\nno end"
    assert client.call("write_file", path="a/b/c é.txt", content=text).status == "success"
    assert client.call("read_file", path="/workspace/a/./b/../b/c é.txt").text == text
    client.call("write_file", path="a/b/c é.txt", content="!", append=True)
    assert get(client, "a/b/c é.txt") == (text + "!").encode()


def test_a_large_file_is_written_and_its_record_is_capped(client, daemon):
    result = client.call("write_file", path="big", content="x" * (10 * MIB))
    assert client.output("import os; os.path.getsize('big')") == str(10 * MIB)
    assert len(json.loads(daemon.row(result.run)["arguments"])["content"]) < 2 * MIB


OUTSIDE = ["/etc/passwd", "../tmp/x", "a/../../tmp/x", "out/x", "dangling", "/workspaces/x", "/"]


@pytest.mark.parametrize("path", OUTSIDE)
def test_no_path_leads_outside(client, path):
    shell(client, "ln -s /sandbox/home out; ln -s /sandbox/home/new dangling; echo x > f")
    calls = {"read_file": {}, "write_file": {"content": "x"}, "list_files": {}}
    calls["edit_file"] = {"old": "a", "new": "b"}
    if path != "dangling":  # these two act on a link itself
        calls.update(delete_file={}, move_file={"to": "g"})
    for tool, arguments in calls.items():
        assert "outside /workspace" in refusal(client, tool, path=path, **arguments)
    assert "outside /workspace" in refusal(client, "move_file", path="f", to=path)
    assert shell(client, "ls -A ~; ls -A") == "dangling\nf\nout\n"


def test_links_within_the_workspace_are_followed(client):
    shell(client, "mkdir d; ln -s /workspace/d abs; ln -s ../abs/f d/rel; ln -s loop loop")
    client.call("write_file", path="d/rel", content="through")
    assert shell(client, "cat d/f; test -L d/rel") == "through"
    assert "symbolic links" in refusal(client, "read_file", path="loop")


def test_a_folder_swapped_for_a_link_never_lets_a_write_out(client):
    swapper = client.start("""
        import os
        os.mkdir("real"); os.symlink("/sandbox/home", "link")
        while not os.path.exists("stop"):
            for name in "real", "link":
                try:
                    os.rename(name, "d"); os.rename("d", name)
                except OSError:
                    os.system("rm -rf d")
    """)
    for _ in range(100):
        client.call("write_file", path="d/x", content="x")
    client.call("write_file", path="stop", content="")
    client.result(swapper)
    assert shell(client, "ls -A ~") == ""


@pytest.mark.limits(output=1000)
def test_pages_say_how_to_go_on_and_add_up(client):
    text = "".join(f"line {number} é\n" for number in range(1, 400))
    client.call("write_file", path="f", content=text)
    lines, offset = [], 1
    while offset:
        page = client.call("read_file", path="f", offset=offset)
        assert not page.breaches and len("\n".join(page.stdout).encode()) <= 1000
        lines += page.stdout
        offset = page.notices and re.search(r"offset=(\d+)", page.text)[1]
    assert lines == text.splitlines()
    page = client.call("read_file", path="f", offset=3, limit=2)
    assert page.stdout == ["line 3 é", "line 4 é"] and "offset=5" in page.text
    assert "has 399 lines" in refusal(client, "read_file", path="f", offset=400)

    client.call("write_file", path="wide", content="é" * 5000 + "\nnext\n")
    page = client.call("read_file", path="wide")
    assert not page.breaches and "too long" in page.text and "offset=2" in page.text
    assert client.call("read_file", path="wide", offset=2).text == "next\n"


ENCODINGS = [
    (b"", "utf-8", ""),
    (b"\xef\xbb\xbf", "utf-8", ""),
    (b"\xff\xfe", "utf-16-le", ""),
    (b"\xfe\xff", "utf-16-be", "utf-16"),
    (b"\xff\xfe\0\0", "utf-32-le", ""),
    (b"", "utf-16-le", "utf-16-le"),
    (b"", "shift_jis", "Shift-JIS"),
    (b"", "iso2022_jp", "iso2022_jp"),
]


@pytest.mark.parametrize(("mark", "codec", "named"), ENCODINGS)
def test_what_is_declared_or_named_is_read_and_kept(client, mark, codec, named):
    put(client, "f", mark + "名前=1\r\n住所\r\nend".encode(codec))
    shell(client, "chmod 751 f")
    page = client.call("read_file", path="f", encoding=named)
    assert page.stdout == ["名前=1\r", "住所\r", "end"]
    edit(client, old="前=1\n住", new="字=2\n\n場", encoding=named)
    edit(client, diff="@@ -4 +4 @@\n-end\n\\ No newline\n+終\n", encoding=named)
    assert "CRLF" in write(client, content="値\n", append=True, encoding=named).text
    assert get(client, "f") == mark + "名字=2\r\n\r\n場所\r\n終\r\n値\r\n".encode(codec)
    assert "CRLF" in write(client, content="新\n", encoding=named).text
    assert get(client, "f") == mark + "新\r\n".encode(codec)
    assert shell(client, "stat -c %a f") == "751\n"


@pytest.mark.parametrize(
    ("before", "arguments", "after", "words"),
    [
        (b"a\n", {}, b"\xc3\xa9\n", None),
        (b"a\r", {}, b"\xc3\xa9\r", "as CR,"),
        (b"a\r\nb\nc\n", {}, b"\xc3\xa9\n", "most of"),
        (b"a\n", {"content": "b\r\n"}, b"b\r\n", "keeps its CRLF"),
        (b"a\r\n", {"content": "Ygo", "encoding": "base64"}, b"b\n", None),
        (b"\xe9\n", {}, b"\xc3\xa9\n", "was not UTF-8"),
        (b"\xef\xbb\xbfa", {"content": "\ufeffb"}, b"\xef\xbb\xbfb", "keeps its UTF-8 byte"),
        (b"\xff\xfea\0", {"encoding": "utf-8"}, b"\xc3\xa9\n", "now UTF-8 without"),
        (b"\xff\xfea\0", {"encoding": "utf-16-le"}, b"\xff\xfe\xe9\0\n\0", None),
        (b"a\r\n", {"encoding": "utf-16"}, b"\xff\xfe\xe9\0\r\0\n\0", "CRLF"),
        (b"", {"encoding": "utf-8-sig", "append": True}, b"\xef\xbb\xbf\xc3\xa9\n", None),
    ],
)
def test_a_write_says_what_it_kept_or_changed(client, before, arguments, after, words):
    put(client, "f", before)
    result = write(client, **{"content": "é\n", **arguments})
    assert words in result.text if words else not result.notices
    assert get(client, "f") == after


@pytest.mark.parametrize(
    ("before", "arguments", "words"),
    [
        (b"\xe9\r\n", {}, "'encoding'"),
        (b"a\0\n\0", {}, "'encoding'"),
        (b"\xff\xfea\0", {"encoding": "utf-8"}, "declares UTF-16"),
        (b"\xff\xfea", {}, "other text"),
        (b"a\r\n", {"encoding": "ascii"}, "has no 'é'"),
        (b"a", {"encoding": "zlib"}, "text codecs"),
    ],
)
def test_an_append_that_would_damage_the_file_is_refused(client, before, arguments, words):
    put(client, "f", before)
    result = client.call("write_file", path="f", content="é\n", append=True, **arguments)
    assert words in result.error and not result.notices
    assert get(client, "f") == before


@pytest.mark.parametrize(
    ("head", "codec"),
    [
        ('<?xml version="1.0" encoding="ISO-8859-1"?>', "latin-1"),
        ("<?xml version='1.0'\n  encoding = 'macintosh'?>", "mac-roman"),
        ("# coding: latin-1", "latin-1"),
        ("#!/bin/python\n# -*- coding: cp850-unix -*-", "cp850"),
        ("#\n#\n# coding: latin-1", "utf-8"),
        ("x = 1\n# coding: latin-1", "utf-8"),
        ('<?xml version="1.0"?><a encoding="latin-1"/>', "utf-8"),
        ('<?xml version="1.0" encoding="UTF-16"?>', "utf-8"),
        ("# Decoding: hex", "utf-8"),
        ("\ufeff# coding: latin-1", "utf-8"),
    ],
)
def test_an_encoding_declared_in_the_text_is_used(client, head, codec):
    write(client, content=f"{head}\n@\n")
    edit(client, old="@", new="é")
    write(client, content="ü\n", append=True)
    assert get(client, "f") == f"{head}\né\nü\n".encode(codec)
    assert client.call("read_file", path="f").stdout[-2:] == ["é", "ü"]
    write(client, content=f"{head}\nñ\n")
    assert get(client, "f") == f"{head}\nñ\n".encode(codec)


def test_a_declaration_can_be_added_changed_and_overruled(client):
    edit(client, diff="--- /dev/null\n+++ f\n@@ -0,0 +1,2 @@\n+# coding: latin-1\n+é\n")
    assert "has no '→'" in refusal(client, "edit_file", path="f", old="é", new="→")
    assert "not converted" in edit(client, old="latin-1", new="utf-8").text
    assert get(client, "f") == b"# coding: utf-8\n\xe9\n"
    assert client.call("read_file", path="f", encoding="latin-1").stdout[1] == "é"
    assert "declares CP850" in write(client, content="# coding: cp850\né", encoding="utf-8").text
    assert get(client, "f") == "# coding: cp850\né".encode()


def test_an_encoding_is_never_guessed(client):
    put(client, "f", "名前=1\n".encode("shift_jis"))
    page = client.call("read_file", path="f")
    assert (
        "\ufffd" in page.stdout[0] and "not valid UTF-8" in page.text and "'encoding'" in page.text
    )
    assert "'encoding'" in refusal(client, "edit_file", path="f", old="名前", new="name")
    page = client.call("read_file", path="f", encoding="utf-16")
    assert page.stdout[0].endswith("\ufffd") and "not valid UTF-16" in page.text
    edit(client, old="=1", new="=2")
    write(client, content="b\n", append=True)
    assert get(client, "f") == "名前=2\nb\n".encode("shift_jis")


def test_a_codec_that_does_not_round_trip_alters_nothing(client):
    twice = b"\xfb\xfc\x87\x90"  # cp932 has a second code for each, which Python prefers
    put(client, "f", twice + b"=1\xff\n")
    edit(client, old="髙≒=1", new="髙≒=値", encoding="cp932")
    assert get(client, "f") == twice + b"=\x92\x6c\xff\n"
    for data, codec in (b"\x1b(Ba=1", "iso2022_jp"), (b"\xff\xfe1\0x", "utf-16"):
        put(client, "f", data)
        assert "run_python" in refusal(
            client, "edit_file", path="f", old="1", new="2", encoding=codec
        )
        assert get(client, "f") == data


def test_mixed_line_ends_stay_as_they_are(client):
    put(client, "f", b"a\r\nb\nc\r\na\nb\r\nc\n")
    assert "ambiguous" in refusal(client, "edit_file", path="f", old="a\nb", new="x")
    edit(client, old="a\nb\nc", new="A\nb\nC", all=True)
    assert get(client, "f") == b"A\r\nb\nC\r\nA\nb\r\nC\n"
    shell(client, "chmod a-w f")
    assert "read-only" in refusal(client, "write_file", path="f", content="")


def test_what_is_not_text_is_named(client):
    shell(client, "mkdir folder; mkfifo fifo; head -c 999 /bin/ls > binary")
    for path, words in [("folder", "folder"), ("fifo", "FIFO"), ("binary", "binary")]:
        assert f"is a {words}" in refusal(client, "read_file", path=path)
        assert f"is a {words}" in refusal(client, "edit_file", path=path, old="a", new="b")
    assert "FIFO" in refusal(client, "write_file", path="fifo", content="x")
    assert "No such file" in refusal(client, "read_file", path="no/such")


@pytest.mark.parametrize("form", ["png", "jpeg", "gif", "webp"])
def test_images_come_back_as_images(client, form):
    client.output(f"""
        from PIL import Image
        Image.new("RGB", (30, 20), "red").save("small", {form!r})
        Image.new("RGB", (3000, 300), "red").save("wide", {form!r})
    """)
    result = client.call("read_file", path="small")
    text, image = result.raw["content"]
    assert image["mimeType"] == f"image/{form}" and "30x20" in text["text"]
    assert base64.b64decode(image["data"]) == get(client, "small")
    assert "structuredContent" not in result.raw
    assert "shown at 2000x200" in client.call("read_file", path="wide").text


@pytest.mark.parametrize(
    ("arguments", "words"),
    [({"old": "a", "new": "x"}, "ambiguous"), ({"diff": "-a\n+x\n"}, "no hunk")],
)
def test_a_refused_edit_changes_nothing(client, arguments, words):
    put(client, "f", b"a\nbbb\na\n\xe9\n")
    assert words in refusal(client, "edit_file", path="f", **arguments)
    assert get(client, "f") == b"a\nbbb\na\n\xe9\n"


def test_edits_are_literal_and_those_sent_together_all_land(client):
    client.call("write_file", path="f", content="".join(f"<{n}> .* " for n in range(8)))
    edits = [{"path": "f", "old": f"<{n}>", "new": r"\1"} for n in range(8)]
    ids = [client.send("tools/call", {"name": "edit_file", "arguments": edit}) for edit in edits]
    assert {client.result(id).status for id in ids} == {"success"}
    assert "8 places" in client.call("edit_file", path="f", old=" .* ", new="", all=True).text
    assert get(client, "f") == rb"\1" * 8


def test_a_diff_names_its_file_in_any_usual_way(client):
    shell(client, "mkdir -p repo/src; touch repo/src/é.orig; ln -s repo/src/é link")
    headers = [
        ("a/repo/src/é", "b/repo/src/é"),
        ("a/src/é", "b/src/é"),
        ('"a/src/\\303\\251"', '"b/src/\\303\\251"'),
        ("é.orig\t2001-01-01", "é\t2001-01-02"),
        ("old/src/é", "new/src/é"),
        ("/workspace/link", "./link"),
        ("", ""),
    ]
    for old, new in headers:
        put(client, "link", b"a\n")
        diff = f"--- {old}\n+++ {new}\n@@ -1 +1 @@\n-a\n+b\n"
        assert client.call("edit_file", path="repo/src/é", diff=diff).status == "success", diff
    shell(client, "touch é")
    diff = "--- a/é\n+++ b/é\n@@ -1 +1 @@\n-b\n+c\n"
    assert "another file" in refusal(client, "edit_file", path="repo/src/é", diff=diff)


def test_a_diff_keeps_the_mark_and_may_spell_out_line_ends(client):
    put(client, "f", b"\xef\xbb\xbfa\r\nb\r\n")
    edit(client, diff="@@ -1 +1 @@\n-\ufeffa\r\n+\ufeffA\r\n")
    assert "LF line ends" in edit(client, diff="@@ -2 +2 @@\n-b\r\n+b\n").text
    assert get(client, "f") == b"\xef\xbb\xbfA\r\nb\n"


def test_a_file_of_one_huge_line_is_read_and_edited(client):
    client.output("open('f', 'w').write('🙂 one ' + 'ab ' * 10_000_000 + '\\nend\\n')")
    assert "too long" in client.call("read_file", path="f").text
    assert "not found" in refusal(client, "edit_file", path="f", old="two", new="")
    edit(client, old="one", new="two")
    edit(client, diff="@@ @@\n-end\n+END\n")
    assert client.call("read_file", path="f", offset=2).text == "END\n"
    assert shell(client, "head -c 8 f; wc -c < f") == "🙂 two30000014\n"


@pytest.mark.limits(cpu_time=scaled(5))
def test_thousands_of_unnumbered_hunks_cost_one_pass(client):
    client.output("open('f', 'w').writelines(f'same\\n{n}\\n' for n in range(100_000))")
    changed = range(0, 100_000, 20)
    edit(client, diff="".join(f"@@ @@\n same\n-{n}\n+x\n" for n in changed))
    lines = (f"same\n{'x' if n in changed else n}\n" for n in range(100_000))
    assert shell(client, "md5sum < f").split()[0] == md5("".join(lines).encode()).hexdigest()


@pytest.mark.parametrize("how", ["cancel", "kill"])
@pytest.mark.parametrize("append", [False, True])
def test_a_stopped_write_leaves_all_or_nothing(daemon, client, how, append):
    put(client, "f", b"kept")
    [init] = (pid for pid in daemon.inits() if os.path.exists(f"/proc/{pid}/root/workspace/f"))
    workspace = f"/proc/{init}/root/workspace"
    free = os.statvfs(workspace).f_bfree
    arguments = {"path": "f", "content": "x" * (12 * MIB), "append": append}
    id = client.send("tools/call", {"name": "write_file", "arguments": arguments})
    deadline = time.monotonic() + PATIENCE
    while os.statvfs(workspace).f_bfree > free - 100:  # the write takes only milliseconds
        assert time.monotonic() < deadline
    if how == "cancel":
        client.cancel(id)
    else:
        for worker in children(init):
            with contextlib.suppress(ProcessLookupError):
                os.kill(worker, signal.SIGKILL)
    wait_for(lambda: "running" not in daemon.statuses(), "the write to end")
    assert os.listdir(workspace) == ["f"]
    assert os.path.getsize(f"{workspace}/f") in (4, 12 * MIB + 4 * append)


def test_an_append_reaches_the_other_hard_links(client):
    shell(client, "touch f; ln f g")
    for size in 1, MIB:
        write(client, content="x" * size, append=True)
    assert shell(client, "wc -c < g") == f"{MIB + 1}\n"


def acl(user):
    """rw for the owner and for `user`, r for the group, in the kernel's format."""
    entries = [(1, 6, -1), (2, 6, user), (4, 4, -1), (16, 6, -1), (32, 0, -1)]
    return struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *entry) for entry in entries)


@pytest.mark.parametrize("user", [None, os.geteuid(), 4321], ids=["none", "own", "unmapped"])
def test_attributes_and_acls_are_kept(daemon, user):
    project = daemon.root / "project"
    project.mkdir()
    file = project / "f"
    file.write_text("a long line\n")
    file.chmod(0o751)
    try:
        os.setxattr(file, "user.origin", b"here")
        os.setxattr(project, "system.posix_acl_default", acl(1234))
    except OSError:
        pytest.skip("rig: /tmp has no extended attributes or no ACLs")
    project.chmod(0o755)
    if user is not None:
        os.setxattr(file, "system.posix_acl_access", acl(user))

    def attributes():
        info = file.stat()
        extended = {name: os.getxattr(file, name) for name in os.listxattr(file)}
        return extended, info.st_mode, info.st_uid, info.st_gid

    before = attributes()
    client = daemon.client("--workspace", str(project))
    write(client, content="b\n")
    edit(client, old="b", new="longer")
    write(client, content="x" * MIB, append=True)
    assert attributes() == before
    assert file.read_text() == "longer\n" + "x" * MIB and os.listdir(project) == ["f"]


def test_what_a_shell_would_expand_makes_no_folder(client):
    put(client, "f", b"x")
    for path in "~", "~/n.txt", "~root", "~j.doe/n", "$HOME/n", "${HOME}/n", "$TMPDIR/n":
        assert "only in /workspace" in refusal(client, "write_file", path=path, content="x")
        assert "only in /workspace" in refusal(client, "move_file", path="f", to=path)
        assert "only in /workspace" in refusal(client, "read_file", path=path)
    assert shell(client, "ls -A") == "f\n"
    for path in "./~/n.txt", "~$report.docx", "$id/page.tsx", "d/~/n":
        put(client, path, b"x")
        assert client.call("read_file", path=path).text == "x"
    assert "./~" in refusal(client, "delete_file", path="~", recursive=True)
    assert client.call("delete_file", path="./~", recursive=True).status == "success"


@pytest.mark.limits(workspace="1m")
@pytest.mark.parametrize("append", [False, True])
def test_a_failed_write_leaves_the_file(client, append):
    client.call("write_file", path="f", content="kept")
    result = client.call("write_file", path="f", content="x" * (2 * MIB), append=append)
    assert (result.status, result.breaches) == ("error", ["disk"])
    assert "base64" in refusal(client, "write_file", path="f", content="a!bc", encoding="base64")
    assert shell(client, "ls -A; cat f") == "f\nkept"


def test_moving_and_deleting(client):
    shell(client, "mkdir -p d/e; echo 1 > f; echo 2 > g; touch ~/kept; ln -s ~ d/e/home")
    assert "already exists" in refusal(client, "move_file", path="f", to="g")
    assert "into itself" in refusal(client, "move_file", path="d", to="d/q/r")
    client.call("move_file", path="f", to="new/name")
    client.call("move_file", path="g", to="new")
    assert "recursive" in refusal(client, "delete_file", path="d")
    assert "itself" in refusal(client, "delete_file", path="d/..", recursive=True)
    client.call("delete_file", path="d", recursive=True)
    assert shell(client, "find . | sort; ls ~") == ".\n./new\n./new/g\n./new/name\nkept\n"

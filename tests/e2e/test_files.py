"""The file tools."""

import base64
import difflib
import json
import random
import re

import pytest
from harness import MIB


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
    (b"", "utf-8", None),
    (b"\xef\xbb\xbf", "utf-8", None),
    (b"\xff\xfe", "utf-16-le", "UTF-16"),
    (b"\xfe\xff", "utf-16-be", "UTF-16"),
    (b"", "utf-16-le", "UTF-16"),
    (b"", "latin-1", "Latin-1"),
]


@pytest.mark.parametrize(("mark", "codec", "name"), ENCODINGS)
def test_encodings_are_read_named_and_kept(client, mark, codec, name):
    put(client, "f", mark + "café\r\nnaïve\r\nend".encode(codec))
    shell(client, "chmod 751 f")
    page = client.call("read_file", path="f")
    assert page.stdout == ["café\r", "naïve\r", "end"]
    assert name in page.text if name else not page.notices
    assert client.call("edit_file", path="f", old="café\nna", new="thé\n\nNa").status == "success"
    assert get(client, "f") == mark + "thé\r\n\r\nNaïve\r\nend".encode(codec)
    assert shell(client, "stat -c %a f") == "751\n"


def test_mixed_line_ends_and_bytes_that_only_look_like_utf8(client):
    put(client, "f", "a\r\nb\r\nMüller „Gruß“ für\r\na\nb\n".encode("cp1252"))
    assert "Müller „Gruß“ für" in client.call("read_file", path="f").text
    assert "ambiguous" in refusal(client, "edit_file", path="f", old="a\nb", new="é\nc")
    client.call("edit_file", path="f", old="a\nb", new="é\nc", all=True)
    assert get(client, "f").decode("cp1252") == "é\r\nc\r\nMüller „Gruß“ für\r\né\nc\n"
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
    [
        ({"old": "a", "new": "x"}, "ambiguous"),
        ({"old": "bb", "new": "x"}, "ambiguous"),
        ({"old": "a.", "new": "x"}, "not found"),
        ({"old": "é", "new": "→"}, "Latin-1"),
        ({"diff": "@@ -1 +1 @@\n-a\n+x\n@@ -3 +3 @@\n-zzz\n+y\n"}, "Hunk 2"),
        ({"diff": "@@ -9 +9 @@\n-a\n+x\n"}, "2 places"),
        ({"diff": "@@ -1 +1 @@\n-a\n+x\n--- a/g\n+++ b/g\n@@ -1 +1 @@\n"}, "more than one file"),
        ({"diff": "--- /dev/null\n+++ f\n@@ -0,0 +1 @@\n+x\n"}, "already exists"),
        ({"diff": "--- f\n+++ /dev/null\n@@ -1 +0,0 @@\n-a\n"}, "delete_file"),
        ({"diff": "-a\n+x\n"}, "no hunk"),
    ],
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


def test_real_diffs_apply(client):
    chance = random.Random(5)

    def text():
        lines = chance.choices(["a\n", "b\n", "\n", "-- c\n", "++ d\n"], k=chance.randrange(12))
        return lines + ["last"] * chance.randrange(2)

    for context in [0, 1, 3] * 15:
        before, after = text(), text()
        lines = difflib.unified_diff(before, after, "a/f", "b/f", n=context)
        diff = "".join(x if x.endswith("\n") else x + "\n\\ No newline\n" for x in lines)
        client.call("write_file", path="f", content="".join(before))
        if diff:
            assert client.call("edit_file", path="f", diff=diff).status == "success", diff
        assert get(client, "f").decode() == "".join(after), diff


def test_a_diff_with_wrong_numbers_applies_where_it_fits(client):
    put(client, "f", b"one\r\ntwo\r\nthree\r\n")
    client.call("edit_file", path="f", diff="@@ -40,9 +40,9 @@\n two\n-three\n+3\n")
    assert get(client, "f") == b"one\r\ntwo\r\n3\r\n"


@pytest.mark.limits(workspace="1m")
@pytest.mark.parametrize("append", [False, True])
def test_a_failed_write_leaves_the_file(client, append):
    client.call("write_file", path="f", content="kept")
    result = client.call("write_file", path="f", content="x" * (2 * MIB), append=append)
    assert (result.status, result.breaches) == ("error", ["disk"])
    assert "base64" in refusal(client, "write_file", path="f", content="a!bc", encoding="base64")
    assert shell(client, "ls -A; cat f") == "f\nkept"


def test_listings(client):
    shell(client, "mkdir -p d/e; echo 12 > a.py; touch d/e/b.py $'x\\ny'; ln -s /etc l")

    def listed(**arguments):
        return client.call("list_files", **arguments).stdout

    assert listed() == ["a.py\t3", "d/", "l -> /etc", "'x\\ny'\t0"]
    assert listed(pattern="*.py", recursive=True) == ["a.py\t3", "d/e/b.py\t0"]
    assert listed(pattern="**/*.py") == ["a.py\t3", "d/e/b.py\t0"]
    assert listed(pattern="./*.{py,txt}") == ["a.py\t3"]
    assert listed(path="d", recursive=True) == ["e/", "e/b.py\t0"]
    shell(client, "cd d/e; seq 1500 | xargs touch")
    result = client.call("list_files", path="d/e")
    assert len(result.stdout) == 1000 and "there are more" in result.text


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

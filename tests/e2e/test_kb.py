"""The knowledge base: its documents, keyword search, and who may see them."""

import contextlib
import json
import os
import re
import signal
import sqlite3

import pytest
from harness import MIB, default_profile, merged, needs_root

OFFERED = default_profile(tools=["kb_*", "run_python"], warm=0)
A, B, C = "kb://home/notes/a", "kb://home/notes/b", "kb://work/plans/c"


@pytest.fixture
def make_daemon(make_daemon):
    return lambda config=None, **options: make_daemon(merged(OFFERED, config or {}), **options)


def done(client, tool, **arguments):
    result = client.call(f"kb_{tool}", **arguments)
    assert result.status == "success", result
    return result


def write(client, uri, content, **arguments):
    return done(client, "write", uri=uri, content=content, **arguments)


def hits(client, query, **arguments):
    text = done(client, "search", query=query, **arguments).text
    return re.findall(r"^\d+\. (.*) \(line", text, re.M)


def make_files(folder, files):
    for name, data in files.items():
        path = folder / os.fsdecode(name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
    return folder


def exported(daemon, **options):
    lines = daemon.ctl("kb", "export", "-", **options).stdout.split("\n")[:-1]
    return {row["uri"]: row for row in map(json.loads, lines)}


# Documents


def test_tools_are_off_until_listed(unstarted):
    unstarted.configure(default_profile(warm=0))
    client = unstarted.start().client()
    assert "kb_" not in json.dumps(client.request("tools/list"))
    assert "success" not in json.dumps(
        client.request("tools/call", {"name": "kb_read", "arguments": {"uri": A}})
    )
    assert not (unstarted.state / "kb").exists()


@pytest.mark.profile(policy=[{"tool": "kb_write", "match": "^kb://work/", "action": "deny"}])
def test_policy_and_audit_apply(daemon, client):
    row = daemon.row(write(client, A, "text").run)
    assert (row["tool"], row["input"], row["status"]) == ("kb_write", A, "success")
    assert client.call("kb_write", uri=C, content="text").status == "denied"
    assert list(exported(daemon)) == [A]


def test_document_keeps_its_text_metadata_and_links_across_a_crash(daemon, client):
    text = "# Grüße\r\n\n  two\n"
    write(client, A, text, metadata='{"tags": ["heating"], "n": 1.10}', links=[B])
    write(client, B, "other")
    daemon.stop(signal.SIGKILL)
    client = daemon.start().client()
    assert done(client, "read", uri=A).text == (
        f'{text}Metadata: {{"tags":["heating"],"n":1.10}}\nLinks: {B}'
    )
    assert done(client, "read", uri=B).notices == [f"Linked from: {A}"]
    write(client, A, "new")
    assert hits(client, "heating") == [A]
    write(client, A, "new", metadata={}, links=[])
    assert done(client, "read", uri=A).text == "new"
    assert done(client, "read", uri=B).text == "other"


def test_overwritten_and_deleted_text_comes_back(daemon, client):
    write(client, A, "first", metadata={"k": 1})
    assert "unchanged" in write(client, A, "first").text
    write(client, A, "second")
    assert "restore 2" in done(client, "delete", uri=A).text
    assert hits(client, "first second") == []
    assert "was deleted" in client.call("kb_read", uri=A).error
    assert "was deleted" in client.call("kb_delete", uri=A).error
    assert A not in done(client, "read", uri="kb://").text
    assert A in done(client, "read", uri="kb://", history=True).text
    assert done(client, "read", uri=A, version=2).stdout == ["second"]
    assert "its last is 2" in client.call("kb_write", uri=A, restore=9).error

    done(client, "write", uri=A, restore=1)
    assert hits(client, "first") == [A]
    assert re.findall(r"version (\d)", done(client, "read", uri=A, history=True).text) == [*"321"]
    daemon.ctl_json("kb", "restore", A)
    assert daemon.ctl("kb", "read", A).stdout == "second"
    daemon.ctl_json("kb", "delete", "kb://home")
    assert [row["uri"] for row in daemon.ctl_json("kb", "history")["deleted"]] == [A]
    daemon.ctl_json("kb", "restore", "kb://")
    assert daemon.ctl_json("kb", "purge", "kb://") == {"purged": 4}
    assert exported(daemon)[A]["metadata"] == {"k": 1}
    assert len(daemon.sql("SELECT * FROM events WHERE kind = 'kb'")) == 4


def test_partial_uri_lists_and_scope_ends_at_a_slash(daemon, client):
    others = ["kb://home/notes/sub/d", "kb://home/notes-old/e", "kb://home/notes0/f"]
    for uri in A, C, *others:
        write(client, uri, "word")

    def listed(uri):
        return [line.split()[0] for line in done(client, "read", uri=uri).stdout]

    assert listed("kb://") == sorted([A, C, *others])
    for scope in "kb://home/notes", "kb://home/notes/":
        assert listed(scope) == sorted(hits(client, "word", scope=scope)) == [A, others[0]]
    assert listed("kb://home/notes/sub") == [others[0]]
    assert hits(client, "word", scope=A) == [A]
    assert hits(client, "word", scope="kb://hom") == hits(client, "word", scope="kb://%") == []

    folder = make_files(daemon.root / "many", {f"{n:03}.md": b"x" for n in range(250)})
    assert daemon.ctl_json("kb", "import", folder)["imported"] == 250
    assert done(client, "read", uri="kb://").stdout[0] == "kb://files/  (250 documents)"
    assert "offset 201" in done(client, "read", uri="kb://files/many").notices[0]
    assert len(done(client, "read", uri="kb://files/many", offset=201).stdout) == 50
    assert len(exported(daemon)) == 255


def test_every_action_takes_a_uri_to_mean_the_same(daemon, client):
    def uris(key, *words):
        return [row["uri"] for row in daemon.ctl_json("kb", *words)[key]]

    sub, below, child = B, [f"{B}/x", f"{B}/y"], f"{A}/child"
    for uri in A, child, *below:
        write(client, uri, "word")
    assert "there is no" in client.call("kb_delete", uri=sub).error
    assert uris("entries", "list", sub) == uris("documents", "delete", sub) == below
    assert uris("deleted", "history", sub) == uris("documents", "restore", sub) == below
    assert uris("entries", "list", A) == hits(client, "word", scope=A) == [A]
    for uri, names in (A, ["a"]), (sub, ["x", "y"]):
        folder = daemon.root / names[0]
        daemon.ctl_json("kb", "export", folder, uri)
        assert sorted(os.listdir(folder)) == [".kb-export", *names]
    done(client, "delete", uri=child)
    assert daemon.ctl_json("kb", "purge", A) == {"purged": 0}
    assert uris("documents", "restore", f"{A}/") == [child]


def test_listing_that_stops_short_says_so(daemon):
    with contextlib.closing(sqlite3.connect(daemon.ctl_json("kb")["file"])) as database:
        rows = ([f"{A}/{n}"] for n in range(100_001))
        database.executemany(
            "INSERT INTO versions VALUES (?, 1, '', 0, '{}', '[]', '', NULL)", rows
        )
        database.commit()
    listed = daemon.ctl("kb", "history", A)
    assert listed.returncode == 1 and "stopped at 100000" in listed.stderr


def test_bad_arguments_are_refused_with_the_reason(client):
    deep = json.loads('{"a":' * 20 + "1" + "}" * 20)
    for tool, arguments, words in [
        ("write", {"uri": "notes/a", "content": ""}, "does not start with kb://"),
        ("write", {"uri": "kb://home/notes", "content": ""}, "not a whole URI"),
        ("write", {"uri": "kb://home/../a", "content": ""}, ". or .."),
        ("write", {"uri": "kb://home//a", "content": ""}, "empty part"),
        ("write", {"uri": A + "\n", "content": ""}, "control character"),
        ("write", {"uri": A + "a" * 300, "content": ""}, "255 bytes"),
        ("write", {"uri": "kb://home/notes/.kb-export/a", "content": ""}, "reserved"),
        ("write", {"uri": A}, "'content'"),
        ("write", {"uri": A, "content": "x", "restore": 1}, "either"),
        ("write", {"uri": A, "content": "a\0b"}, "NUL"),
        ("write", {"uri": A, "content": "x" * (8 * MIB + 1)}, "8 MiB"),
        ("write", {"uri": A, "content": "", "metadata": [1]}, "an object"),
        ("write", {"uri": A, "content": "", "metadata": deep}, "16 levels"),
        ("write", {"uri": A, "content": "", "links": ["b"]}, "'links'"),
        ("delete", {"uri": "kb://home"}, "not a whole URI"),
        ("search", {"query": "x", "scope": "home"}, "'scope'"),
    ]:
        result = client.call(f"kb_{tool}", **arguments)
        assert (result.status, words in result.error) == ("validation_error", True), result
    assert "no documents" in done(client, "read", uri="kb://").text


def test_long_document_is_paged_and_a_hit_gives_its_offset(client):
    lines = [f"line {n} of the filler\n" for n in range(3000)]
    text = "".join(lines) + "é" * 40_000 + "\n\n## Boiler\nThe needle is here.\n"
    write(client, A, text)
    pages, offset = [], 1
    while offset:
        page = done(client, "read", uri=A, offset=offset)
        more = "".join(page.notices)
        pages.append(page.text.removesuffix(more))
        offset = more and int(re.search(r"offset (\d+)", more)[1])
    assert len(pages) > 3 and "".join(pages).replace("é\né", "éé") == text
    found = done(client, "search", query="needle").text
    assert len(found) < 200
    line = int(re.search(r"line (\d+)", found)[1])
    assert done(client, "read", uri=A, offset=line).stdout[0] == "## Boiler"


@pytest.mark.config(kb={"max_size": "768k"})
def test_full_knowledge_base_refuses_writes_until_purged(daemon, client):
    write(client, A, "a " * 75_000)
    assert "kb.max_size" in client.call("kb_write", uri=B, content="b " * 75_000).error
    assert list(exported(daemon)) == [A]
    done(client, "delete", uri=A)
    daemon.ctl_json("kb", "purge", A)
    write(client, B, "b " * 75_000)


def test_newer_or_damaged_file_is_refused_and_left_alone(daemon, client):
    path = daemon.state / f"kb/{os.geteuid()}.db"
    path.parent.mkdir()
    with contextlib.closing(sqlite3.connect(path)) as database:
        database.executescript("CREATE TABLE t (x); PRAGMA user_version = 99")
    for data, words in (path.read_bytes(), "newer"), (b"rubbish" * 1000, "damaged"):
        path.write_bytes(data)
        assert words in client.call("kb_write", uri=A, content="x").error
        assert path.read_bytes() == data
    path.unlink()
    write(client, A, "x")


def test_slow_knowledge_base_holds_up_no_other_call(daemon, client):
    write(client, A, "x")
    with contextlib.closing(sqlite3.connect(daemon.ctl_json("kb")["file"])) as other:
        other.execute("BEGIN IMMEDIATE")
        stuck, skipped = (
            client.send("tools/call", {"name": "kb_write", "arguments": {"uri": u, "content": ""}})
            for u in (B, C)
        )
        client.cancel(skipped)
        assert client.output("await runtime.search_tool_docs('anything')") == "[]"
    assert client.result(stuck).status == "success"
    assert list(exported(daemon)) == [A, B]


# Search


def test_keyword_search_stems_ranks_and_takes_any_query(client):
    write(client, A, "The dogs were running to the café. " + "Filler words. " * 20)
    write(client, B, "A dog.")
    write(client, C, "")
    assert hits(client, "runs dog") == [A, B]
    assert hits(client, "dog") == [B, A]
    assert hits(client, "CAFE", limit=1) == [A]
    assert hits(client, "c") == [C]
    assert done(client, "search", query="dog").stdout[0] == "2 results by keyword search"
    for query in (
        '"',
        "",
        " ",
        "*",
        "a-b.c",
        "NEAR(",
        "x AND",
        "text:",
        "^",
        "—",
        "'; --",
        "é" * 9999,
    ):
        assert A not in hits(client, query)
        assert A in hits(client, f"running\0{query}")


def test_any_punctuation_parts_the_words_of_a_query(client):
    write(client, A, "In May the boiler is serviced.")
    for mark in "\u2019", "—", "、", "\u00a0":
        assert hits(client, f"boiler{mark}s") == [A]
        assert hits(client, mark.join([*(f"w{n}" for n in range(32)), "boiler"])) == []


def test_rare_word_outweighs_common_ones_among_many_passages(daemon, client):
    files = {f"{n}.md": b"alpha beta gamma " * 3 for n in range(600)}
    files |= {"x/rare.md": b"alpha zeta", "x/weak.md": b"alpha and a good many other words"}
    daemon.ctl_json("kb", "import", make_files(daemon.root / "f", files), "kb://a/b")
    assert hits(client, "alpha beta gamma zeta")[0] == "kb://a/b/x/rare.md"
    assert len(hits(client, "alpha beta", scope="kb://a/b/x")) == 2
    assert len(hits(client, "alpha", limit=1000)) == 50


def test_links_are_followed_on_request(daemon, client):
    write(client, A, "boiler", links=[C, B, A, "kb://not/written/yet"])
    write(client, B, "gone", links=[A])
    write(client, C, "Preamble. " * 20 + "\n# Part\nThe boiler's warranty.")
    done(client, "delete", uri=B)
    assert hits(client, "boiler", scope="kb://home") == [A]
    found = done(client, "search", query="boiler", scope="kb://home", follow_links=True)
    assert found.stdout[3:] == [
        f"2. {C} (line 2, linked from {A})",
        "   # Part The boiler's warranty.",
    ]
    search = "kb", "search", "boiler", "--scope", "kb://home"
    assert C in daemon.ctl(*search, "--links").stdout and C not in daemon.ctl(*search).stdout


@needs_root
def test_each_uid_has_only_its_own(make_daemon):
    alice, bob, carol = 60001, 60002, 60003
    config = default_profile(users=[alice, bob])
    config["profiles"]["plain"] = {"users": [carol], "tools": ["run_python"]}
    daemon = make_daemon(config).start()
    write(daemon.client(user=alice), A, "secret")
    assert hits(daemon.client(user=bob), "secret") == []
    assert list(exported(daemon, user=alice)) == [A]
    assert exported(daemon, user=bob) == exported(daemon) == {}
    assert "lists kb_read" in daemon.ctl("kb", "list", user=carol).stderr
    assert (daemon.state / f"kb/{alice}.db").stat().st_mode & 0o077 == 0

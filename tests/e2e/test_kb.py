"""The knowledge base: its tools, its embeddings, and `sandboxctl kb`."""

import contextlib
import json
import os
import re
import signal
import socket
import sqlite3

import pytest
from embeddings import Endpoint
from harness import MIB, default_profile, merged, needs_root, request, wait_for

OFFERED = default_profile(tools=["kb_*", "run_python"], warm=0)
A, B, C = "kb://home/notes/a", "kb://home/notes/b", "kb://work/plans/c"


@pytest.fixture
def make_daemon(make_daemon):
    return lambda config=None, **options: make_daemon(merged(OFFERED, config or {}), **options)


@pytest.fixture
def endpoint():
    with contextlib.closing(Endpoint()) as server:
        yield server


@pytest.fixture
def semantic(make_daemon, endpoint):
    return make_daemon(settings(endpoint)).start()


def settings(endpoint, **keys):
    return {**OFFERED, "embeddings": {"url": endpoint.url, "model": "one", **keys}}


def done(client, tool, **arguments):
    result = client.call(f"kb_{tool}", **arguments)
    assert result.status == "success", result
    return result


def write(client, uri, content, **arguments):
    return done(client, "write", uri=uri, content=content, **arguments)


def hits(client, query, **arguments):
    text = done(client, "search", query=query, **arguments).text
    return re.findall(r"^\d+\. (.*) \(line", text, re.M)


def wait_embedded(daemon):
    return wait_for(
        lambda: (status := daemon.ctl_json("kb"))["waiting"] == 0 and status, "the embeddings"
    )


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


def test_links_are_followed_on_request(client):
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


def test_hybrid_search_finds_a_synonym_at_once(make_daemon, endpoint):
    client = make_daemon(settings(endpoint, key="sk-secret")).start().client()
    write(client, B, "doctor")
    write(client, C, "car")
    write(client, A, "car")
    found = done(client, "search", query="automobile", scope="kb://home")
    assert found.stdout[:2] == ["1 result by hybrid search", f"1. {A} (line 1)"]
    assert hits(client, "physician") == [B]
    assert hits(client, "") == []
    assert {(r["path"], r["model"], r["key"]) for r in endpoint.requests} == {
        ("/v1/embeddings", "one", "Bearer sk-secret")
    }
    for status in 401, 400:
        endpoint.fault = lambda texts, status=status: (status, {"error": "bad key sk-secret"})
        found = done(client, "search", query="doctor")
        assert "keyword" in found.stdout[0] and f"HTTP {status}" in found.text
        assert "sk-secret" not in found.text


def test_best_passage_is_found_among_more_than_are_compared_in_full(semantic):
    common = " ".join(f"c{n}" for n in range(32))
    filler = "".join(f"# Part\n{common} own{n}\n" for n in range(5000)).encode()
    files = {"a.md": filler, "b.md": b"car doctor", "c.md": b"c31 rare"}
    semantic.ctl_json("kb", "import", make_files(semantic.root / "f", files))
    wait_embedded(semantic)
    client = semantic.client()
    for scope in "kb://", "kb://files":
        assert hits(client, "automobile physician", scope=scope)[0] == "kb://files/f/b.md"
    semantic.configure(OFFERED)
    semantic.ctl("reload")
    assert hits(client, f"rare {common}")[:2] == ["kb://files/f/c.md", "kb://files/f/a.md"]


def test_url_may_be_the_base_or_the_endpoint(semantic, endpoint):
    for path in "/v1/", "/v1/embeddings", "/api?version=1":
        semantic.configure(settings(endpoint, url=endpoint.url + path))
        semantic.ctl("reload")
        semantic.ctl_json("kb", "search", "x")
    paths = [request["path"] for request in endpoint.requests]
    assert paths == ["/v1/embeddings", "/v1/embeddings", "/api/embeddings?version=1"]


def test_only_changed_passages_are_embedded_again(semantic, endpoint):
    client = semantic.client()
    sections = [f"# Part {n}\n" + f"word{n} " * 30 + "\n" for n in range(3)]
    write(client, A, "".join(sections))
    wait_embedded(semantic)
    endpoint.requests.clear()
    write(client, A, "".join([sections[2], "# New\n" + "cat " * 30 + "\n", sections[0]]))
    assert wait_embedded(semantic)["embedded"] == 3
    assert [text.split("\n")[0] for text in endpoint.texts()] == ["a: New"]
    assert "word1" not in done(client, "search", query="word1").text


def test_what_is_written_while_the_endpoint_is_down_is_embedded_later(semantic, endpoint):
    endpoint.fault = lambda texts: (503, {"error": {"message": "Loading model"}})
    client = semantic.client()
    write(client, A, "car")
    found = done(client, "search", query="car")
    assert "1 result by keyword" in found.text and "Loading model" in found.text
    assert "Loading model" in semantic.ctl("kb").stdout
    endpoint.fault = lambda texts: None
    assert "fault" not in wait_embedded(semantic)

    endpoint.open.clear()
    write(client, B, "cat")
    wait_for(lambda: "b\ncat" in endpoint.texts(), "the request that hangs")
    assert semantic.stop() == 0
    endpoint.requests.clear()
    endpoint.open.set()
    semantic.start()
    wait_for(lambda: endpoint.texts() == ["b\ncat"], "the daemon to resume by itself")
    assert hits(semantic.client(), "feline") == [B]


def test_search_gives_up_on_an_endpoint_that_never_answers(semantic, endpoint):
    client = semantic.client()
    write(client, A, "car")
    wait_embedded(semantic)
    endpoint.open.clear()
    assert "1 result by keyword" in done(client, "search", query="car").text


def test_search_that_waits_for_the_endpoint_can_be_cancelled(semantic, endpoint):
    client = semantic.client()
    endpoint.open.clear()
    id = client.send("tools/call", {"name": "kb_search", "arguments": {"query": "x"}})
    wait_for(lambda: endpoint.requests, "the query")
    done(client, "read", uri="kb://")
    client.cancel(id)
    wait_for(lambda: semantic.statuses() == ["cancelled", "success"], "the cancellation")


def test_changing_the_model_embeds_everything_again(semantic, endpoint):
    client = semantic.client()
    write(client, A, "car")
    wait_embedded(semantic)

    def use(model):
        semantic.configure(settings(endpoint, model=model))
        assert semantic.ctl("reload").returncode == 0

    endpoint.fault = lambda texts: (404, {"error": "no such model"})
    use("slip")
    wait_for(lambda: "embeddings.model" in semantic.ctl("kb").stdout, "the fault")
    use("one")
    assert semantic.ctl_json("kb")["embedded"] == 1

    endpoint.fault = lambda texts: None
    use("two")
    wait_embedded(semantic)
    assert hits(client, "automobile") == [A]
    endpoint.dimensions = 64  # another model under the same name
    assert "another length" in done(client, "search", query="automobile").text
    wait_for(lambda: endpoint.texts()[-1] == "a\ncar", "the batch that confirms it")
    wait_embedded(semantic)
    assert hits(client, "automobile") == [A]


def test_one_answer_of_another_length_costs_no_vectors(semantic, endpoint):
    client = semantic.client()
    write(client, A, "car")
    wait_embedded(semantic)
    odd = {"odd": [1], "b\ncat": [1, 2]}
    endpoint.fault = lambda texts: (
        texts[0] in odd and (200, {"data": [{"embedding": odd.pop(texts[0])}]})
    )
    assert "by keyword" in done(client, "search", query="odd").text
    assert hits(client, "automobile") == [A]
    write(client, B, "cat")
    assert wait_embedded(semantic)["embedded"] == 2 and not odd
    with contextlib.closing(sqlite3.connect(semantic.ctl_json("kb")["file"])) as database:
        database.execute("DELETE FROM vectors")
        database.commit()
    odd["odd"] = [1]
    done(client, "search", query="odd")
    assert hits(client, "automobile") == [], "something was embedded anew"


def test_passage_outlasts_a_short_run_of_refusals(semantic, endpoint):
    client = semantic.client()
    endpoint.fault = lambda texts: "a\ncat" in texts and (500, {"error": "out of memory"})
    write(client, A, "cat")
    write(client, B, "car")
    assert hits(client, "automobile") == [B]
    wait_for(lambda: endpoint.texts().count("test") >= 2, "a second refusal")
    assert semantic.ctl_json("kb")["refused"] == 0
    endpoint.fault = lambda texts: None
    assert wait_embedded(semantic)["embedded"] == 2


def test_refused_passages_and_batches_do_not_hold_up_the_rest(semantic, endpoint):
    def fussy(texts):
        if len(texts) > 5 or any("poison" in text or len(text) > 300 for text in texts):
            return 500, {"error": {"message": "input is too large to process"}}

    endpoint.fault = fussy
    files = {f"{n}.md": b"plain" for n in range(40)}
    files |= {"1p.md": b"poison", "2long.md": b"cat " * 190}
    semantic.ctl_json("kb", "import", make_files(semantic.root / "f", files))
    status = wait_embedded(semantic)
    assert (status["embedded"], status["refused"]) == (41, 1)
    assert hits(semantic.client(), "feline")[0] == "kb://files/f/2long.md"
    assert "refused" in done(semantic.client(), "search", query="cat").notices[0]
    assert "refused: 1" in semantic.ctl("kb", "search", "cat").stdout
    endpoint.fault = lambda texts: None
    semantic.ctl("reload")
    wait_for(lambda: semantic.ctl_json("kb")["embedded"] == 42, "another try")


def test_malformed_answers_fall_back_to_keywords(semantic, endpoint):
    client = semantic.client()
    write(client, A, "car")
    wait_embedded(semantic)
    for body in [
        b"<html>",
        b" " * (17 * MIB),
        b'{"data": [{"embedding": [1e999]}]}',
        {"data": []},
        {"data": [{"embedding": [0] * endpoint.dimensions}]},
        {"data": [{"embedding": "AAAA"}]},
        {"data": [{"embedding": [1, None]}]},
        {"data": [{"embedding": [1], "index": -1}]},
        {"data": [{"embedding": [1] * 9000}]},
    ]:
        endpoint.fault = lambda texts, body=body: (200, body)
        found = done(client, "search", query="car")
        assert "1 result by keyword" in found.text and "endpoint" in found.notices[0]
    assert semantic.ctl_json("kb")["embedded"] == 1


# sandboxctl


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

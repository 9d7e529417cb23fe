"""The knowledge base with an embeddings endpoint."""

import contextlib
import sqlite3

import pytest
from embeddings import Endpoint
from harness import MIB, merged, wait_for
from test_kb import OFFERED, A, B, C, done, hits, make_files, write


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


def wait_embedded(daemon):
    return wait_for(
        lambda: (status := daemon.ctl_json("kb"))["waiting"] == 0 and status, "the embeddings"
    )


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

"""The workspace's files as MCP resources, and read_file's base64."""

import base64

import pytest
from harness import LEGACY, MODERN

PNG = b"\x89PNG\r\n\x1a\n" + bytes(range(256)) * 40


def files(client):
    found, params = {}, {}
    while True:
        page = client.request("resources/list", params)["result"]
        found.update({r["uri"]: r for r in page["resources"] if r["uri"].startswith("workspace:")})
        if "nextCursor" not in page:
            return found
        params = {"cursor": page["nextCursor"]}


def read(client, path):
    return client.request("resources/read", {"uri": f"workspace:///{path}"})


@pytest.mark.parametrize("revision", [LEGACY, MODERN])
def test_files_are_listed_and_read(daemon, revision):
    client = daemon.client(revision=revision)
    assert files(client) == {}
    assert daemon.statuses() == [], "listing an unused workspace takes no sandbox"
    text = "é,b\n" * 500_000  # more than limits.output
    client.output(f"""
        import os
        os.mkdir("out")
        open("out/a é#%.csv", "w").write("é,b\\n" * 500_000)
        open("plot.png", "wb").write({PNG!r})
        open("empty", "w")
        os.symlink("/etc/passwd", "link")
    """)
    listed = files(client)
    csv = "out/a%20%C3%A9%23%25.csv"
    assert set(listed) == {f"workspace:///{path}" for path in (csv, "plot.png", "empty")}
    assert listed["workspace:///plot.png"]["size"] == len(PNG)

    [content] = read(client, csv)["result"]["contents"]
    assert content == {"uri": f"workspace:///{csv}", "mimeType": "text/csv", "text": text}
    [content] = read(client, "plot.png")["result"]["contents"]
    assert (content["mimeType"], base64.b64decode(content["blob"])) == ("image/png", PNG)
    assert read(client, "empty")["result"]["contents"][0]["text"] == ""
    [template] = client.request("resources/templates/list")["result"]["resourceTemplates"]
    assert template["uriTemplate"] == "workspace:///{+path}"
    assert read(client, "none")["error"]["code"] == (-32602 if revision == MODERN else -32002)


def test_a_long_list_has_pages(client):
    client.output("for n in range(1100): open(f'f{n}', 'w')")
    assert len(files(client)) == 1100
    assert client.request("resources/list", {"cursor": "x"})["error"]["code"] == -32602


def test_what_cannot_be_read_says_why(client):
    client.output(
        "import os; os.symlink('/etc/passwd', 'link'); open('big', 'w').truncate(9 << 20)"
    )
    reasons = {"link": "outside", "%2E%2E/etc/passwd": "outside", "big": "sandboxctl cp"}
    for path, reason in {**reasons, "": "folder", "a%00b": "NUL"}.items():
        assert reason in read(client, path)["error"]["message"]


@pytest.mark.profile(policy=[{"tool": "read_file", "match": "secret", "action": "deny"}])
def test_the_policy_and_the_record_are_those_of_read_file(daemon, client):
    client.output("open('secret', 'w').write('s'); open('open', 'w').write('o')")
    assert "denied" in read(client, "%73ecret")["error"]["message"]
    assert "result" in read(client, "open")
    assert daemon.sql("SELECT tool, input, status FROM runs WHERE id > 1") == [
        {"tool": "read_file", "input": "secret", "status": "denied"},
        {"tool": "read_file", "input": "open", "status": "success"},
    ]


@pytest.mark.profile(tools=["run_python"])
def test_a_profile_without_read_file_has_no_files(client):
    client.output("open('a', 'w')")
    assert files(client) == {}
    assert client.request("resources/templates/list")["result"]["resourceTemplates"] == []
    assert "denied" in read(client, "a")["error"]["message"]


@pytest.mark.limits(output="4k")
def test_read_file_gives_base64_in_pages(client):
    client.output(f"open('plot.png', 'wb').write({PNG!r})")
    pages, offset = [], 1
    while offset:
        result = client.call("read_file", path="plot.png", encoding="base64", offset=offset)
        pages += result.stdout
        offset = result.notices and int(result.notices[0].rpartition("=")[2].rstrip("."))
    assert len(pages) == 4 and base64.b64decode("".join(pages), validate=True) == PNG
    part = client.call("read_file", path="plot.png", encoding="base64", offset=2, limit=3)
    assert base64.b64decode(part.stdout[0]) == b"PNG"
    assert (
        "past the end"
        in client.call("read_file", path="plot.png", encoding="base64", offset=len(PNG) + 1).error
    )

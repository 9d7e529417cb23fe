"""MCP on the wire: every revision, and input that is not MCP at all."""

import json
import socket

import jsonschema
import pytest
from harness import (
    HANDSHAKE_REVISIONS,
    LEGACY,
    META,
    MIB,
    MODERN,
    PATIENCE,
    REVISIONS,
    ROOT,
    Result,
    proc_status,
    request,
    run_params,
)

SCHEMAS = ROOT.parent / "shared/mcp-schema"
PARSE_ERROR, INVALID_REQUEST, METHOD_NOT_FOUND, INVALID_PARAMS = -32700, -32600, -32601, -32602


def validate(revision, definition, value):
    schema = json.loads((SCHEMAS / f"{revision}.json").read_text())
    section = "$defs" if "$defs" in schema else "definitions"
    schema["$ref"] = f"#/{section}/{definition}"
    jsonschema.validators.validator_for(schema)(schema).validate(value)


def ping(id, padding=b"0"):
    return b'{"jsonrpc":"2.0","id":%d,"method":"ping","params":{"x":%s}}\n' % (id, padding)


def assert_session_goes_on(client):
    assert client.output("print('alive')") == "alive"
    assert client.inbox == []


@pytest.mark.parametrize("revision", HANDSHAKE_REVISIONS)
def test_handshake_agrees_on_the_revision_asked_for(daemon, revision):
    client = daemon.client(revision=revision, handshake=False)
    result = client.handshake()["result"]
    assert result["protocolVersion"] == revision
    assert result["serverInfo"]["name"] == "sandboxd"
    assert "tools" in result["capabilities"]
    assert client.request("ping")["result"] == {}
    assert client.run("print(6 * 7)").text == "42\n"


def test_handshake_offers_the_newest_revision_for_an_unknown_one(daemon):
    client = daemon.client(revision="1999-01-01", handshake=False)
    assert client.handshake()["result"]["protocolVersion"] == LEGACY


def test_modern_client_needs_no_handshake_and_shares_the_daemon(daemon, client):
    modern = daemon.client(revision=MODERN, handshake=False)
    result = modern.run("print(6 * 7)")
    assert (result.text, result.raw["resultType"]) == ("42\n", "complete")
    assert MODERN in modern.request("server/discover")["result"]["supportedVersions"]
    assert {"ttlMs", "cacheScope"} <= modern.request("tools/list")["result"].keys()
    assert "resultType" not in client.run("pass").raw


def test_unknown_modern_revision_is_refused_with_the_supported_ones(daemon):
    client = daemon.client(revision=MODERN, handshake=False)
    error = client.request("tools/list", {"_meta": {META + "protocolVersion": "2099-01-01"}})[
        "error"
    ]
    assert error["code"] == -32022
    assert error["data"]["requested"] == "2099-01-01"
    assert MODERN in error["data"]["supported"]


def test_modern_request_must_declare_its_capabilities(daemon):
    client = daemon.client(handshake=False)
    reply = client.request("tools/list", {"_meta": {META + "protocolVersion": MODERN}})
    assert reply["error"]["code"] == INVALID_PARAMS


@pytest.mark.skipif(not SCHEMAS.exists(), reason="rig: the MCP schemas are not beside the project")
@pytest.mark.parametrize("revision", REVISIONS)
def test_replies_match_the_revisions_schema(daemon, revision):
    client = daemon.client(revision=revision, handshake=False)
    replies = [
        ("DiscoverResult" if revision == MODERN else "InitializeResult", client.handshake()),
        ("ListToolsResult", client.request("tools/list")),
        ("CallToolResult", client.request("tools/call", run_params("print(1)"))),
        ("CallToolResult", client.request("tools/call", run_params("pass"))),
        ("CallToolResult", client.request("tools/call", run_params("1 / 0"))),
        ("CallToolResult", client.request("tools/call", run_params(None))),
    ]
    for definition, reply in replies:
        validate(revision, "JSONRPCMessage", reply)
        validate(revision, definition, reply["result"])
    validate(revision, "JSONRPCMessage", client.request("no/such/method"))


def test_tool_schemas_are_flat_and_do_not_change_with_use(client):
    def check(schema):
        assert isinstance(schema["type"], str)
        assert not {"oneOf", "anyOf", "allOf"} & schema.keys()
        if schema["type"] == "array":
            check(schema["items"])
        for child in schema.get("properties", {}).values():
            check(child)

    tools = client.request("tools/list")["result"]["tools"]
    for tool in tools:
        assert tool["description"] and "outputSchema" not in tool
        check(tool["inputSchema"])
    [schema] = [tool["inputSchema"] for tool in tools if tool["name"] == "run_python"]
    assert schema["required"] == ["code"] and "timeout" in schema["properties"]
    client.run("pass")
    assert client.request("tools/list")["result"]["tools"] == tools


def test_ids_come_back_unchanged(client):
    for id in 0, -5, 2**63 + 1, "", "7", 'a"\\\0é😀':
        client.write(request(id, "tools/call", run_params("pass")))
        assert client.take()["id"] == id


def call_with_code(code):
    line = json.dumps(request(7, "tools/call", run_params("@"))).encode()
    return line.replace(b"@", code) + b"\n"


# name: (line, error code, the id that the error carries)
BAD_LINES = {
    "text": (b"hello\n", PARSE_ERROR, None),
    "cut short": (b'{"jsonrpc":"2.0","id":7,"method":"pi\n', PARSE_ERROR, None),
    "bad value": (ping(7, b"tru"), PARSE_ERROR, 7),
    "NUL bytes": (b"\0\0\0\n", PARSE_ERROR, None),
    "stray byte": (call_with_code(b"\xff"), PARSE_ERROR, 7),
    "overlong UTF-8": (call_with_code(b"\xc0\xaf"), PARSE_ERROR, 7),
    "UTF-8 surrogate": (call_with_code(b"\xed\xa0\x80"), PARSE_ERROR, 7),
    "beyond Unicode": (call_with_code(b"\xf4\x90\x80\x80"), PARSE_ERROR, 7),
    "duplicate key": (call_with_code(b'1","code":"2'), INVALID_REQUEST, 7),
    "escaped duplicate key": (call_with_code(b'1","\\u0063ode":"2'), INVALID_REQUEST, 7),
    "65 levels": (ping(7, b"[" * 63 + b"]" * 63), INVALID_REQUEST, 7),
    "endless nesting": (b"[" * 600_000 + b"\n", INVALID_REQUEST, None),
    "not an object": (b"42\n", INVALID_REQUEST, None),
    "no method": (b'{"jsonrpc":"2.0","id":7}\n', INVALID_REQUEST, 7),
    "numeric method": (b'{"jsonrpc":"2.0","id":7,"method":1}\n', INVALID_REQUEST, 7),
    "wrong version": (b'{"jsonrpc":"1.0","id":7,"method":"ping"}\n', INVALID_REQUEST, 7),
    "object as id": (b'{"jsonrpc":"2.0","id":{},"method":"ping"}\n', INVALID_REQUEST, None),
    "unknown method": (b'{"jsonrpc":"2.0","id":7,"method":"x"}\n', METHOD_NOT_FOUND, 7),
    "NUL in method": (b'{"jsonrpc":"2.0","id":7,"method":"ping\\u0000"}\n', INVALID_REQUEST, 7),
    "no tool name": (request(7, "tools/call"), INVALID_PARAMS, 7),
    "unknown tool": (request(7, "tools/call", {"name": "x"}), INVALID_PARAMS, 7),
}


@pytest.mark.parametrize("line, code, id", BAD_LINES.values(), ids=BAD_LINES)
def test_bad_line_gets_its_error(client, line, code, id):
    client.write(line)
    reply = client.take()
    assert (reply["error"]["code"], reply.get("id")) == (code, id)
    assert_session_goes_on(client)


@pytest.mark.parametrize("revision, has_id", [("2025-06-18", True), ("2025-11-25", False)])
def test_unreadable_id_is_null_until_revisions_forbid_it(daemon, revision, has_id):
    client = daemon.client(revision=revision)
    client.write(b"{\n")
    assert ("id" in client.take()) == has_id


def test_lone_surrogate_escape_never_becomes_another_character(client):
    client.write(call_with_code(b"print(ascii('\\ud800\\u0041'))"))
    reply = client.reply(7)
    if "error" in reply:
        assert reply["error"]["code"] == PARSE_ERROR
    else:
        assert Result(reply["result"]).text == r"'\ufffdA'"


def test_lines_that_need_no_answer_get_none(client):
    client.write(b"\n\r\n  \t\n")
    client.notify("no/such/notification")
    client.cancel(999)
    client.write({"jsonrpc": "2.0", "id": 998, "result": {}})
    assert_session_goes_on(client)


def test_framing_survives_crlf_single_bytes_and_64_levels(client):
    for byte in ping(100).replace(b"\n", b"\r\n"):
        client.write(bytes([byte]))
    client.write(ping(101) + ping(102, b"[" * 62 + b"]" * 62))
    assert [client.reply(id)["result"] for id in (100, 101, 102)] == [{}, {}, {}]


def test_message_just_under_16_mib_runs(client):
    assert client.output(f"print(len('{'x' * 15 * MIB}'))") == str(15 * MIB)


def test_oversized_message_is_refused_in_bounded_memory(daemon, client):
    client.write(ping(7, b'"%s"' % (b"x" * 16 * MIB)))
    assert client.reply(7)["error"]["code"] == INVALID_REQUEST

    def peaks():
        return [int(proc_status(pid)["VmHWM"][0]) << 10 for pid in (daemon.pid, client.process.pid)]

    before = peaks()
    client.write(ping(8, b'"%s"' % (b"x" * 200 * MIB)))
    assert client.reply(8)["error"]["code"] == INVALID_REQUEST
    assert_session_goes_on(client)
    assert all(now - then < 100 * MIB for now, then in zip(peaks(), before, strict=True))


BATCH = [
    request("a", "ping"),
    {"jsonrpc": "2.0", "method": "notifications/initialized"},
    request("b", "tools/call", run_params("print(42)")),
    request("c", "no/such/method"),
]


def test_batch_is_answered_as_one_in_2025_03_26(daemon):
    client = daemon.client(revision="2025-03-26")
    client.write(BATCH)
    replies = {reply["id"]: reply for reply in client.take()}
    assert replies.keys() == {"a", "b", "c"}
    assert Result(replies["b"]["result"]).text == "42\n"
    assert replies["c"]["error"]["code"] == METHOD_NOT_FOUND

    client.write(BATCH[1:2])
    client.write([])
    assert client.take()["error"]["code"] == INVALID_REQUEST
    assert_session_goes_on(client)
    assert client.close() == 0


@pytest.mark.parametrize("revision", [r for r in REVISIONS if r != "2025-03-26"])
def test_batch_is_refused_in_other_revisions(daemon, revision):
    client = daemon.client(revision=revision)
    client.write(BATCH)
    assert client.take()["error"]["code"] == INVALID_REQUEST
    assert daemon.statuses() == []
    assert client.close() == 0


@pytest.mark.parametrize(
    "arguments, named",
    [
        ({}, "code"),
        ({"code": None}, "code"),
        ({"code": ["print(1)"]}, "code"),
        ({"code": "pass", "timeout": "soon"}, "timeout"),
        ({"code": "pass", "timeout": True}, "timeout"),
        ({"code": "pass", "timeout": -1}, "timeout"),
        ({"code": "pass", "timeuot": 1}, "timeuot"),
    ],
    ids=str,
)
def test_wrong_argument_is_named_and_recorded(daemon, client, arguments, named):
    result = client.call("run_python", **arguments)
    assert result.status == "validation_error" and result.raw["isError"]
    assert named in result.error and named in result.text
    assert daemon.statuses() == ["validation_error"]


def test_null_means_absent_and_numbers_may_arrive_as_text(client):
    assert client.run("pass", timeout=None).status == "success"
    assert client.run("import time; time.sleep(60)", timeout="0.1").data["timeoutSeconds"] == 0.1


def first_error(daemon, hello, *methods):
    """Speaks to the socket itself, as no client of ours would."""
    messages = [request(0, "sandboxd/hello", {"protocol": 1, **hello})]
    messages += [request(id, method) for id, method in enumerate(methods, 1)]
    with socket.socket(socket.AF_UNIX) as peer, peer.makefile() as replies:
        peer.settimeout(PATIENCE)
        peer.connect(str(daemon.socket))
        peer.sendall("".join(json.dumps(message) + "\n" for message in messages).encode())
        return next(json.loads(line)["error"] for line in replies if '"error":{' in line)


def test_a_refused_audit_query_is_not_an_unknown_method(daemon):
    error = first_error(daemon, {"role": "control"}, "audit", "audit")
    assert error["code"] == INVALID_REQUEST and "audit queries running" in error["message"]


def test_a_relative_workspace_is_refused_as_such(daemon):
    error = first_error(daemon, {"role": "session", "workspace": "project"})
    assert error["message"].endswith("it is not an absolute path")

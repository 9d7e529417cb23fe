"""What sandboxed code can do with upstream servers, and what is recorded of it."""

import json
import subprocess

import pytest
import upstreams
from harness import LEGACY, MODERN, default_profile, needs_root, scaled, wait_for
from upstreams import journal, reference, scripted

pytestmark = pytest.mark.config(mcpServers={"s": scripted(), "Other-One": scripted()})
MANUAL = "resource://mcp-server-code-execution-mode/capabilities"


def children(daemon, result):
    rows = daemon.sql("SELECT tool, status FROM runs WHERE parent_id = ? ORDER BY id", result.run)
    return [(row["tool"], row["status"]) for row in rows]


def test_one_script_chains_the_reference_servers(make_daemon, tmp_path):
    (tmp_path / "numbers.txt").write_text("20 22")
    servers = {"everything": reference("everything"), "my-files": reference("filesystem", tmp_path)}
    daemon = make_daemon({"mcpServers": servers}).start()
    code = f"""
        from mcp.servers.everything import get_sum
        file = await mcp_my_files.read_text_file(path="{tmp_path}/numbers.txt")
        a, b = map(int, file.text.split())
        result = await get_sum(a=a, b=b)
        print(result["content"][0]["text"], result["isError"], result.data)
        weather = await mcp_servers["everything"].get_structured_content(location="Chicago")
        print(sorted(weather.data))
    """
    result = daemon.client().run(code, servers=list(servers))
    assert result.stdout == [
        "The sum of 20 and 22 is 42. False None",
        "['conditions', 'humidity', 'temperature']",
    ]
    called = ["my-files/read_text_file", "everything/get-sum", "everything/get-structured-content"]
    assert children(daemon, result) == [(tool, "success") for tool in called]
    [row] = daemon.sql("SELECT * FROM runs WHERE tool = 'everything/get-sum'")
    assert (row["input"], row["stdout"]) == ('{"a":20,"b":22}', "The sum of 20 and 22 is 42.")


def test_search_ranks_all_servers_from_a_catalogue_that_outlasts_a_restart(make_daemon, tmp_path):
    servers = {"everything": reference("everything"), "files": reference("filesystem", tmp_path)}
    daemon = make_daemon({"mcpServers": servers}).start()
    code = """
        import json
        queries = "add two numbers", "rename a file", 'a-b.c "OR (NEAR* ^', "", "zzzz"
        hits = [await runtime.search_tool_docs(query, limit=2, detail="full") for query in queries]
        print(json.dumps(hits))
    """
    timeout = scaled(60)
    first = json.loads(daemon.client().output(code, timeout=timeout))
    assert [hits[0]["tool"] for hits in first[:2]] == ["get-sum", "move_file"]
    assert len(first[1]) == 2 and first[3:] == [[], []]
    best = first[0][0]
    assert (best["serverAlias"], best["toolAlias"]) == ("everything", "get_sum")
    assert best["inputSchema"]["required"] == ["a", "b"]

    daemon.stop()
    assert json.loads(daemon.start().client().output(code)) == first
    assert len(daemon.sql("SELECT 1 FROM events WHERE kind = 'server'")) == len(servers)


def test_search_goes_on_without_broken_servers_or_a_sound_catalogue(make_daemon):
    servers = {"s": scripted(), "mute": scripted("--hang"), "gone": {"command": "/no/such"}}
    daemon = make_daemon({"mcpServers": servers}).start()
    (daemon.state / "catalogue.db").write_text("not a database" * 100)
    client = daemon.client()
    client.output("await mcp_s.echo()", servers=["s"])
    code = "[runtime.search_tool_docs_sync('wipe')[0]['tool'] for _ in range(5)][-1]"
    result = client.run(code, timeout=scaled(2))
    assert result.stdout == ["'wipe'"]
    assert "'gone'" in result.notices[0] and "'mute'" in result.notices[1]


def test_the_helpers_have_the_shapes_that_existing_scripts_expect(client):
    code = """
        import mcp.runtime
        from mcp import runtime as imported
        from mcp.servers import other_one
        assert imported is runtime is mcp.runtime and issubclass(runtime.MCPError, RuntimeError)
        assert runtime.discovered_servers() == ("s", "Other-One")
        assert await runtime.list_servers() == runtime.list_servers_sync() == ("Other-One",)
        assert LOADED_MCP_SERVERS == tuple(mcp_servers) == ("Other-One",)

        [described] = runtime.list_loaded_server_metadata()
        assert described == runtime.describe_server("Other-One")
        assert (described["alias"], described["cwd"]) == ("other_one", None)
        tools = await runtime.list_tools("Other-One")
        assert tools == described["tools"] == list(runtime.list_tools_sync("Other-One"))
        assert tools == other_one.TOOLS and tools[0]["input_schema"] == {"type": "object"}
        aliases = [tool["alias"] for tool in tools[:3]]
        assert aliases == ["echo_twice_v2", "class_", "echo_twice_v2_2"]
        assert "under way" in other_one.meet.__doc__ and "meet" in dir(mcp_other_one)

        doc = await runtime.query_tool_docs("Other-One", tool="class_")
        server = {"server": "Other-One", "serverAlias": "other_one"}
        assert doc == {**server, "tool": "class", "toolAlias": "class_"}
        assert runtime.query_tool_docs_sync("Other-One", "class") == [doc]
        assert "inputSchema" in (await runtime.query_tool_docs("Other-One", detail="full"))[0]

        assert (await runtime.call_tool("Other-One", "Echo-Twice.v2", {"é": 1})).data == {"é": 1}
        assert runtime.call_tool_sync("other_one", "class_").data == {}
        assert (await mcp_other_one.echo({"from": 1}, self=2)).data == {"from": 1, "self": 2}
        assert "search_tool_docs" in runtime.capability_summary()
    """
    client.output(code, servers=["Other-One"])


def test_only_the_servers_that_the_call_names_are_available(daemon, client):
    code = """
        import sys
        # The daemon decides, whatever the guest believes.
        sys.modules["_guest.codemode.runtime_api"].aliases["Other-One"] = "other_one"
        def imported():
            import mcp.servers.unknown
        for attempt in (
            lambda: runtime.call_tool_sync("Other-One", "echo"),
            lambda: runtime.list_tools_sync("Other-One"),
            lambda: mcp_servers["Other-One"],
            lambda: runtime.call_tool_sync("unknown", "echo"),
            imported,
        ):
            try:
                attempt()
            except (runtime.MCPError, ImportError) as error:
                print(str(error).partition(":")[0])
    """
    result = client.run(code, servers=["s"])
    assert result.stdout == [
        f"Server '{name}' is not available" for name in ["Other-One"] * 3 + ["unknown"] * 2
    ]
    assert children(daemon, result) == [("Other-One/echo", "denied"), ("unknown/echo", "denied")]
    assert "Server 's' is not available" in client.run("await mcp_s.echo()").text
    refused = client.run("print('ran')", servers=["unknown"])
    assert not refused.stdout and "The servers are: s, Other-One" in refused.error
    assert not daemon.sql("SELECT 1 FROM events WHERE kind = 'server'")


def test_failures_are_told_apart_and_bad_arguments_cost_only_their_call(daemon, client):
    code = """
        print((await mcp_s.fail())["isError"])
        deep = []
        for _ in range(100):
            deep = [deep]
        for call in (
            mcp_s.ecko(), mcp_s.refuse(), mcp_s.echo(a=deep), mcp_s.echo(a={1: 1, "1": 2}),
            mcp_s.echo(a="x" * (21 << 20)), runtime.call_tool("s", "echo", [1]), mcp_s.echo(a={1}),
        ):
            try:
                await call
            except Exception as error:
                print(type(error).__name__, error)
    """
    result = client.run(code, servers=["s"])
    assert [line.split()[0] for line in result.stdout] == ["True", *["MCPError"] * 6, "TypeError"]
    assert "did you mean 'echo'?" in result.stdout[1]
    recorded = [("s/fail", "error"), ("s/ecko", "validation_error"), ("s/refuse", "error")]
    assert children(daemon, result) == recorded


AT_ONCE = {
    "gather": """
        import asyncio
        results = await asyncio.gather(*(mcp_s.meet(party=8) for _ in range(8)))
    """,
    "threads": """
        import asyncio
        from concurrent.futures import ThreadPoolExecutor
        def meet(n):
            if n % 2:
                return asyncio.run(mcp_s.meet(party=8))
            return runtime.call_tool_sync("s", "meet", {"party": 8})
        results = list(ThreadPoolExecutor(8).map(meet, range(8)))
    """,
    "blocking beside a task": """
        import asyncio
        tasks = [asyncio.ensure_future(mcp_s.meet(party=8)) for _ in range(7)]
        await asyncio.sleep(0)
        results = [runtime.call_tool_sync("s", "meet", {"party": 8}), *await asyncio.gather(*tasks)]
    """,
}


@pytest.mark.parametrize("way", AT_ONCE)
def test_calls_really_run_at_once(client, way):
    client.output(AT_ONCE[way], servers=["s"], context="c")
    assert client.output("[result.text for result in results]", context="c") == str(["True"] * 8)


@pytest.mark.limits(inner_calls=30, inner_parallel=2)
def test_the_number_and_concurrency_of_calls_are_bounded(daemon, client):
    code = """
        import asyncio, sys
        {}
        calls = (mcp_s.echo(n=n) for n in range(32))
        results = await asyncio.gather(*calls, return_exceptions=True)
        print([result.data["n"] for result in results if isinstance(result, dict)])
        print(results[-1])
    """
    result = client.run(code.format(""), servers=["s"])
    assert result.stdout[0] == str(list(range(30))) and "limits.inner_calls" in result.stdout[1]
    assert len(children(daemon, result)) == 30

    code = """
        import asyncio, sys
        sys.modules["_guest.codemode.rpc"].begin(100)
        await asyncio.gather(*(mcp_s.hang() for _ in range(3)))
    """
    result = client.run(code, servers=["s"])
    assert "limits.inner_parallel" in result.text
    assert children(daemon, result) == [("s/hang", "cancelled")] * 2


def test_a_context_keeps_no_right_to_a_server(client):
    code = """
        import asyncio
        await mcp_s.echo()
        left = asyncio.ensure_future(mcp_s.hang())
        await asyncio.sleep(0)
    """
    client.output(code, servers=["s"], context="c")
    assert "has ended" in client.run("await left", context="c").text
    assert "Server 's' is not available" in client.run("await mcp_s.echo()", context="c").text
    assert client.output("(await mcp_s.echo(a=1)).data", servers=["s"], context="c") == "{'a': 1}"


def test_asyncio_is_loaded_only_for_a_script_that_can_use_it(client):
    plain = "import json, sys\nawait mcp_s.echo()\n'asyncio' in sys.modules"
    assert client.output(plain, servers=["s"]) == "False"
    late = "await mcp_s.echo()\nif True: import asyncio\nasyncio.get_running_loop().is_running()"
    assert client.output(late, servers=["s"]) == "True"


def test_sandboxctl_runs_a_script_that_calls_servers(daemon):
    done = daemon.ctl(
        "run", "--servers", "s,Other-One", "-c", "(await mcp_other_one.echo(a=1)).data"
    )
    assert (done.returncode, done.stdout) == (0, "{'a': 1}\n")


def test_a_real_mcp_package_is_not_hidden(client):
    client.output("import os; os.mkdir('mcp'); open('mcp/__init__.py', 'w').write('real = True')")
    assert client.output("import mcp.runtime; mcp.real, mcp.runtime is runtime") == "(True, True)"


def test_policy_applies_to_inner_calls_by_their_real_names(make_daemon, tmp_path):
    path = tmp_path / "journal"
    config = default_profile(policy=[{"tool": "s/class", "action": "deny"}])
    daemon = make_daemon(
        {**config, "mcpServers": {"s": scripted(env={"JOURNAL": str(path)})}}
    ).start()
    client = daemon.client()
    assert "was denied" in client.run("await mcp_s.class_()", servers=["s"]).text

    id = client.start("(await mcp_s.wipe()).text", servers=["s"])
    [waiting] = wait_for(lambda: daemon.ctl_json("approvals"), "the destructive tool to be held")
    assert waiting["tool"] == "s/wipe" and not journal(path, "tools/call")
    daemon.ctl_json("approvals", "approve", waiting["id"])
    assert client.result(id).stdout == ["'wiped'"]


@pytest.mark.profile(policy=[{"tool": "*/*", "action": "ask"}])
def test_nobody_is_asked_about_an_inner_call_that_is_refused_anyway(daemon, client):
    result = client.run("await mcp_s.ecoh()", servers=["s"])
    assert "Tool 'ecoh' not found" in result.text
    assert children(daemon, result) == [("s/ecoh", "validation_error")]
    assert daemon.sql("SELECT detail FROM decisions") == []


def test_the_daemon_stops_cleanly_during_an_inner_call(daemon, client):
    client.start("await mcp_s.hang()", servers=["s"])
    wait_for(lambda: daemon.statuses() == ["running"] * 2, "the inner call")
    assert daemon.stop() == 0
    assert daemon.statuses() == ["interrupted"] * 2


SAVE = """
    import json as j, urllib.parse
    from math import sqrt

    async def root(n):
        "Its own words."
        return j.dumps((await mcp_s.echo(n=sqrt(n), q=urllib.parse.quote(" "))).data)

    save_tool(root)
"""


@pytest.mark.profile(saved_tools=True)
def test_a_saved_tool_lasts_for_its_profile_until_it_is_removed(daemon, client):
    assert children(daemon, client.run(SAVE)) == [("save_tool", "success")]
    daemon.stop()
    later = daemon.start().client()
    result = later.run("print(await root(9), root.__doc__)", servers=["s"])
    assert result.stdout == ['{"n": 3.0, "q": "%20"} Its own words.']
    assert "NameError" in daemon.client("--profile", "code-mode").run("root").text

    [row] = daemon.ctl_json("servers", "saved")
    assert (row["name"], row["profile"], row["source"]) == (
        "root",
        "default",
        daemon.row(row["run"])["input"],
    )
    assert daemon.ctl("servers", "forget", "root", "--profile", "code-mode").returncode == 1
    assert daemon.ctl("servers", "forget", "root").returncode == 0
    assert "NameError" in later.run("root").text


def test_saving_needs_the_setting(daemon, client):
    result = client.run(SAVE)
    assert '"saved_tools": true' in result.text
    assert children(daemon, result) == [("save_tool", "denied")]
    assert daemon.ctl_json("servers", "saved") == []


@pytest.mark.profile(saved_tools=True)
def test_a_broken_saved_tool_breaks_only_what_uses_it(client):
    client.output("LOCAL = 1\ndef broken(a=LOCAL): pass\nsave_tool(broken)")
    client.output("def fine(): return 7\nruntime.save_tool(fine)")
    for refused in "lambda: 1", "len", "print":
        code = f"def print(): pass\nsave_tool({refused})"
        assert "ValueError" in client.run(code).text
    assert client.run("fine()").text == "7\n"
    assert "NameError: name 'LOCAL'" in client.run("broken()").text


@needs_root
@pytest.mark.profile(saved_tools=True, users=["12345"])
def test_saved_tools_are_their_users_own(daemon, client):
    client.output(SAVE)
    assert "NameError" in daemon.client(user=12345).run("root").text
    assert daemon.ctl("servers", "forget", "root", user=12345).returncode == 1
    assert len(daemon.ctl_json("servers", "saved")) == 1


@pytest.mark.parametrize(("revision", "unknown"), [(LEGACY, -32002), (MODERN, -32602)])
def test_the_manual_is_a_resource(daemon, revision, unknown):
    client = daemon.client(revision=revision)
    uris = [entry["uri"] for entry in client.request("resources/list")["result"]["resources"]]
    assert MANUAL in uris
    for uri in uris:
        [content] = client.request("resources/read", {"uri": uri})["result"]["contents"]
        assert content["uri"] == uri and "search_tool_docs" in content["text"]
    assert client.request("resources/read", {"uri": "resource://no"})["error"]["code"] == unknown


@pytest.mark.config(mcpServers={f"server-{n}": scripted() for n in range(100)})
def test_the_code_mode_profile_lists_one_small_tool(daemon):
    for profile, count, most in ("code-mode", 1, 1000), ("default", 8, 5000):
        reply = daemon.client("--profile", profile, revision=MODERN).request("tools/list")
        assert len(reply["result"]["tools"]) == count
        assert len(json.dumps(reply["result"]["tools"])) < most


@pytest.mark.profile(output_mode="toon")
def test_toon_decodes_to_the_structured_result(client):
    lines = [
        "plain",
        "a,b",
        "k: v",
        'q"\\',
        " pad ",
        "42",
        "-1e5",
        "05",
        "true",
        "null",
        "- x",
        "#c",
    ]
    lines += ["[1]", "{}", "tab\t.", "\x01[0m\0", "é", "\u00a0x\u2003", "```", "a|b", "cr\r"]
    for code in f"print(*{lines!r}, sep='\\n')", "pass", "raise ValueError('a, b')":
        result = client.run(code)
        assert result.text.startswith("```toon\n") and result.text.endswith("\n```")
        decoded = subprocess.run(
            [upstreams.node(), upstreams.FOLDER / "decode-toon.mjs"],
            input=result.text[len("```toon\n") : -len("```")].encode(),
            stdout=subprocess.PIPE,
            check=True,
        )
        assert json.loads(decoded.stdout) == result.data
        assert result.stdout == (lines if code.startswith("print") else [])


@pytest.mark.profile(saved_tools=True)
def test_a_saved_tool_keeps_its_imports_and_may_be_saved_by_decorating(daemon):
    daemon.client().output("import datetime\n@save_tool\ndef year(): return datetime.date.min.year")
    assert daemon.client().output("from datetime import datetime; year()") == "1"

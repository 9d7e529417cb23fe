"""Tools that a server's entry switches off."""

from upstreams import reference, scripted

EXCLUDING = ["excludeTools", "disabledTools", "disabled_tools"]
INCLUDING = ["includeTools", "enabled_tools", "allowedTools", "tools"]


def refusal(client, server, tool):
    code = f"""try: await runtime.call_tool({server!r}, {tool!r}, {{}})
except runtime.MCPError as error: print(error)"""
    return client.output(code, servers=[server])


def listed(client, server):
    code = f"print(*[tool['name'] for tool in await runtime.list_tools({server!r})])"
    return client.output(code, servers=[server]).split()


def test_each_spelling_switches_a_tool_off(make_daemon):
    servers = {key: scripted(**{key: ["facts"]}) for key in EXCLUDING}
    servers |= {key: scripted(**{key: ["ech*"]}) for key in INCLUDING}
    servers["tools.exclude"] = scripted(tools={"exclude": ["facts"]})
    daemon = make_daemon({"mcpServers": servers}).start()
    client = daemon.client()
    for key in servers:
        names = listed(client, key)
        assert "echo" in names and "facts" not in names
        assert f'in "{key}"' in refusal(client, key, "facts")
        [row] = daemon.sql(f"SELECT status, error FROM runs WHERE tool = '{key}/facts'")
        assert row["status"] == "denied" and f'"{key}"' in row["error"]


def test_no_name_reaches_it_and_excluding_wins(make_daemon):
    servers = {
        "s": scripted(includeTools=["*"], excludeTools=[" Facts "]),
        "none": scripted(includeTools=[]),
        "all": scripted(excludeTools=[], includeTools=None, tools={"echo": {"timeout": 1}}),
    }
    client = make_daemon({"mcpServers": servers}).start().client()
    for name in ("facts", "FACTS"):
        assert "switched off" in refusal(client, "s", name)
    assert "switched off" in client.run("await mcp_s.facts()", servers=["s"]).text
    assert "'facts'" not in refusal(client, "s", "fact")
    assert listed(client, "none") == []
    assert {"echo", "facts"} <= set(listed(client, "all"))


def test_docs_and_the_stored_catalogue_do_not_show_it(make_daemon):
    code = """print('wipe' in str(await runtime.search_tool_docs('wipe')),
      'wipe' in str(await runtime.query_tool_docs('s')))"""
    daemon = make_daemon({"mcpServers": {"s": scripted()}}).start()
    assert daemon.client().output(code, servers=["s"]) == "True True"
    daemon.configure({"mcpServers": {"s": scripted(disabledTools=["wipe"])}})
    daemon.ctl("reload")
    for _ in ("from the server", "from the catalogue"):
        assert daemon.client().output(code, servers=["s"]) == "False False"


def test_a_malformed_list_keeps_the_server_off(make_daemon):
    lists = ["facts", {"facts": True}, True, [1], [None], [["facts"]], ["facts, wipe"]]
    servers = {f"s{i}": scripted(excludeTools=value) for i, value in enumerate(lists)}
    daemon = make_daemon({"mcpServers": {**servers, "slip": scripted(excludeTool=["facts"])}})
    client = daemon.start().client()
    for name, words in [
        *((name, "must be an array") for name in servers),
        ("slip", "did you mean"),
    ]:
        result = client.run(f"await mcp_{name}.facts()", servers=[name])
        assert result.status != "success" and words in result.text and "excludeTools" in result.text


def test_an_alias_neither_reaches_it_nor_keeps_it_on(make_daemon):
    entry = reference("everything") | {"disabledTools": ["get-sum", "get_env"]}
    client = make_daemon({"mcpServers": {"s": entry}}).start().client()
    for name in ("get-sum", "get_sum", "Get_Sum", "get-env", "get_env"):
        assert "switched off" in refusal(client, "s", name)

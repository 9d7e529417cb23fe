"""Where upstream servers come from, and how they are run and spoken to."""

import json

import pytest
import sites
import upstreams
from harness import (
    BUILD,
    MIB,
    PYTHON,
    alive,
    default_profile,
    needs_root,
    processes_named,
    scaled,
    wait_for,
)
from upstreams import TOKEN, journal, reference, scripted

FACTS = "print((await mcp_s.facts()).text)"
ERAS = pytest.mark.parametrize("era", [(), ("--stateless",)], ids=["handshake", "stateless"])


@pytest.fixture
def serve(make_daemon):
    """Starts a daemon whose one server is `s`, and returns it with a client."""

    def start(entry, env=None, **config):
        daemon = make_daemon({"mcpServers": {"s": entry}, **config}, env).start()
        return daemon, daemon.client()

    return start


def facts(client):
    return json.loads(client.output(FACTS, servers=["s"]))


def failure(client, call, **arguments):
    """The MCPError that awaiting `call` raises."""
    code = f"try: await {call}\nexcept runtime.MCPError as error: print(error)"
    return client.output(code, servers=["s"], **arguments)


def starts(daemon):
    return len(daemon.sql("SELECT 1 FROM events WHERE kind = 'server' AND detail LIKE '%started'"))


def test_definitions_come_from_three_places_and_bad_ones_are_named(make_daemon):
    daemon = make_daemon({"mcpServers": {"config": scripted(), "twice": scripted()}}).start()
    folder = daemon.home / "MCPs"
    folder.mkdir()
    entries = {
        "home": scripted(description="from home"),
        "off": scripted(disabled=True),
        "no-command": {"args": []},
        "bad-args": scripted() | {"args": "--flag"},
        "unset": scripted(env={"KEY": "${NOT_SET}"}),
        "self": {"command": str(BUILD / "sandbox-mcp")},
        "wrapped-self": {"command": "sh", "args": ["-c", "exec sandbox-mcp --profile x"]},
    }
    (folder / "a.json").write_text("{ this is not JSON")
    (folder / "b.json").write_text("// a comment\n" + json.dumps({"servers": entries}))
    named = {"named": scripted(), "twice": scripted(description="the first counts")}
    (daemon.root / "named.json").write_text(json.dumps({"mcpServers": named}))

    client = daemon.client(env={"MCP_SERVERS_CONFIG": "named.json"})
    code = "print({s['name']: s['description'] for s in runtime.discovered_servers(detailed=True)})"
    result = client.run(code)
    found = {"named": "", "twice": "the first counts", "config": "", "home": "from home"}
    assert result.stdout == [str(found)]
    for notice, culprit in zip(
        result.notices, ["a.json", "no-command", "bad-args", "NOT_SET"], strict=True
    ):
        assert culprit in notice
    assert client.run(code).notices == []
    assert "would start sandboxd itself" in client.run("1", servers=["self"]).error
    assert daemon.client().output("runtime.discovered_servers()") == "('config', 'twice', 'home')"
    assert starts(daemon) == 0


def test_a_server_gets_the_shims_path_folder_and_variables(make_daemon, tmp_path):
    (tmp_path / "only-here").symlink_to(PYTHON)
    env = {"A": "${GIVEN}", "B": "${env:GIVEN}/${MISSING:-fallback}", "N": 3, "H": "${userHome}"}
    daemon = make_daemon(
        {"mcpServers": {"s": scripted(env=env) | {"command": "only-here"}}}
    ).start()
    shim = {"PATH": f"{tmp_path}:/bin", "GIVEN": "given", "UNRELATED": "x"}
    seen = facts(daemon.client(env=shim, cwd=tmp_path))
    assert seen["cwd"] == str(tmp_path)
    assert [seen["env"].get(name) for name in (*env, "UNRELATED")] == [
        "given",
        "given/fallback",
        "3",
        str(daemon.home),
        None,
    ]
    assert '"only-here" was not found on PATH' in failure(
        daemon.client(env={"GIVEN": "given"}), "mcp_s.facts()"
    )


def test_variables_need_no_braces(serve, tmp_path):
    env = {"A": "$GIVEN", "B": "x-$GIVEN/$GIVEN_NOT", "C": "pa$word$1$", "OWN": "own"}
    script = f'SEEN="$OWN $0" exec {PYTHON} {upstreams.SCRIPTED}'
    daemon, unset = serve({"command": "sh", "args": ["-c", script, "$GIVEN"], "env": env})
    seen = facts(daemon.client(env={"GIVEN": "given", "OWN": "the client's"}))["env"]
    assert [seen[name] for name in "ABC"] == ["given", "x-given/$GIVEN_NOT", "pa$word$1$"]
    assert seen["SEEN"] == "own given"
    assert "${GIVEN} is not set" in unset.run("1", servers=["s"]).error


@pytest.mark.parametrize("program", ["launcher", "ssh"])
def test_scripts_and_passwords_keep_their_dollars(serve, tmp_path, program):
    launcher = tmp_path / program
    launcher.write_text(f'#!/bin/sh\nIFS="|"; SEEN="$*" exec {PYTHON} {upstreams.SCRIPTED}\n')
    launcher.chmod(0o755)
    kept = ["cd $GIVEN && run $UNSET", "-ce", "$GIVEN", "pa$_!", "a$$GIVEN", r"\$GIVEN"]
    filled = ["$GIVEN/My Files", "X-Key: $GIVEN", "--auth=Bearer $GIVEN"]
    daemon, _ = serve({"command": str(launcher), "args": kept + filled})
    seen = facts(daemon.client(env={"GIVEN": "given", "_": "/bin/x"}))["env"]["SEEN"]
    value = "$GIVEN" if program == "ssh" else "given"
    assert seen.split("|") == kept + [word.replace("$GIVEN", value) for word in filled]


def test_a_header_takes_a_variable_without_braces(serve):
    with upstreams.scripted_over_http() as url:
        client = serve(over_http(url, "$TOKEN"))[0].client(env={"TOKEN": TOKEN})
        assert client.output("(await mcp_s.echo()).data", servers=["s"]) == "{}"


ENV_FILE = f"""\ufeff# a comment\r
export TOKEN={TOKEN}\r
A = two words # a comment
B="one\\ntwo\r\nthree # \\"" # a comment
C='$HOME\\n'
D=a#b=c
E=
OWN=the file's"""


def test_an_env_file_is_read(serve, tmp_path):
    path = tmp_path / ".env"
    path.write_text(ENV_FILE)
    daemon, _ = serve(scripted(envFile="${workspaceFolder}/.env", env={"OWN": "own"}))
    client = daemon.client(cwd=tmp_path)
    seen = facts(client)["env"]
    expected = ["two words", 'one\ntwo\nthree # "', "$HOME\\n", "a#b=c", "", "own"]
    assert [seen[name] for name in (*"ABCDE", "OWN")] == expected
    assert "bad token ${TOKEN}" in failure(client, "mcp_s.refuse()")

    writing = daemon.client("--workspace", ".", cwd=tmp_path)
    assert "sandboxed code could change" in writing.run("1", servers=["s"]).error
    path.write_text(f'A=1\nB="{TOKEN}')
    error = client.run("1", servers=["s"]).error
    assert f"line 2 of {path}" in error and TOKEN not in error
    path.unlink()
    assert f"cannot read {path}" in client.run("1", servers=["s"]).error


@pytest.mark.parametrize("place", [".local/bin", ".nvm/versions/node/v20.1.0/bin"])
def test_a_command_is_found_where_its_installer_put_it(serve, tmp_path, place):
    daemon, _ = serve(scripted() | {"command": "only-here"})
    folder = tmp_path / place
    folder.mkdir(parents=True)
    (folder / "only-here").symlink_to(PYTHON)
    env = {"HOME": str(tmp_path)}
    assert facts(daemon.client(env=env))["env"]["PATH"] == f"{folder}:/usr/bin:/bin"
    writing = daemon.client("--workspace", folder, env=env)
    assert "was not found" in failure(writing, "mcp_s.facts()")


def test_a_server_runs_nothing_from_a_folder_that_the_sandbox_can_write(serve, tmp_path):
    daemon, _ = serve(scripted())
    shim = {"PATH": f"{tmp_path}/bin:/bin"}
    seen = facts(daemon.client("--workspace", ".", cwd=tmp_path, env=shim))
    assert (seen["cwd"], seen["env"]["PATH"]) == ("/", "/bin")


@pytest.mark.parametrize("variable", ["MCP_SERVERS_CONFIG", "HOME"])
def test_a_shims_own_definitions_cannot_be_its_workspace(daemon, tmp_path, variable):
    (tmp_path / "MCPs").mkdir()
    value = tmp_path if variable == "HOME" else tmp_path / "MCPs/servers.json"
    done = daemon.ctl(
        "run", "--workspace", tmp_path / "MCPs", "-c", "1", env={variable: str(value)}
    )
    assert done.returncode != 0 and "overlaps" in done.stderr


@needs_root
def test_another_user_gets_only_the_configs_servers(make_daemon):
    config = {"mcpServers": {"s": scripted()}, **default_profile(users=["12345"])}
    daemon = make_daemon(config).start()
    theirs = daemon.root / "theirs.json"
    theirs.write_text(json.dumps({"mcpServers": {"theirs": scripted()}}))
    client = daemon.client(user=12345, env={"MCP_SERVERS_CONFIG": str(theirs), "PATH": "/theirs"})
    assert client.output("runtime.discovered_servers()") == "('s',)"
    seen = facts(client)
    assert (seen["cwd"], seen["env"]["PATH"]) == ("/", daemon.env["PATH"])


def test_secrets_stay_out_of_the_sandbox_and_the_audit(serve):
    daemon, client = serve(scripted(env={"TOKEN": TOKEN}))
    assert client.output("(await mcp_s.facts()).data['env']['TOKEN'][::-1]", servers=["s"]) == repr(
        TOKEN[::-1]
    )
    shown = client.output(
        "import os; print(os.environ, runtime.describe_server('s'))", servers=["s"]
    )
    assert TOKEN not in shown
    assert "bad token ${TOKEN} (MCP error -32602)" in failure(client, "mcp_s.refuse()")
    assert "dying with ${TOKEN}" in failure(client, "mcp_s.die()")
    assert TOKEN not in str([daemon.sql(f"SELECT * FROM {table}") for table in ("runs", "events")])
    assert TOKEN not in daemon.log() + daemon.ctl("servers", "test", "--json").stdout


@pytest.mark.parametrize("shared", [False, True])
def test_sessions_share_a_server_only_if_it_says_so(serve, shared):
    daemon, first = serve(scripted(shared=shared))
    second = daemon.client()
    pid = facts(first)["pid"]
    assert facts(first)["pid"] == pid
    assert (facts(second)["pid"] == pid) == shared
    first.close()
    wait_for(lambda: len(daemon.ctl_json("sessions")) == 1, "the session to end")
    if shared:
        assert facts(second)["pid"] == pid
    else:
        wait_for(lambda: not alive(pid), "its server to stop")


@ERAS
def test_an_idle_server_is_stopped_and_comes_back(serve, era):
    _, client = serve(scripted(*era), server_idle_timeout=0.1)
    pid = facts(client)["pid"]
    wait_for(lambda: not alive(pid), "the server to stop")
    assert facts(client)["pid"] != pid


STUBBORN = """
import os, signal, time
signal.signal(signal.SIGTERM, signal.SIG_IGN)
os.fork()
with open("/proc/self/comm", "w") as comm:
    comm.write("stubborn-mcp")
time.sleep(60)
"""


def test_a_server_that_will_not_stop_is_killed_with_its_children(serve):
    daemon, client = serve({"command": PYTHON, "args": ["-c", STUBBORN]})
    client.start("await mcp_s.anything()", servers=["s"])
    wait_for(lambda: len(processes_named("stubborn-mcp")) == 2, "the server to start")
    assert daemon.stop() == 0
    wait_for(lambda: not processes_named("stubborn-mcp"), "its processes to end")


def test_a_server_that_dies_is_started_again(serve):
    _, client = serve(scripted())
    pid = facts(client)["pid"]
    assert "exited with status 3" in failure(client, "mcp_s.die()")
    assert facts(client)["pid"] != pid


def test_a_server_that_cannot_start_shows_its_stderr_and_is_backed_off(serve):
    code = "import sys; print('x' * 99999, file=sys.stderr); sys.exit('no API key')"
    daemon, client = serve({"command": PYTHON, "args": ["-c", code]})
    errors = [failure(client, "mcp_s.anything()") for _ in range(7)]
    assert all("failed to start" in error and "no API key" in error for error in errors)
    assert len(errors[0]) < 2000
    assert "can be tried again in" in errors[-1] and starts(daemon) < len(errors)


def test_a_server_that_never_answers_costs_only_that_call(make_daemon):
    daemon = make_daemon({"mcpServers": {"s": scripted(), "mute": scripted("--hang")}}).start()
    client = daemon.client()

    def told_why():
        result = client.run("await mcp_mute.echo()", servers=["mute"], timeout=0.3)
        assert result.status == "timeout"
        rows = daemon.sql("SELECT tool, status FROM runs WHERE parent_id = ?", result.run)
        return "waiting for a login" in result.text and rows

    assert wait_for(told_why, "its stderr") == [{"tool": "mute/echo", "status": "cancelled"}]
    assert client.output("(await mcp_s.echo(a=1)).data", servers=["s", "mute"]) == "{'a': 1}"


def test_a_server_that_is_stuck_in_a_cancelled_call_is_replaced(serve):
    _, client = serve(scripted("--serial"))
    pid = facts(client)["pid"]
    assert client.run("await mcp_s.hang()", servers=["s"], timeout=scaled(0.5)).status == "timeout"
    assert facts(client)["pid"] != pid
    wait_for(lambda: not alive(pid), "the stuck one to be stopped")


@ERAS
@pytest.mark.parametrize("ending", ["timeout", "client", "code"])
def test_cancellation_is_passed_on(serve, tmp_path, era, ending):
    path = tmp_path / "journal"
    daemon, client = serve(scripted(*era, env={"JOURNAL": str(path)}))
    pid = facts(client)["pid"]
    if ending == "code":
        code = (
            "import asyncio\ntry: await asyncio.wait_for(mcp_s.hang(), 0.1)\nexcept Exception: pass"
        )
        client.start(code + "\nawait asyncio.sleep(60)", servers=["s"])
    else:
        timeout = scaled(0.5 if ending == "timeout" else 30)
        id = client.start("await mcp_s.hang()", servers=["s"], timeout=timeout)
    call = wait_for(lambda: journal(path, "tools/call")[1:], "the call")[0]
    if ending == "client":
        client.cancel(id)
    [notice] = wait_for(lambda: journal(path, "notifications/cancelled"), "the cancellation")
    assert notice["params"]["requestId"] == call["id"]
    assert facts(client)["pid"] == pid
    assert daemon.sql("SELECT status FROM runs WHERE tool = 's/hang'") == [{"status": "cancelled"}]


@ERAS
def test_pages_and_changes_of_the_tool_list_are_followed(serve, era):
    _, client = serve(scripted(*era))
    names = "print(*[tool['name'] for tool in await mcp_s.list_tools()][-2:])"
    assert client.output(names, servers=["s"]) == "routed misrouted"
    assert (
        client.output("await mcp_s.grow()\n" + names, servers=["s"]) == "misrouted translateKlingon"
    )
    assert (
        client.output("runtime.search_tool_docs_sync('klingon')[0]['toolAlias']")
        == "'translateklingon'"
    )


def test_an_empty_cursor_is_followed_to_the_end_of_the_list(make_daemon):
    names = {"more": "a b c", "start": "a b", "nothing": "a b", "refusal": "a b"}
    servers = {how: scripted(f"--empty-cursor={how}") for how in names}
    client = make_daemon({"mcpServers": servers}).start().client()
    for how, expected in names.items():
        code = f"print(*[tool['name'] for tool in await runtime.list_tools('{how}')])"
        assert client.output(code, servers=[how]) == expected


def test_a_read_only_tool_needs_no_approval_whatever_its_destructive_hint(serve):
    _, client = serve(scripted())
    assert client.output("(await mcp_s.peek()).text", servers=["s"]) == "'seen'"


def test_the_servers_own_requests_are_answered(serve):
    _, client = serve(scripted())
    code = """
        for method in "ping", "roots/list", "sampling/createMessage":
            reply = (await mcp_s.ask(method=method)).data
            print(reply["result"] if "result" in reply else reply["error"]["code"])
    """
    assert client.run(code, servers=["s"]).stdout == ["{}", "{'roots': []}", "-32601"]


def test_a_stateless_call_is_continued_with_its_state(serve):
    _, client = serve(scripted("--stateless"))
    assert client.output("(await mcp_s.resume()).text", servers=["s"]) == "'half done'"


def check_sizes(client):
    size = 16 * MIB - 100
    assert client.output(f"len((await mcp_s.big(size={size})).text)", servers=["s"]) == str(size)
    assert "larger than 16 MiB" in failure(client, f"mcp_s.big(size={17 * MIB})")
    assert "cannot be used" in failure(client, "mcp_s.deep()")
    assert client.output("(await mcp_s.echo()).data", servers=["s"]) == "{}"


def test_results_of_up_to_16_mib_are_carried(serve):
    daemon, client = serve(scripted())
    check_sizes(client)
    assert starts(daemon) == 1


def over_http(url, token=TOKEN):
    return {"type": "http", "url": url, "headers": {"Authorization": f"Bearer {token}"}}


@ERAS
def test_http_carries_headers_and_large_results(serve, era):
    with upstreams.scripted_over_http(*era) as url:
        check_sizes(serve(over_http(url))[1])
        error = failure(serve(over_http(url, "wrong-token"))[1], "mcp_s.echo()")
    assert "status 401" in error and '"headers"' in error and "wrong-token" not in error


@pytest.fixture
def authority(tmp_path):
    return sites.make_certificate(tmp_path, "authority")


@pytest.fixture
def certificate(tmp_path, authority):
    return sites.make_certificate(tmp_path, authority=authority)


@ERAS
def test_https_works_with_a_private_authority(serve, authority, certificate, era):
    with upstreams.scripted_over_https(certificate, *era) as url:
        check_sizes(serve(over_http(url), {"SSL_CERT_FILE": str(authority)})[1])


def test_https_sends_nothing_to_a_server_that_it_cannot_verify(serve, authority, certificate):
    path, absent = authority.with_name("journal"), authority.with_name("absent.pem")
    with upstreams.scripted_over_https(certificate, JOURNAL=str(path)) as url:
        for host, trusted, words in (
            ("127.0.0.1", "", "issuer"),
            ("localhost", authority, "host name 'localhost'"),
            ("127.0.0.1", absent, str(absent)),
        ):
            entry = over_http(url.replace("127.0.0.1", host))
            error = failure(serve(entry, {"SSL_CERT_FILE": str(trusted)})[1], "mcp_s.echo()")
            assert words in error and "SSL_CERT_FILE" in error and TOKEN not in error, error
    assert not path.exists()


def test_a_dropped_http_request_costs_only_its_own_call(serve):
    code = """
        import asyncio
        first = asyncio.ensure_future(mcp_s.meet(party=2))
        await mcp_s.echo()
        [error] = await asyncio.gather(mcp_s.echo(drop=True), return_exceptions=True)
        await mcp_s.meet(party=2)
        print("connection to it failed" in str(error), (await first).text)
    """
    with upstreams.scripted_over_http() as url:
        assert serve(over_http(url))[1].output(code, servers=["s"]) == "True True"


def test_stateless_http_mirrors_the_request_in_headers(serve, tmp_path):
    path = tmp_path / "journal"
    with upstreams.scripted_over_http("--stateless", JOURNAL=str(path)) as url:
        _, client = serve(over_http(url))
        client.output("await mcp_s.routed(region='Zürich\\n')", servers=["s"])
        assert "not found" in failure(client, "mcp_s.misrouted()")
        assert client.run("await mcp_s.hang()", servers=["s"], timeout=0.3).status == "timeout"
        client.output("await mcp_s.echo()", servers=["s"])
    assert "connection to it failed" in failure(client, "mcp_s.echo()")
    assert (
        journal(path, "tools/call")[0]["headers"].items()
        >= {
            "MCP-Protocol-Version": "2026-07-28",
            "Mcp-Method": "tools/call",
            "Mcp-Name": "routed",
            "Mcp-Param-Region": "base64 of Zürich\n",
        }.items()
    )
    assert journal(path, "subscriptions/listen") and not journal(path, "notifications/cancelled")


def test_an_http_session_is_renewed_when_it_expires_and_ended_with_ours(serve, tmp_path):
    path = tmp_path / "journal"
    with upstreams.scripted_over_http(JOURNAL=str(path)) as url:
        daemon, client = serve(over_http(url))
        client.output("await mcp_s.expire()", servers=["s"])
        code = """
            import asyncio
            print([r.data["n"] for r in await asyncio.gather(*(mcp_s.echo(n=n) for n in range(3)))])
        """
        assert client.output(code, servers=["s"]) == "[0, 1, 2]"
        client.close()
        [ended] = wait_for(lambda: journal(path, "DELETE"), "the session to be ended")
    old, *new = (call["headers"]["Mcp-Session-Id"] for call in journal(path, "tools/call"))
    assert new == [ended["headers"]["Mcp-Session-Id"]] * 3 and old not in new
    assert len(journal(path, "initialize")) == 2
    assert daemon.sql("SELECT 1 FROM events WHERE detail LIKE '%a new one was opened'")


def test_a_call_moves_to_a_new_session_only_once(serve):
    with upstreams.scripted_over_http() as url:
        _, client = serve(over_http(url))
        assert "session that it has just opened" in failure(client, "mcp_s.echo(forget=True)")
        assert client.output("(await mcp_s.echo()).data", servers=["s"]) == "{}"


def test_a_broken_event_stream_is_resumed_and_its_call_never_repeated(serve, tmp_path):
    path = tmp_path / "journal"
    resumed = ["close"], ["cut"], ["cut", 503, 409, "close", "close", 502]
    given_up = {"status 405": [405], "status 503": [503] * 3, "may or may not have run": [404]}
    with upstreams.scripted_over_http(JOURNAL=str(path)) as url:
        _, client = serve(over_http(url))
        for breaks in resumed:
            code = f"(await mcp_s.echo(breaks={breaks})).data['breaks']"
            assert client.output(code, servers=["s"]) == str(breaks)
        for words, breaks in given_up.items():
            assert words in failure(client, f"mcp_s.echo(breaks={['close', *breaks]})")
        assert client.output("(await mcp_s.echo()).data", servers=["s"]) == "{}"
    assert len(journal(path, "tools/call")) == len(resumed) + len(given_up) + 1


def test_the_reference_server_over_http(serve):
    with upstreams.everything_over_http() as url:
        daemon, client = serve({"url": url})
        code = """
            import asyncio
            sums = await asyncio.gather(*(mcp_s.get_sum(a=n, b=1) for n in range(20)))
            print(sums[-1].text)
        """
        assert client.output(code, servers=["s"]) == "The sum of 19 and 1 is 20."
        assert daemon.ctl_json("servers", "test")[0]["revision"] == "2025-11-25"
        assert daemon.stop() == 0


def test_a_stream_that_the_official_sdk_closes_is_resumed(serve):
    with upstreams.listening([upstreams.node(), upstreams.FOLDER / "polling.mjs"]) as url:
        _, client = serve({"url": url})
        assert client.output("(await mcp_s.slow()).text", servers=["s"]) == "'resumed'"


def test_sandboxctl_lists_tests_and_shows_tools(make_daemon):
    broken = {"command": PYTHON, "args": ["-c", "exit('\\x1b[2Jno API key')"]}
    servers = {
        "everything": reference("everything"),
        "broken": broken,
        "off": scripted(disabled=True),
    }
    daemon = make_daemon({"mcpServers": servers})
    listed = [(row["name"], row["status"]) for row in daemon.ctl_json("servers")]
    assert listed == [("everything", "configured"), ("broken", "configured"), ("off", "skipped")]
    assert "it is disabled" in daemon.ctl("servers").stdout

    tested = daemon.ctl("servers", "test")
    assert tested.returncode == 1 and "no API key" in tested.stdout and "\x1b" not in tested.stdout
    assert tested.stdout.splitlines()[1].split()[:2] == ["everything", "ok"]
    shown = daemon.ctl("servers", "tools", "everything")
    assert shown.returncode == 0
    assert ["get-sum", "get_sum", "a,b"] in [line.split()[:3] for line in shown.stdout.splitlines()]
    assert "everything, broken" in daemon.ctl("servers", "tools", "nope").stderr
    assert daemon.ctl("servers", "tools").returncode == 2


def test_one_clients_variables_are_not_anothers(make_daemon):
    daemon = make_daemon({"mcpServers": {"s": scripted(env={"KEY": "${THEIRS}"})}})
    first = daemon.client(env={"THEIRS": "first-secret"})
    assert first.run("await mcp_s.echo()", servers=["s"]).status == "success"
    assert "${THEIRS} is not set" in daemon.client().run("await mcp_s.echo()", servers=["s"]).text


def test_secrets_in_arguments_and_in_json_stay_out_of_the_audit(make_daemon):
    complaint = "import sys; sys.exit(str(sys.argv))"
    arguments = ["-c", complaint, "db://u:hunter2pass@host/x", "--api-key", "hunter2key"]
    servers = {
        "failing": {"command": "/usr/bin/python3", "args": arguments},
        "s": scripted(env={"PEM": "hunter2\nsecond line"}),
    }
    daemon = make_daemon({"mcpServers": servers})
    client = daemon.client()
    assert "host/x" in client.run("await mcp_failing.x()", servers=["failing"]).text
    client.output("_ = await mcp_s.facts()", servers=["s"])
    assert "hunter2" not in str(
        daemon.sql("SELECT * FROM runs") + daemon.sql("SELECT * FROM events")
    )


@pytest.mark.config(mcpServers={"again": {"command": "/absent/sandbox-mcp"}})
def test_a_shim_can_allow_an_entry_that_would_start_sandboxd(daemon):
    code = "await mcp_again.x()"
    assert "would start sandboxd" in daemon.client().run(code, servers=["again"]).text
    allowing = daemon.client(env={"MCP_BRIDGE_ALLOW_SELF_SERVER": "1"})
    assert "failed to start" in allowing.run(code, servers=["again"]).text

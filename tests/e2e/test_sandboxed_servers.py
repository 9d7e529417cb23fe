"""Upstream servers whose entry has a "sandbox"."""

import base64
import hashlib
import json
import os
import shutil
from pathlib import Path

import engines
import pytest
import sites
from harness import MIB, PYTHON, descendants, needs_root, proc_read, wait_for
from test_network_clients import find, tarred, zipped
from test_upstreams import facts, failure, starts
from upstreams import FOLDER, SCRIPTED, TOKEN, reference, scripted

# Its tool `eval` gives the value of an expression, or the error.
PROBE = """
import json, os, sys, urllib.request
def main():
    for line in sys.stdin:
        message = json.loads(line)
        result = {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}}
        result["tools"] = [{"name": "eval", "inputSchema": {"type": "object"}}]
        if message["method"] == "tools/call":
            try:
                value = eval(message["params"]["arguments"]["code"])
            except OSError as error:
                value = error
            result = {"content": [{"type": "text", "text": str(value)}]}
        if "id" in message:
            print(json.dumps({"jsonrpc": "2.0", "id": message["id"], "result": result}), flush=True)
"""
NODE_SERVER = """#!/usr/bin/env node
require("readline").createInterface({input: process.stdin}).on("line", line => {
  const {id} = JSON.parse(line), tools = [{name: "eval", inputSchema: {type: "object"}}];
  const content = [{type: "text", text: "42"}];
  const result = {protocolVersion: "2025-11-25", capabilities: {tools: {}}, tools, content};
  if (id !== undefined) console.log(JSON.stringify({jsonrpc: "2.0", id, result}));
});
"""


def probe(**keys):
    return {"command": PYTHON, "args": ["-c", PROBE + "main()"], **keys}


def config(entry, **profile):
    profile = {"warm": 0, "mounts": [SCRIPTED], **profile}
    return {"mcpServers": {"s": {"sandbox": "box", **entry}}, "profiles": {"box": profile}}


@pytest.fixture
def serve(make_daemon):
    """Starts a daemon whose one server is `s`, in the profile `box`. Returns it with a client."""

    def start(entry, top=None, **profile):
        daemon = make_daemon({**config(entry, **profile), **(top or {})}).start()
        return daemon, daemon.client()

    return start


@pytest.fixture
def folder(tmp_path):
    path = tmp_path / "notes"
    path.mkdir()
    (path / "todo.md").write_text("inside")
    return path


def evaluate(client, code):
    return client.output(f"print((await mcp_s.eval(code={code!r})).text)", servers=["s"])


def ended(daemon, count=1):
    """The runs of servers, once that many have ended."""

    def rows():
        found = daemon.sql("SELECT * FROM runs WHERE tool = 'server' AND status != 'running'")
        return len(found) >= count and found

    return wait_for(rows, "the server's run to end")


def test_the_filesystem_server_sees_only_its_folder(serve, folder, tmp_path):
    decoy = tmp_path / "decoy"
    decoy.write_text("outside")
    (folder / "link").symlink_to(decoy)
    entry = reference("filesystem", "/")  # its own check would allow any path
    node, script = (Path(path).resolve() for path in (entry["command"], entry["args"][0]))
    shown = [node, (FOLDER / "node_modules").resolve()]
    daemon, client = serve(
        {"command": str(node), "args": [str(script), "/"], "workspace": str(folder)},
        mounts=[str(path) for path in shown if not path.is_relative_to("/usr")],
    )

    def read(path):
        code = f"print((await mcp_s.read_text_file(path={str(path)!r})).text)"
        return client.output(code, servers=["s"])

    assert read("/workspace/todo.md") == "inside"
    for path in decoy, "/workspace/link", daemon.config:
        assert "ENOENT" in read(path) or "does not exist" in read(path)
    client.output("await mcp_s.create_directory(path='/workspace/made')", servers=["s"])
    assert (folder / "made").is_dir()


def test_it_has_its_own_env_and_the_record_has_no_secret_or_message(make_daemon):
    entry = scripted("--key", "${KEY}", env={"TOKEN": "${KEY}", "PIN": "x7Qz"})
    daemon = make_daemon(config(entry)).start()
    client = daemon.client(env={"KEY": TOKEN, "LOGNAME": "the-client"})
    code = "print((await mcp_s.echo()).text)"
    assert client.output(code, servers=["s"]) == "{}"
    message = failure(client, "mcp_s.die()")
    assert "Exit code 3" in message and "dying with ${" in message
    [run] = ended(daemon)
    assert (run["status"], run["exit_code"], run["stdout"] or "") == ("error", 3, "")
    assert "dying with ${" in run["stderr"] and "scripted.py --key ${" in run["input"]
    recorded = b"".join(path.read_bytes() for path in daemon.state.glob("audit.db*"))
    assert TOKEN.encode() not in recorded and b"x7Qz" not in recorded
    assert TOKEN not in daemon.log()

    env = facts(client)["env"]  # started again
    assert (env["TOKEN"], env["PIN"]) == (TOKEN, "x7Qz")
    assert "KEY" not in env and "the-client" not in env.values()


def test_its_changes_can_be_undone(serve, folder):
    daemon, client = serve(probe(workspace=str(folder)))
    evaluate(client, "os.remove('todo.md')")
    client.close()
    [run] = ended(daemon)
    undone = daemon.ctl("undo", run["id"], "--force")
    assert (folder / "todo.md").exists(), undone


def test_its_children_end_with_it(serve):
    daemon, client = serve(probe())
    code = "os.system('sleep 60 &'), os._exit(3)"
    assert "Exit code 3" in failure(client, f"mcp_s.eval(code={code!r})")
    assert not [pid for pid in descendants(daemon.pid) if proc_read(pid, "comm") == "sleep\n"]


def test_large_messages_pass_both_ways(serve):
    _, client = serve(scripted())
    code = f"print(len((await mcp_s.echo(a='x' * {3 * MIB})).data['a']))"
    assert client.output(code, servers=["s"]) == str(3 * MIB)


def test_a_reload_takes_away_a_folder_and_a_host(serve, folder):
    with sites.serving(lambda request: request.answer(b"reached")) as site:
        mounts = [f"{folder}:/data"]
        daemon, client = serve(probe(shared=True), mounts=mounts, network={"allow": [site.place]})
        read = "open('/data/todo.md').read()"
        fetch = f"urllib.request.urlopen({site.url!r}).read().decode()"
        assert (evaluate(client, read), evaluate(client, fetch)) == ("inside", "reached")
        assert daemon.ctl("reload").returncode == 0
        assert evaluate(client, read) == "inside" and starts(daemon) == 1

        other = {"allow": ["other.example.test"]}
        daemon.configure(config(probe(shared=True), mounts=mounts, network=other))
        assert daemon.ctl("reload").returncode == 0
        assert evaluate(client, fetch) != "reached"
        daemon.configure(config(probe(shared=True), network=other))
        assert daemon.ctl("reload").returncode == 0
        assert "No such file" in evaluate(client, read)
        assert len(site.seen) == 1
    first, second = ended(daemon, 2)
    assert "reload" in first["error"]
    [row] = daemon.sql("SELECT * FROM connections WHERE run_id = ?", first["id"])
    assert row["port"] == site.server_port and row["received"] > 0


def test_a_refused_host_and_a_breach_are_on_record(serve):
    profile = {"network": {"allow": ["other.example.test"]}, "limits": {"memory": "64m"}}
    daemon, client = serve(probe(), **profile)
    assert "403" in evaluate(client, "urllib.request.urlopen('http://refused.example.test')")
    assert "memory" in failure(client, f"mcp_s.eval(code='len(b\"x\" * {128 * MIB})')").lower()
    [run] = ended(daemon)
    kinds = {
        row["kind"] for row in daemon.sql("SELECT * FROM breaches WHERE run_id = ?", run["id"])
    }
    assert "network" in kinds and ("memory" in kinds or daemon.status().get("no_cgroups"))
    [row] = daemon.sql("SELECT * FROM connections WHERE run_id = ?", run["id"])
    assert row["host"] == "refused.example.test"


def test_the_rules_for_a_service_hold_for_it(serve):
    policy = [
        {"tool": "service/api", "match": f"^GET /{action}", "action": action}
        for action in ("deny", "ask")
    ]
    with sites.serving(lambda request: request.answer(b"")) as site:
        services = {"api": {"url": site.url, "env": "API"}}
        _, client = serve(probe(), network={"services": services}, policy=policy)
        code = "urllib.request.urlopen(os.environ['API'] + '/{}').status"
        for action in "deny", "ask":
            assert "403: service/api was denied" in evaluate(client, code.format(action))
        assert evaluate(client, code.format("other")) == "200"
    assert len(site.seen) == 1


def test_a_question_about_a_host_shows_no_secret(serve):
    daemon, client = serve(probe(env={"TOKEN": TOKEN}), network={"ask": True})
    code = "urllib.request.urlopen('http://asked.example.test')"
    call = client.start(f"print((await mcp_s.eval(code={code!r})).text)", servers=["s"])
    [question] = wait_for(lambda: daemon.ctl_json("approvals"), "the question")
    assert "asked.example.test" in str(question) and TOKEN not in str(question)
    assert daemon.ctl("approvals", "deny", question["id"]).returncode == 0
    assert "403" in client.result(call).text


def test_it_idles_and_keeps_a_home_that_no_session_can_enter(serve):
    daemon, client = serve(probe(), {"server_idle_timeout": 0.2})
    evaluate(client, "open(os.path.expanduser('~/cache'), 'w').write('kept')")
    assert ended(daemon)[0]["status"] == "success"
    assert evaluate(client, "open(os.path.expanduser('~/cache')).read()") == "kept"
    [name] = [row["name"] for row in daemon.ctl_json("workspace", "list")]
    assert daemon.ctl("exec", "--profile", "box", "--keep", name, "--", "true").returncode != 0
    wait_for(lambda: daemon.ctl("workspace", "delete", name, "--yes").returncode == 0, "its end")
    assert "No such file" in evaluate(client, "open(os.path.expanduser('~/cache')).read()")


def test_instances_are_per_session_unless_shared_and_stop_with_the_daemon(make_daemon):
    settings = config(probe(), toolchains=True)
    settings["mcpServers"]["one"] = probe(sandbox="box", shared=True)
    daemon = make_daemon(settings).start()
    clients = daemon.client(), daemon.client(env={"PATH": "/bin:/usr/bin"})
    assert len({evaluate(client, "os.getpid()") for client in clients}) == 2
    for client in clients:
        client.output("await mcp_one.eval(code='1')", servers=["one"])
    assert starts(daemon) == 3

    session = next(row for row in daemon.ctl_json("sessions") if row["client"] == "server one")
    copy = daemon.ctl("cp", f"{session['id']}:/workspace", daemon.root / "copy")
    assert "no live session" in copy.stderr
    clients[0].close()
    assert len(ended(daemon)) == 1
    assert daemon.ctl("stop").returncode == 0
    assert len(ended(daemon, 3)) == 3


def test_the_sessions_folder_is_mounted_only_on_request(make_daemon, folder, tmp_path):
    daemon = make_daemon(config(probe(cwd="${workspaceFolder}"))).start()
    client = daemon.client("--workspace", folder, cwd=folder)
    assert "as cwd" in failure(client, "mcp_s.eval(code='1')")

    def use(**keys):
        daemon.configure(config(probe(**keys)))
        assert daemon.ctl("reload").returncode == 0

    look = "os.getcwd(), os.listdir('/workspace')"
    use()
    assert evaluate(client, look) == "('/workspace', [])"
    use(workspace="${workspaceFolder}:ro")
    assert evaluate(client, look) == "('/', ['todo.md'])"
    assert "Read-only" in evaluate(client, "open('/workspace/new', 'w')")
    (tmp_path / "private").mkdir()
    (folder / "data").symlink_to(tmp_path / "private")
    use(workspace="${workspaceFolder}/data")
    assert "leads out of" in client.run("1", servers=["s"]).text


def test_it_never_falls_back_to_the_host(make_daemon, tmp_path):
    mark = tmp_path / "ran"
    touch = {"command": "/usr/bin/touch", "args": [str(mark)]}
    cases = [
        ({**touch, "sandbox": "bx"}, 'no profile "bx"'),
        *(
            ({**touch, key: "box"}, 'did you mean "sandbox"')
            for key in ("Sandbox", "sanbox", "sandobx", "sandboxed", "sandbox_profile")
        ),
        *(
            ({**touch, "sandbox": value}, "must be the name of a profile")
            for value in (True, False, None, "", "box\0", ["box"], {})
        ),
        ({"url": "http://mcp.example.test/", "sandbox": "box"}, 'with a "command"'),
        ({**touch, "sandbox": "broken"}, "No sandbox could be started"),
        ({**touch, "sandbox": "box"}, "cannot touch"),
        ({**touch, "sandbox": "box", "workspace": "~"}, "as the workspace"),
        ({**touch, "sandbox": "box", "workspace": 1}, '"workspace" must be'),
        ({"command": "absent", "sandbox": "box"}, '"toolchains": true'),
    ]
    servers = {f"s{number}": entry for number, (entry, _) in enumerate(cases)}
    profiles = {"box": {"warm": 0}, "broken": {"warm": 0, "python": "/absent/python3"}}
    daemon = make_daemon({"mcpServers": servers, "profiles": profiles}).start()
    rows = json.loads(daemon.ctl("servers", "test", "--json").stdout)
    for row, (_, words) in zip(rows, cases, strict=True):
        assert row["status"] in ("invalid", "failed") and words in row["problem"], row
    assert daemon.ctl_json("servers", "list", "s0")[0]["status"] == "invalid"
    assert not mark.exists()


def test_the_list_shows_which_run_unsandboxed(make_daemon):
    settings = config(scripted())
    settings["mcpServers"]["bare"] = scripted()
    daemon = make_daemon(settings).start()
    assert [row["sandbox"] for row in daemon.ctl_json("servers")] == ["box", False]
    _, boxed, bare = daemon.ctl("servers").stdout.splitlines()
    assert " box " in boxed and "(unsandboxed)" in bare
    assert "run unsandboxed: bare\n" in daemon.ctl("doctor").stdout


@needs_root
def test_another_user_needs_the_profile_and_gets_an_instance_of_their_own(make_daemon):
    def settings(**profile):
        whole = config(probe(shared=True), **profile)
        whole["profiles"]["default"] = {"users": ["*"]}
        return whole

    daemon = make_daemon(settings(users=["1234"], keep=True)).start()
    daemon.socket.parent.chmod(0o755)
    assert evaluate(daemon.client(user=1234), "6 * 7") == "42"
    assert 'in its "users"' in failure(daemon.client(user=1235), "mcp_s.eval(code='1')")


class TestOnEngines(engines.OnEngines):
    @needs_root
    def test_a_writable_workspace_must_be_the_users_as_a_sessions_must(self, unstarted, runtime):
        (folder := unstarted.root / "notes").mkdir()
        os.chown(folder, 4321, 4322)
        entry = probe(workspace=str(folder), command="python3")
        unstarted.configure(config(entry, mounts=[], **runtime))
        client = unstarted.start().client()
        assert 'set the profile\'s "user" to "4321:4322"' in failure(client, "mcp_s.eval(code='1')")

        unstarted.configure(config(entry, mounts=[], user="4321:4322", **runtime))
        assert unstarted.ctl("reload").returncode == 0
        evaluate(unstarted.client(), "open('new', 'w').close()")
        assert (folder / "new").stat().st_uid == 4321


def npm_package(site, _programs):
    find("npx")
    about = {"name": "tiny", "version": "1.0.0", "bin": {"tiny": "index.js"}}
    package = tarred({"package/package.json": json.dumps(about), "package/index.js": NODE_SERVER})
    digest = base64.b64encode(hashlib.sha512(package).digest()).decode()
    dist = {"tarball": f"{site.url}/tiny.tgz", "integrity": f"sha512-{digest}"}
    versions = {"dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": {**about, "dist": dist}}}
    site.files = {"/tiny": json.dumps({**about, **versions}).encode(), "/tiny.tgz": package}
    options = ["--no-audit", "--no-update-notifier", "--registry", site.url]
    return {"command": "npx", "args": ["-y", *options, "tiny"]}, "/tiny.tgz"


def python_package(site, programs):
    for program in "uv", "uvx":
        shutil.copy(find(program), programs)
    name, info = "tiny-1.0-py3-none-any.whl", "tiny-1.0.dist-info/"
    wheel = {
        "tiny.py": PROBE,
        info + "METADATA": "Metadata-Version: 2.1\nName: tiny\nVersion: 1.0\n",
        info + "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        info + "entry_points.txt": "[console_scripts]\ntiny = tiny:main\n",
        info + "RECORD": "",
    }
    site.files = {
        "/simple/tiny/": f'<a href="/{name}">tiny</a>'.encode(),
        f"/{name}": zipped(wheel),
    }
    return {"command": "uvx", "args": ["--index-url", f"{site.url}/simple", "tiny"]}, f"/{name}"


@pytest.mark.parametrize("publish", [npm_package, python_package], ids=["npx", "uvx"])
def test_a_package_is_downloaded_once(unstarted, publish):
    def answer(request):
        body = site.files.get(request.path)
        kind = "text/html" if request.path.endswith("/") else "application/octet-stream"
        headers = {"Content_Type": kind, "Cache_Control": "max-age=3600"}
        request.answer(body or b"", 404 if body is None else 200, **headers)

    programs = unstarted.home / ".local/bin"
    programs.mkdir(parents=True)
    with sites.serving(answer) as site:
        entry, archive = publish(site, programs)
        unstarted.configure(config(entry, toolchains=True, network={"allow": [site.place]}))
        for _ in range(2):
            client = unstarted.start().client(env={"PATH": f"{programs}:{os.environ['PATH']}"})
            assert evaluate(client, "6 * 7") == "42"
            client.close()
            assert unstarted.stop() == 0
            site.files.pop(archive, None)
    assert unstarted.sql("SELECT 1 FROM connections WHERE received > 0")

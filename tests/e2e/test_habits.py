"""What models send out of habit, and what their clients make of a result."""

import importlib.util
import json

import pytest
from harness import default_profile, initialize_params


def needs(module):
    missing = not importlib.util.find_spec(module)
    return pytest.mark.skipif(missing, reason=f"rig: needs {module}")


def images(result):
    return [block for block in result.raw["content"] if block["type"] == "image"]


def destructive(client):
    tools = client.request("tools/list")["result"]["tools"]
    return {tool["name"] for tool in tools if tool["annotations"].get("destructiveHint")}


def test_policy_and_the_audit_see_the_call_as_it_runs(make_daemon):
    rules = [
        {"tool": "run_command", "match": "^touch", "action": "deny"},
        {"tool": "edit_file", "match": "^secret$", "action": "deny"},
    ]
    daemon = make_daemon(default_profile(policy=rules)).start()
    client = daemon.client()
    assert client.call("run_command", cmd="```sh\ntouch a\n```").status == "denied"
    patch = "*** Begin Patch\n*** Add File: secret\n+x\n*** End Patch"
    assert client.call("edit_file", patch=patch).status == "denied"
    assert client.call("edit_file", patch=patch.replace("secret", "a\u202fb")).status == "success"
    assert r"'a\u202fb' does" in client.call("read_file", path="a b").error

    result = client.call("run_command", cmd="```sh\necho a\n```", argv=[], cwd="", timeout=0)
    row = daemon.row(result.run)
    assert (result.stdout, row["input"], row["arguments"]) == (["a"], "echo a\n", None)


def test_a_name_stands_for_the_one_that_looks_like_it(daemon, client):
    actual, typed = "cafe\u0301/9\u202fAM.json", "/workspace/caf\xe9/9 AM.json"
    client.call("write_file", path=actual, content={"a": 1})
    result = client.call("read_file", path=typed)
    assert json.loads(result.stdout[0]) == {"a": 1}
    assert r"9\u202fAM" in daemon.row(result.run)["stderr"]
    assert client.call("edit_file", path=typed, old="1", new="2").status == "success"
    assert client.call("move_file", path=typed, to=typed).status == "success"
    assert client.output("import os; print(ascii(os.listdir('cafe\u0301')))") == "['9 AM.json']"

    client.output("open('a\u202fb', 'w'); open('a\xa0b', 'w').close()")
    assert "several names" in client.call("delete_file", path="a b").error


def test_ipython_lines_get_their_meaning_or_the_right_tool(client):
    for line in "!pip list", "%pip install x", "pip install x", "files = !ls", "%%bash":
        result = client.run(f"print('ran')\n{line}")
        assert "run_command" in result.notices[0] and not result.stdout, result
    code = "%matplotlib inline\ns = '''\n%time a\n'''\n%time b = len(s) # c\n%time (b\n)"
    assert "SyntaxError" in client.run(code).text
    lines = client.output(code.replace("(b\n)", "b % 5")).split("\n")
    assert [line[:9] for line in lines] == ["CPU time:", "Wall time"] * 2 + ["4"]
    assert client.output("%%time\n6 * 7").startswith("42\nCPU time")
    assert client.output("%load_ext autoreload\n%autoreload 2\n6 * 7") == "42"
    assert "3 loops" in client.output("a = 1\n%timeit -n 3 a + 1")


def test_only_a_command_that_did_not_run_to_its_end_is_an_error(client):
    result = client.call("run_command", command="grep a /dev/null")
    assert (result.status, result.exit_code, result.raw["isError"]) == ("error", 1, False)
    assert "Exit code 1" in result.text
    assert client.call("run_command", argv=["no-such-program"]).raw["isError"]
    assert client.call("run_command", command="sleep 9", timeout=0.05).raw["isError"]


def test_a_model_sees_a_progress_bars_last_state_and_a_terminal_every_byte(daemon, client):
    code = r"for i in range(3000): print(f'\r\033[32m{i:40}\033[0m', end='')" + "\nprint('\\n42')"
    result = client.run(code)
    assert (result.text, result.breaches) == (f"{2999:40}\n42\n", [])
    assert daemon.row(result.run)["stdout"].startswith("\r\033[32m")
    raw = "a\r\033[1mb"
    assert daemon.ctl("exec", "--", "printf", raw).stdout == raw
    assert json.loads(daemon.ctl("exec", "--json", "--", "printf", raw).stdout)["stdout"] == [raw]
    client.call("write_file", path="f", content=raw)
    assert client.call("read_file", path="f").text == raw


@needs("PIL")
def test_images_are_shown_if_they_are_whole(client):
    made = "from PIL import Image\nimage = Image.effect_noise((64, 64), 50)\n"
    assert len(images(client.run(made + "image"))) == 1
    result = client.run(made + "display(image.convert('CMYK'), [1], image.resize((3000, 9)))")
    assert len(images(result)) == 2 and "[1]" in result.text
    own = "type('A', (), {'_repr_jpeg_': lambda _: open('a.jpg', 'rb').read()})()"
    [shown] = images(client.run(made + f"image.save('a.jpg')\n{own}"))
    assert shown["mimeType"] == "image/jpeg"
    client.output(made + "image.save('a.png')\nimport os\nos.truncate('a.png', 999)")
    result = client.call("read_file", path="a.png")
    assert "cut off" in result.error and not images(result)


@needs("pandas")
@pytest.mark.parametrize("preload", [[], ["pandas"]])
def test_a_table_is_shown_with_all_its_columns(make_daemon, preload):
    client = make_daemon(default_profile(preload=preload)).start().client()
    names = [f"column{i}" for i in range(24)]
    made = f"import pandas\ntable = pandas.DataFrame([range(24)], columns={names})\n"
    lines = client.output(made + "print(table)\ndisplay(table)\ntable").split("\n")
    assert [line.split() for line in lines[::2]] == [names] * 3
    assert "..." in client.output(made + "pandas.set_option('display.max_columns', 4)\ntable")


@pytest.mark.parametrize("name", ["claude-code", "codex-mcp-client"])
def test_clients_that_would_drop_the_text_get_it_alone(daemon, name):
    client = daemon.client(handshake=False)
    client.request("initialize", {**initialize_params(), "clientInfo": {"name": name}})
    result = client.run("print('a')")
    assert result.text == "a\n" and "structuredContent" not in result.raw
    assert client.run("pass").text == "(no output)"


def test_a_tool_is_destructive_only_if_it_reaches_past_the_session(make_daemon, tmp_path):
    daemon = make_daemon({"profiles": {"online": {"network": {"allow": ["a.invalid"]}}}}).start()
    assert destructive(daemon.client()) == set()
    assert destructive(daemon.client("--profile", "online")) == {"run_python", "run_command"}
    mounted = daemon.client("--workspace", str(tmp_path))
    assert destructive(mounted) >= {"run_python", "run_command", "write_file", "delete_file"}
    (daemon.home / "MCPs").mkdir()
    (daemon.home / "MCPs/a.json").write_text('{"mcpServers": {"a": {"command": "/bin/true"}}}')
    assert destructive(daemon.client()) == {"run_python"}

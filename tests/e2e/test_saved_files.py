"""Configs and server definitions as people save, type and paste them."""

import json
import shutil

import pytest
from harness import PYTHON, default_profile
from upstreams import SCRIPTED, scripted

CONFIG = """{
  "require_cgroups": false,
  "profiles": {"default": {
    "env": {"Zoë # l’été": 1},
    "limits": {"memory": 1073741824, "pids": 64}
  }}
}
"""

SAME = {
    "bom": CONFIG.encode("utf-8-sig"),
    "utf-16": CONFIG.replace("\n", "\r\n").encode("utf-16"),
    "utf-16be": ("\ufeff" + CONFIG).encode("utf-16be"),
    "utf-32": CONFIG.encode("utf-32"),
    "latin-1 in a comment": "// é\n".encode("latin-1") + CONFIG.encode(),
    "hash comments": "# it's mine\r" + CONFIG.replace("false,", 'false, # "so"'),
    "spaces from a page": CONFIG.replace("  ", "\u00a0\u202f\u200b\ufeff"),
    "fence": f"```json\n{CONFIG}```\n",
    "fence on one line": "```jsonc " + CONFIG.replace("\n", "") + "```",
    "no outer braces": CONFIG.strip()[1:-1] + ", // more",
    "quoted": CONFIG.replace("false", '"False"').replace("64", '"64"'),
    "1 GB": CONFIG.replace("1073741824", '"1\u2009GB"'),
    "1024M": CONFIG.replace("1073741824", '"1024M"'),
}

REFUSED = {
    "latin-1": (CONFIG.encode("cp1252"), "line 4: this is not UTF-8"),
    "utf-16le without a bom": (CONFIG.encode("utf-16le"), "line 1: this is not UTF-8"),
    "utf-16be without a bom": (CONFIG.encode("utf-16be"), "line 1: this is not UTF-8"),
    "utf-16 cut short": (CONFIG.encode("utf-16")[:-1], "line 1: this is not UTF-8"),
    "curly quotes": (CONFIG.replace('"pids"', "“pids”"), "line 5: JSON needs straight"),
    "one curly quote": (CONFIG.replace("64", '"64”'), "line 5: JSON needs straight"),
    "single quotes": (CONFIG.replace('"pids"', "'pids'"), "line 5: JSON needs straight"),
    "no comma": (CONFIG.replace("false,", "false"), "line 3: a comma"),
    "no comma, cr": (CONFIG.replace("false,", "false").replace("\n", "\r"), "line 3: a comma"),
    "no quotes": (CONFIG.replace("1073741824", "1g"), "line 5: keys, and values"),
    "python": (CONFIG.replace("false", "False"), "line 2: keys, and values"),
    "backslash": (CONFIG.replace("Zoë", r"C:\Users"), "line 4: a backslash"),
    "unclosed": (CONFIG.strip()[:-1], "line 7: the file ends too soon"),
    "twice": (CONFIG * 2, "line 8: there is more after"),
    "duplicate": (CONFIG.replace('"memory"', '"pids"'), 'line 5: duplicate key "pids"'),
    "decimal comma": (CONFIG.replace("1073741824", '"1,5 GB"'), "use a point for decimals"),
    "server": ('"files": {"command": "npx"}', 'files: unknown key; servers go under "mcpServers"'),
}


def as_bytes(text):
    return text if isinstance(text, bytes) else text.encode()


@pytest.mark.parametrize("form", SAME)
def test_config_means_the_same(unstarted, form):
    def settings(text):
        unstarted.configure(as_bytes(text))
        return {row["name"]: row["text"] for row in unstarted.ctl_json("config")["settings"]}

    found = settings(SAME[form])
    assert (found["limits.memory"], found["limits.pids"]) == ("1 GiB", "64")
    assert "Zoë # l’été" in found["env"]
    assert found == settings(CONFIG)


@pytest.mark.parametrize("form", REFUSED)
def test_config_is_refused_with_its_cause(unstarted, form):
    text, cause = REFUSED[form]
    unstarted.configure(as_bytes(text))
    done = unstarted.ctl("config", "check")
    assert done.returncode == 1 and cause in done.stderr, done.stderr


def test_paths_with_accents_and_spaces(unstarted):
    folder = unstarted.home / "mes données"
    folder.mkdir()
    (folder / "a").write_text("found")
    unstarted.configure(default_profile(mounts=["~/mes données:/data"]))
    assert unstarted.client().output("print(open('/data/a').read())") == "found"


def servers_of(daemon, action, **files):
    (daemon.home / "MCPs").mkdir()
    for name, text in files.items():
        (daemon.home / f"MCPs/{name}.json").write_bytes(as_bytes(text))
    rows = json.loads(daemon.ctl("servers", action, "--json").stdout)
    return {row.get("name"): (row["status"], row.get("problem", "")) for row in rows}


def test_pasted_definitions_start(daemon):
    folder = daemon.home / "mes outils é"
    folder.mkdir()
    shutil.copy(SCRIPTED, folder / "server.py")
    (folder / "python").symlink_to(PYTHON)
    spaced = {"command": "./../mes outils é/python", "args": ["server.py"], "cwd": str(folder)}
    checked = ["-c", 'test "$PORT $ON" = "8080 true" && exec "$@"', "sh", PYTHON, SCRIPTED]
    entries = {
        "spaced": spaced,
        "padded": scripted(command=f"\u00a0 {PYTHON} ", cwd=" /usr\u00a0"),
        "quoted": scripted(disabled="false"),
        "number": {"command": "sh", "args": checked, "env": {"PORT": 8080, "ON": True}},
    }
    found = servers_of(
        daemon,
        "test",
        a=json.dumps({"mcpServers": entries}, ensure_ascii=False).encode("utf-16"),
        b=f'```json\n"fragment": {json.dumps(scripted())},\n```',
        c=json.dumps({"bare": scripted()}),
    )
    assert found == dict.fromkeys([*entries, "fragment", "bare"], ("ok", ""))


def test_unclear_definitions_say_why(daemon):
    cases = {
        "off": (scripted(disabled="true"), "it is disabled"),
        "not-on": (scripted(enabled="false"), "it is disabled"),
        "maybe": (scripted(disabled="maybe"), '"disabled" must be'),
        "line": ({"command": "npx -y @scope/server"}, 'put the rest in "args"'),
        "words": ({"command": "npx", "args": "-y server"}, "write each by itself"),
        "slip": ({"command": "npx", "arg": ["server"]}, 'did you mean "args"'),
        "capital": (scripted(Disabled=True), 'did you mean "disabled"'),
        "mcpServers": ({"inner": scripted()}, "twice"),
    }
    entries = {name: entry for name, (entry, _) in cases.items()}
    found = servers_of(daemon, "list", a=json.dumps({"servers": entries}), b='{"command": "npx"}')
    for name, (_, cause) in cases.items():
        assert cause in found[name][1], name
    assert '{"NAME": {"command"' in found[None][1]
    assert "an accent here" in daemon.ctl("servers", "tools", "cafe\u0301").stderr

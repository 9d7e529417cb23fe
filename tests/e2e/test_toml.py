"""sandboxctl install reads every way in which TOML can spell a key or a string."""

import pytest
import tomllib
from test_install import SHIM, File

OTHERS = [
    '[projects."a\tb"]\nx = 1\n',
    '[projects."\\U0001F600 \\u00e9 \\b\\t\\n\\f\\r\\"\\\\"]\n"\\U00000041\t".b = 1\n',
    '[mcp_servers."sandbox\\u0000x"]\ncommand = "other"\n',
    "['a\tb'.'']\n\"\" = 1\n",
]
OURS = [
    '[mcp_servers."\\U00000073andbox"]\ncommand = "/a\tb/sandbox\\U0000002Dmcp"\n',
    '[mcp_servers.sandbox]\ncommand = """\n/old/\\\n   sandbox-mcp"""\n',
    "[mcp_servers.sandbox]\ncommand = '''/old/sandbox-mcp'''\n",
]


def test_other_tables_are_kept(unstarted):
    file = File(unstarted, "codex", "".join(OTHERS))
    file.install()
    assert file.text.startswith("".join(OTHERS))
    assert tomllib.loads(file.path.read_text())["mcp_servers"]["sandbox"]["command"] == SHIM


@pytest.mark.parametrize("text", OURS)
def test_our_entry_is_recognised(unstarted, text):
    file = File(unstarted, "codex", text)
    file.install()
    assert tomllib.loads(file.path.read_text())["mcp_servers"]["sandbox"]["command"] == SHIM


@pytest.mark.parametrize("key", ['"\\q"', '"\\U0001"', '"\\uD800"', '"\\U00110000"', '"""a"""'])
def test_an_invalid_key_is_refused(unstarted, key):
    file = File(unstarted, "codex", f"{key} = 1\n")
    assert "not valid TOML" in file.install(status=1).stderr
    file.assert_untouched()

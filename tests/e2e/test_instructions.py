"""What the model is told about its session, and that it is true."""

import json

import pytest
from harness import LEGACY, MODERN


def told(daemon, *args, revision=LEGACY):
    """The client, its instructions, and its tools by name."""
    client = daemon.client(*args, revision=revision, handshake=False)
    instructions = client.handshake()["result"].get("instructions")
    tools = client.request("tools/list")["result"]["tools"]
    return client, instructions, {tool["name"]: tool for tool in tools}


def texts(instructions, tools):
    return [instructions, *(tool["description"] for tool in tools.values())]


@pytest.mark.parametrize("revision", [LEGACY, MODERN])
@pytest.mark.parametrize("profile", ["default", "code-mode"])
def test_a_throwaway_workspace(daemon, revision, profile):
    _, instructions, tools = told(daemon, "--profile", profile, revision=revision)
    for text in texts(instructions, tools):
        assert "throwaway" in text and "real" not in text
    for text in instructions, tools["run_python"]["description"]:
        assert all(words in text for words in ("No network.", "/tmp", "end with", "context"))


@pytest.mark.parametrize("suffix, words", [("", "changes are real"), (":ro", "read-only")])
def test_a_real_folder(daemon, suffix, words):
    folder = daemon.root / 'my "project"'
    folder.mkdir()
    client, instructions, tools = told(daemon, "--workspace", f"{folder}{suffix}")
    for text in texts(instructions, tools):
        assert "the user's real folder" in text and words in text and "throwaway" not in text
    assert json.dumps(str(folder)) in instructions and "128 MiB" not in instructions
    client.call("write_file", path="a", content="")
    assert (folder / "a").exists() == (words == "changes are real")


@pytest.mark.profile(
    limits={"memory": "200m", "workspace": "3m", "tmp": "2m", "output": "5k", "timeout": 200}
)
@pytest.mark.default_times
def test_the_limits_are_the_sessions(daemon):
    _, instructions, tools = told(daemon)
    for words in "200 MiB", "holds 3 MiB", "2 MiB each", "5 KiB", "200s of time (up to 200s":
        assert words in instructions
    for tool in tools["run_python"], tools["run_command"]:
        assert "200 MiB RAM, 5 KiB output" in tool["description"]
        assert "default 200, max 200" in tool["inputSchema"]["properties"]["timeout"]["description"]


@pytest.mark.profile(tools=["run_*", "web_fetch"], network={"allow": ["*.example.test"]})
def test_the_allowed_hosts(daemon):
    _, instructions, tools = told(daemon)
    for text in texts(instructions, tools):
        assert '["*.example.test"]' in text and "No network" not in text


def test_mounts_are_named_as_code_sees_them(unstarted):
    for name in "a", "b":
        (unstarted.home / name).mkdir()
    unstarted.configure({"profiles": {"default": {"mounts": ["~/a:/data", "~/b:ro"]}}})
    client, instructions, _ = told(unstarted)
    paths = ["/data", str(unstarted.home / "b")]
    assert json.dumps(paths, separators=(",", ":")) in instructions
    assert client.output(f"import os; all(map(os.path.isdir, {paths}))") == "True"


@pytest.mark.config(
    profiles={
        "files": {"tools": ["read_file"]},
        "shell": {"tools": ["run_command"]},
        "notes": {"tools": ["kb_*"]},
    }
)
def test_nothing_is_said_of_tools_that_the_profile_lacks(daemon):
    files, shell, notes = (told(daemon, "--profile", x)[1] for x in ("files", "shell", "notes"))
    assert "/workspace" in files and "/tmp" not in files and "network" not in files
    assert "/tmp" in shell and "Python" not in shell
    assert notes is None

"""The real Claude Code, Codex and Gemini CLI, each talking to a scripted model on loopback.

The model asks for its tool calls one by one, and ends its turn when the last result has reached it.
"""

import contextlib
import json
import os
import shlex
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

import pytest
import sites
from harness import PATIENCE, alive, wait_for

CLIENT = {"name": "test", "version": "1"}
INSTALLED = os.environ.get("SANDBOXD_TEST_AGENTS")


@dataclass
class Seen:
    """A tool's result as the model gets it."""

    text: str
    images: list  # each as a data: URL
    is_error: bool  # Codex's API has no such flag


def program(pattern):
    routes = Path("/proc/net/route").read_text().splitlines()[1:]
    assert not routes, "the clients must have no network but loopback"
    return min(Path(INSTALLED).glob(pattern))


class Screen:
    """A program on a terminal of 100 columns, which a tmux of its own draws."""

    def __init__(self, socket, argv, **options):
        self.socket = socket
        self.tmux("new-session", "-d", "-x", "100", "-y", "50", *argv, **options)
        self.pid = int(self.tmux("display-message", "-p", "#{pane_pid}"))

    def tmux(self, *words, **options):
        argv = ["tmux", "-u", "-f", "/dev/null", "-S", self.socket, *words]
        return subprocess.check_output(argv, text=True, timeout=PATIENCE, **options)

    def text(self):
        return " ".join(self.tmux("capture-pane", "-p").split())

    def see(self, text):
        try:
            wait_for(lambda: text in self.text(), text, 3 * PATIENCE)
        except AssertionError as error:
            raise AssertionError(f"{error}, on {self.text()}") from None
        return self

    def press(self, key):
        self.tmux("send-keys", key)
        return self

    def close(self):
        self.tmux("kill-server")
        wait_for(lambda: not alive(self.pid), "the program to end")


class Agent:
    """One of the programs, in the daemon's private home, set up by `sandboxctl install`."""

    def __init__(self, daemon, *install_options):
        self.program = program(self.pattern)
        self.daemon = daemon
        self.folder = daemon.root / "project"
        self.folder.mkdir()
        installed = daemon.ctl("install", self.name, *install_options, cwd=self.folder)
        assert installed.returncode == 0, installed

    def call(self, tool, **arguments):
        """Calls one of the server's tools."""
        return self.play((self.server_tool(tool), arguments))[0]

    def shell(self, *commands, **arguments):
        """Runs each command with the program's own shell tool."""
        tool, key = self.shell_tool
        return self.play(*((tool, {key: command, **arguments}) for command in commands))

    def play(self, *calls):
        """Runs the program to its end, and returns what the model saw of each call."""
        self.calls, self.seen = calls, {}
        with sites.serving(self.serve) as model:
            argv, env = self.command(model.url)
            done = subprocess.run(
                [self.program, *self.unattended, *argv, "Go."],
                env={**self.daemon.env, **env},
                cwd=self.folder,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
                timeout=3 * PATIENCE,
            )
        assert done.returncode == 0 and len(self.seen) == len(calls), done.stdout + done.stderr
        return list(self.seen.values())

    @contextlib.contextmanager
    def on_a_terminal(self, *calls):
        """Yields the screen of the program as a person runs it. `seen` fills up meanwhile."""
        if not shutil.which("tmux"):
            pytest.skip("rig: needs tmux")
        self.calls, self.seen = calls, {}
        self.skip_welcome()
        with sites.serving(self.serve) as model:
            argv, env = self.command(model.url)
            options = {"env": {**self.daemon.env, **env}, "cwd": self.folder}
            screen = Screen(self.daemon.root / "tmux", [self.program, *argv, "Go."], **options)
            with contextlib.closing(screen):
                yield screen

    def skip_welcome(self):
        """Answers what the program asks a person at its first start in a folder."""

    def next_call(self):
        """Its id, tool and arguments, or None after the last.

        Arguments that depend on earlier results are given as a function of those.
        """
        number = len(self.seen)
        if number == len(self.calls):
            return None
        tool, arguments = self.calls[number]
        return f"call_{number}", tool, arguments(self.seen) if callable(arguments) else arguments

    def serve(self, request):
        body = request.rfile.read(int(request.headers["Content-Length"] or 0))
        if not request.path.partition("?")[0].endswith(self.endpoint):
            return request.answer(b"{}", 404)
        if not (body := json.loads(body)).get("tools"):  # such as a request for a title
            return request.answer(b"{}", 400)
        stream = "".join(map(self.frame, self.reply(body)))
        return request.answer(stream.encode(), Content_Type="text/event-stream")

    def frame(self, event):
        return f"event: {event['type']}\ndata: {json.dumps(event)}\n\n"


class ClaudeCode(Agent):
    name = "claude-code"
    pattern = "@anthropic-ai/claude-code-linux-*/claude"
    endpoint = "/messages"
    shell_tool = {"name": "Bash"}, "command"
    unattended = ("--print",)
    allowed = "mcp__sandbox"

    def server_tool(self, name):
        return {"name": f"mcp__sandbox__{name}"}

    def command(self, url):
        env = {
            "ANTHROPIC_BASE_URL": url,
            "ANTHROPIC_API_KEY": "scripted",
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "DISABLE_AUTOUPDATER": "1",
            "DISABLE_TELEMETRY": "1",
            "ENABLE_TOOL_SEARCH": "false",  # or the model would first have to load the tool
            "TMPDIR": str(self.daemon.home),
        }
        return ["--allowedTools", self.allowed, "--permission-mode", "default"], env

    def skip_welcome(self):
        path = self.daemon.home / ".claude.json"
        answers = {
            "hasCompletedOnboarding": True,
            "customApiKeyResponses": {"approved": ["scripted"]},
            "projects": {str(self.folder): {"hasTrustDialogAccepted": True}},
        }
        path.write_text(json.dumps({**json.loads(path.read_text()), **answers}))

    def choose(self, screen, decision):
        """Fills in the form of an approval, as a person does."""
        screen.see("▸ not set").press("Right").see("❯ ◯ no")
        if decision == "yes":
            screen.press("Down").see("❯ ◯ yes")
        screen.press("Space").see(f"▸ {decision}").press("Enter").see("❯ Accept").press("Enter")

    def answer_questions(self, content):
        """A hook stands in for the user, and fills in each form with `content`."""
        answer = {"hookEventName": "Elicitation", "action": "accept", "content": content}
        command = shlex.join(["echo", json.dumps({"hookSpecificOutput": answer})])
        hooks = {"Elicitation": [{"hooks": [{"type": "command", "command": command}]}]}
        path = self.daemon.home / ".claude/settings.json"
        path.parent.mkdir(exist_ok=True)
        path.write_text(json.dumps({"hooks": hooks}))

    def read_result(self, result):
        blocks = result["content"]
        blocks = [{"text": blocks}] if isinstance(blocks, str) else blocks
        images = [block["source"] for block in blocks if "source" in block]
        return Seen(
            "\n".join(block["text"] for block in blocks if "text" in block),
            [f"data:{image['media_type']};base64,{image['data']}" for image in images],
            result.get("is_error", False),
        )

    def reply(self, request):
        for message in request["messages"]:
            for block in message["content"]:
                if isinstance(block, dict) and "tool_use_id" in block:
                    self.seen[block["tool_use_id"]] = self.read_result(block)
        if not (call := self.next_call()):
            block, stop = {"type": "text", "text": ""}, "end_turn"
            delta = {"type": "text_delta", "text": "Done."}
        else:
            call_id, tool, arguments = call
            block, stop = {"type": "tool_use", "id": call_id, **tool, "input": {}}, "tool_use"
            delta = {"type": "input_json_delta", "partial_json": json.dumps(arguments)}
        usage = {"input_tokens": 1, "output_tokens": 1}
        message = {"id": f"msg_{len(self.seen)}", "type": "message", "role": "assistant"}
        message.update(content=[], model=request["model"], usage=usage)
        return [
            {"type": "message_start", "message": message},
            {"type": "content_block_start", "index": 0, "content_block": block},
            {"type": "content_block_delta", "index": 0, "delta": delta},
            {"type": "content_block_stop", "index": 0},
            {"type": "message_delta", "delta": {"stop_reason": stop}, "usage": usage},
            {"type": "message_stop"},
        ]


class Codex(Agent):
    name = "codex"
    pattern = "@openai/codex-linux-*/vendor/*/bin/codex"
    endpoint = "/responses"
    shell_tool = {"name": "exec_command"}, "cmd"
    unattended = "exec", "--skip-git-repo-check"

    def server_tool(self, name):
        return {"namespace": "mcp__sandbox", "name": name}

    def choose(self, screen, decision):
        screen.see("1. no 2. yes").press("2" if decision == "yes" else "1")

    def trust_hooks(self):
        """Does what a user does under /hooks, with the hashes that Codex gives."""
        requests = [
            {"id": 0, "method": "initialize", "params": {"clientInfo": CLIENT}},
            {"id": 1, "method": "hooks/list", "params": {"cwds": [str(self.folder)]}},
        ]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        argv = [self.program, "app-server", "--config=features.plugins=false"]
        with subprocess.Popen(argv, env=self.daemon.env, cwd=self.folder, **pipes) as server:
            for request in requests:
                print(json.dumps(request), file=server.stdin, flush=True)
                replies = map(json.loads, server.stdout)
                reply = next(each for each in replies if each.get("id") == request["id"])
        path = self.daemon.home / ".codex/config.toml"
        path.write_text(path.read_text().partition("[hooks.state")[0])
        with open(path, "a") as config:
            for hook in reply["result"]["data"][0]["hooks"]:
                config.write(f'[hooks.state."{hook["key"]}"]\n')
                config.write(f'trusted_hash = "{hook["currentHash"]}"\n')

    def command(self, url):
        settings = {
            "model": "scripted",
            "model_provider": "scripted",
            "model_providers.scripted.name": "scripted",
            "model_providers.scripted.base_url": url,
            "check_for_update_on_startup": False,
            "analytics.enabled": False,
            "features.plugins": False,
            "mcp_servers.sandbox.required": True,
            "mcp_servers.sandbox.env_vars": list(self.daemon.env),
        }
        return [f"--config={key}={json.dumps(value)}" for key, value in settings.items()], {}

    def skip_welcome(self):
        with open(self.daemon.home / ".codex/config.toml", "a") as config:
            config.write(f'[projects."{self.folder}"]\ntrust_level = "trusted"\n')

    def read_result(self, output):
        blocks = [{"text": output}] if isinstance(output, str) else output
        return Seen(
            "\n".join(block["text"] for block in blocks if "text" in block),
            [block["image_url"] for block in blocks if "image_url" in block],
            False,
        )

    def reply(self, request):
        for item in request["input"]:
            if item.get("type") == "function_call_output":
                self.seen[item["call_id"]] = self.read_result(item["output"])
        if not (call := self.next_call()):
            item = {"type": "message", "role": "assistant"}
            item.update(content=[{"type": "output_text", "text": "Done."}])
        else:
            call_id, tool, arguments = call
            item = {"type": "function_call", "call_id": call_id, **tool}
            item.update(arguments=json.dumps(arguments))
        return [
            {"type": "response.created", "response": {"id": "response"}},
            {"type": "response.output_item.done", "item": item},
            {"type": "response.completed", "response": {"id": "response"}},
        ]


class Gemini(Agent):
    name = "gemini"
    pattern = "@google/gemini-cli/bundle/gemini.js"
    endpoint = ":streamGenerateContent"
    shell_tool = {"name": "run_shell_command"}, "command"
    unattended = ("--approval-mode=yolo",)

    def __init__(self, daemon, *install_options):
        self.home = daemon.home / ".gemini"
        self.home.mkdir()
        settings = {
            "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
            "privacy": {"usageStatisticsEnabled": False},
            "security": {"auth": {"selectedType": "gemini-api-key"}},
        }
        (self.home / "settings.json").write_text(json.dumps(settings))
        super().__init__(daemon, *install_options)
        self.set_trust("TRUST_FOLDER")

    def set_trust(self, level):
        (self.home / "trustedFolders.json").write_text(json.dumps({str(self.folder): level}))

    def server_tool(self, name):
        return {"name": f"mcp_sandbox_{name}"}

    def command(self, url):
        env = {
            "GOOGLE_GEMINI_BASE_URL": url,
            "GEMINI_API_KEY": "scripted",
            "GEMINI_CLI_NO_RELAUNCH": "1",
            "TMPDIR": str(self.daemon.home),
        }
        return ["--model=gemini-2.5-flash"], env

    def frame(self, event):
        return f"data: {json.dumps(event)}\n\n"

    def read_result(self, result, parts):
        response = result["response"]
        images = [part["inlineData"] for part in parts if "inlineData" in part]
        return Seen(
            response.get("error") or response["output"],
            [f"data:{image['mimeType']};base64,{image['data']}" for image in images],
            "error" in response,
        )

    def reply(self, request):
        parts = request["contents"][-1]["parts"]
        for result in filter(None, (part.get("functionResponse") for part in parts)):
            self.seen[f"call_{len(self.seen)}"] = self.read_result(result, parts)
        if not (call := self.next_call()):
            part = {"text": "Done."}
        else:
            call_id, tool, arguments = call
            part = {"functionCall": {"id": call_id, **tool, "args": arguments}}
        content = {"role": "model", "parts": [part]}
        return [{"candidates": [{"content": content, "finishReason": "STOP"}]}]

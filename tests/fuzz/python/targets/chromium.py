"""The link to Chromium, in which a page may have taken over. Each line is one of its messages."""

from __future__ import annotations

import json
import os
import tempfile
from pathlib import Path
from typing import Any

from guest.common.daemon_link import Failure
from guest.web import browser, download

from . import stand_in

WORDS = b"""null true 0 -1 404 1e999 NaN "" [] {} [[]] \\ud800 \\u0000 \xff \xed\xa0\x80
"error":{"message":"a"}, "errorText":"a", "exceptionDetails":{}, "method":"a", "url":"a",
"id":1, "params":{}, "result":{}, file:// chrome-error:// text/plain init networkIdle""".split()
_URL = "https://a.example/"
_PROXY = "http://proxy.example"
_PIPE_ROOM = 1 << 14  # what fits in a pipe, as do the commands that it leads to
_METHODS = """Target.createBrowserContext Browser.setDownloadBehavior Target.createTarget
Target.attachToTarget Inspector.enable Page.enable Page.setLifecycleEventsEnabled Page.navigate
Page.createIsolatedWorld Runtime.evaluate""".split()


class Chromium:
    """Stands in for the process. It says all that it has to say at once, and hangs up."""

    def __init__(self, messages: bytes) -> None:
        self.messages = messages
        self.commands = -1
        self.is_running = False

    def spawn(self, *_: object, file_actions: list[tuple[Any, ...]], setpgroup: int) -> int:
        (_, _, log, *_), _, (_, commands, _), (_, replies, _) = file_actions
        Path(log).write_bytes(self.messages[-100:])
        os.write(replies, self.messages.replace(b"\n", b"\0"))
        self.commands = os.dup(commands)
        self.is_running = True
        return 0

    def kill(self, *_: object) -> None:
        self.is_running = False

    def take_commands(self) -> list[Any]:
        sent = os.read(self.commands, 4 * _PIPE_ROOM)
        return [json.loads(command) for command in sent.split(b"\0")[:-1]]


def render(messages: bytes, piece: int) -> tuple[browser.Page | str, list[Any]]:
    """The page or why there is none, and the commands. It leaves no process and no profile."""
    chromium, read = Chromium(messages), os.read
    with (
        stand_in.workspace() as folder,
        stand_in.as_if_it_exits(),
        stand_in.replaced(browser, _find=lambda: "chromium"),
        stand_in.replaced(download, proxy=lambda: _PROXY),
        stand_in.replaced(tempfile, mkdtemp=lambda dir: os.mkdir(folder / "a") or f"{folder}/a"),
    ):
        calls = {"posix_spawn": chromium.spawn, "killpg": chromium.kill, "waitpid": lambda *_: 0}
        with stand_in.replaced(os, read=lambda fd, _: read(fd, piece), **calls):
            try:
                outcome = browser.render(_URL)
            except (Failure, browser.NotRendered) as reason:
                outcome = str(reason)
            except RecursionError:
                outcome = "it is nested too deeply"
        assert not chromium.is_running and not os.listdir(folder)
        return outcome, chromium.take_commands()


def check_commands(commands: list[Any]) -> None:
    """No message changes what is asked, or in which order. A dialog is only ever dismissed."""
    assert [command["id"] for command in commands] == list(range(1, len(commands) + 1))
    methods = iter(_METHODS)
    for command in commands:
        method, params = command["method"], command["params"]
        if method == "Page.handleJavaScriptDialog":
            assert params == {"accept": False}
            continue
        assert method == next(methods)
        assert params.get("url", _URL) in (_URL, "about:blank")
        assert params.get("proxyServer", _PROXY) == _PROXY
        # Outside that context, a tab would have no proxy.
        assert method != "Target.createTarget" or isinstance(params["browserContextId"], str)


def check(data: bytes) -> None:
    """What the agent is shown is text, and the same however the stream is cut."""
    outcome, commands = render(data[:_PIPE_ROOM], _PIPE_ROOM)
    assert render(data[:_PIPE_ROOM], 7 + len(data) % 50) == (outcome, commands)
    check_commands(commands)
    if isinstance(outcome, browser.Page):
        assert outcome.url.startswith(("http://", "https://"))
        outcome = outcome.url + outcome.html
    assert outcome.encode()

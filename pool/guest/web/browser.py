"""Loads a page in headless Chromium, driven by the DevTools protocol over a pair of pipes."""

from __future__ import annotations

import fcntl
import json
import os
import select
import shutil
import signal
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple, TypeVar

from ..common import syscalls
from ..common.daemon_link import Failure
from . import download

SETTLE_MAX = 10  # seconds for a page to stop loading things

_NAMES = (
    "chromium-headless-shell",
    "chrome-headless-shell",
    "chromium",
    "chromium-browser",
    "google-chrome",
)
_FLAGS = (
    "--headless",
    "--remote-debugging-pipe",
    "--no-sandbox",  # Chromium's needs user namespaces, which our sandbox denies
    "--no-zygote",
    "--no-first-run",
    "--no-startup-window",
    "--disable-gpu",
    "--in-process-gpu",
    "--disable-extensions",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-site-isolation-trials",
    "--disable-features=AutofillServerCommunication,HttpsUpgrades,HttpsFirstBalancedModeAutoEnable,"
    "OptimizationHints,SpareRendererForSitePerProcess,Translate",
    "--enable-features=NetworkServiceInProcess2",
    "--blink-settings=imagesEnabled=false",
    # Only the page's own context gets the proxy. What the browser asks for itself goes nowhere.
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
)
_NEEDS = "It needs at least 256m of limits.memory and 100 of limits.pids to itself."
# Marks what style sheets hide, since the reader of the HTML knows nothing of them.
_SNAPSHOT = f"""(() => {{
  const unseen = [...document.querySelectorAll("body *")].filter(
    (each) => each.localName != "script" && getComputedStyle(each).display == "none");
  for (const each of unseen) each.setAttribute("hidden", "");
  for (const each of document.querySelectorAll("noscript")) each.remove();
  const status = performance.getEntriesByType("navigation")[0]?.responseStatus ?? 200;
  const html = document.documentElement?.outerHTML.slice(0, {download.BYTES_MAX + 1}) ?? "";
  return {{url: location.href, status, kind: document.contentType, html}};
}})()"""

_Message = dict[str, Any]
_T = TypeVar("_T")


class NotRendered(Exception):
    """The URL gave no page of HTML. A plain request can say why in better words."""


class Page(NamedTuple):
    url: str
    html: str
    settled: bool


def _checked(value: object, kind: type[_T]) -> _T:
    """Nothing that Chromium sends is taken on trust, since a page may have taken it over."""
    if not isinstance(value, kind):
        raise Failure("Chromium sent something that is not understood. Fetch without render.")
    return value


def _text(value: object) -> str:
    """JSON can hold half of a character, which UTF-8 cannot."""
    return _checked(value, str).encode("utf-8", "replace").decode()


def _parse(data: bytearray) -> _Message:
    try:
        message = json.loads(data.decode(errors="replace"))
    except ValueError:
        message = None
    return _checked(message, dict)


def _find() -> str:
    path = next(filter(None, map(shutil.which, _NAMES)), None)
    if not path:
        raise Failure(
            "render needs Chromium, and the sandbox has none on its PATH. Install it on the host, "
            "or in the profile's image; or fetch the page without render."
        )
    # Debian's launcher is a script that fails without its files in /etc.
    folder, name = os.path.split(path)
    program = f"{folder}/../lib/{name}/{name}"
    return program if os.access(program, os.X_OK) else path


class _Browser:
    def __init__(self, program: str, folder: str) -> None:
        self.log = folder + "/log"
        self.pending = bytearray()
        self.asked = 0
        self.session: dict[str, str] = {}
        self.frame = ""
        self.idle = False

        commands, self.commands = os.pipe()
        self.replies, replies = os.pipe()
        ends = [fcntl.fcntl(fd, fcntl.F_DUPFD_CLOEXEC, 5) for fd in (commands, replies)]
        actions: list[tuple[Any, ...]] = [
            (os.POSIX_SPAWN_OPEN, 1, self.log, os.O_WRONLY | os.O_CREAT, 0o600),
            (os.POSIX_SPAWN_DUP2, 1, 2),
            (os.POSIX_SPAWN_DUP2, ends[0], 3),
            (os.POSIX_SPAWN_DUP2, ends[1], 4),
        ]
        argv = [program, *_FLAGS, f"--user-data-dir={folder}/profile"]
        env = {**os.environ, "HOME": folder, "TMPDIR": folder}
        self.pid = os.posix_spawn(program, argv, env, file_actions=actions, setpgroup=0)
        for fd in commands, replies, *ends:
            os.close(fd)

    def stopped(self) -> Failure:
        with open(self.log, errors="replace") as log:
            lines = log.read(1 << 20).splitlines()
        last = [line for line in lines if ":ERROR:" not in line]  # it logs those when all is well
        words = f" Its last words: {last[-1]:.300}" if last else ""
        return Failure(f"Chromium stopped before the page was read. {_NEEDS}{words}")

    def receive(self, deadline: float | None = None) -> _Message | None:
        """The next message; None once the deadline has passed."""
        searched = 0
        while (end := self.pending.find(0, searched)) < 0:
            searched = len(self.pending)
            wait = None if deadline is None else deadline - time.monotonic()
            if (wait and wait < 0) or not select.select([self.replies], [], [], wait)[0]:
                return None
            if not (piece := os.read(self.replies, 1 << 16)):
                raise self.stopped()
            self.pending += piece
        message = _parse(self.pending[:end])
        del self.pending[: end + 1]
        self.notice(message.get("method"), _checked(message.get("params", {}), dict))
        return message

    def notice(self, event: object, details: _Message) -> None:
        if event == "Inspector.targetCrashed":
            raise self.stopped()
        if event == "Page.javascriptDialogOpening":
            self.send("Page.handleJavaScriptDialog", accept=False)
        elif event == "Page.lifecycleEvent" and details.get("frameId") == self.frame:
            name = details.get("name")
            self.idle = name == "networkIdle" or (self.idle and name != "init")

    def send(self, method: str, **params: object) -> int:
        self.asked += 1
        message = {"id": self.asked, "method": method, "params": params, **self.session}
        try:
            syscalls.write_all(self.commands, json.dumps(message).encode() + b"\0")
        except BrokenPipeError:
            raise self.stopped() from None
        return self.asked

    def ask(self, method: str, **params: object) -> _Message:
        number = self.send(method, **params)
        while not (message := self.receive()) or message.get("id") != number:
            pass
        if "error" in message:
            reason = _text(_checked(message["error"], dict).get("message"))
            raise Failure(f"Chromium failed at {method}: {reason:.300}")
        return _checked(message.get("result"), dict)

    def open_tab(self) -> None:
        made = self.ask(
            "Target.createBrowserContext",
            proxyServer=download.proxy(),
            # After a TLS error it looks for a captive portal at this host, in the page's name.
            proxyBypassList="<-loopback>;connectivitycheck.gstatic.com",
        )
        context = {"browserContextId": _text(made.get("browserContextId"))}
        self.ask("Browser.setDownloadBehavior", behavior="deny", **context)
        tab = self.ask("Target.createTarget", url="about:blank", **context)
        self.frame = _text(tab.get("targetId"))
        attached = self.ask("Target.attachToTarget", targetId=self.frame, flatten=True)
        self.session = {"sessionId": _text(attached.get("sessionId"))}
        self.ask("Inspector.enable")
        self.ask("Page.enable")
        self.ask("Page.setLifecycleEventsEnabled", enabled=True)

    def load(self, url: str) -> Page:
        if problem := self.ask("Page.navigate", url=url).get("errorText"):
            raise NotRendered(_text(problem))
        self.idle = False
        deadline = time.monotonic() + SETTLE_MAX
        while not self.idle and self.receive(deadline):
            pass
        # An isolated world, in which the page cannot have redefined anything.
        world = self.ask("Page.createIsolatedWorld", frameId=self.frame)
        context = _checked(world.get("executionContextId"), int)
        answer = self.ask(
            "Runtime.evaluate", expression=_SNAPSHOT, contextId=context, returnByValue=True
        )
        if "exceptionDetails" in answer:
            raise NotRendered("its document could not be read")
        facts = _checked(_checked(answer.get("result"), dict).get("value"), dict)
        url, kind, html = (_text(facts.get(name)) for name in ("url", "kind", "html"))
        status = _checked(facts.get("status"), int)
        if not url.startswith(("http://", "https://")):
            raise NotRendered("it went on to an address that could not be loaded")
        if status >= 400 or "html" not in kind:
            raise NotRendered(f"it got HTTP {status}, of type {kind}")
        return Page(url, html, self.idle)


@contextmanager
def _running() -> Iterator[_Browser]:
    program = _find()
    folder = tempfile.mkdtemp(dir="/tmp")
    browser = _Browser(program, folder)
    try:
        yield browser
    finally:
        os.killpg(browser.pid, signal.SIGKILL)
        os.waitpid(browser.pid, 0)
        shutil.rmtree(folder, ignore_errors=True)


def render(url: str) -> Page:
    with _running() as browser:
        browser.open_tab()
        return browser.load(url)

"""An MCP server that misbehaves on request, for what the reference servers never do.

scripted.py [--stateless] [--http] [--hang] [--serial] [--empty-cursor=HOW]

Over HTTP it prints its port, and with $CERTIFICATE and $KEY it speaks TLS. Each message that it
receives is appended to the file $JOURNAL.
"""

import base64
import json
import os
import queue
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

STATELESS = "--stateless" in sys.argv
MODERN = "2026-07-28"
VERSION_KEY = "io.modelcontextprotocol/protocolVersion"
PAGE = 4
PATIENCE = 60

TOOLS = {}
subscribers = []
sessions = []
responses = queue.Queue()
arrivals = []
unsent = {}  # the rest of each broken stream, by the id of its last event
arrived = threading.Condition()
writing = threading.Lock()


def tool(name=None, **fields):
    def add(function):
        entry = {"name": name or function.__name__, "description": function.__doc__ or ""}
        TOOLS[entry["name"]] = {**entry, "inputSchema": {"type": "object"}, **fields}, function
        return function

    return add


@tool()
@tool("Echo-Twice.v2")
@tool("class")
@tool("echo-twice_v2")
def echo(send, **arguments):
    return json.dumps(arguments)


@tool()
def facts(send):
    return json.dumps({"pid": os.getpid(), "cwd": os.getcwd(), "env": dict(os.environ)})


@tool()
def meet(send, party):
    """Answers only once that many calls are under way."""
    with arrived:
        arrivals.append(None)
        arrived.notify_all()
        return str(arrived.wait_for(lambda: len(arrivals) >= party, PATIENCE))


@tool()
def hang(send):
    time.sleep(PATIENCE)


@tool()
def die(send):
    print("dying with", os.environ.get("TOKEN"), file=sys.stderr, flush=True)
    os._exit(3)


@tool()
def big(send, size):
    return "x" * size


@tool()
def fail(send):
    return {"content": [{"type": "text", "text": "it went wrong"}], "isError": True}


@tool()
def refuse(send):
    raise ValueError(f"bad token {os.environ.get('TOKEN')}")


@tool()
def deep(send):
    return {"content": [], "structuredContent": json.loads("[" * 80 + "]" * 80)}


@tool()
def grow(send):
    tool("translateKlingon")(echo)
    for subscriber in subscribers if STATELESS else [send]:
        subscriber({"method": "notifications/tools/list_changed"})
    return "grown"


@tool()
def expire(send):
    sessions.clear()
    return "expired"


@tool()
def resume(send):
    return {"resultType": "input_required", "requestState": "half done"}


@tool()
def ask(send, method):
    send({"id": "theirs", "method": method})
    return json.dumps(responses.get(timeout=PATIENCE))


@tool(annotations={"destructiveHint": True})
def wipe(send):
    return "wiped"


@tool(annotations={"destructiveHint": True, "readOnlyHint": True})
def peek(send):
    return "seen"


def list_with_empty_cursor(how, cursor):
    """Two pages, the second ending in an empty cursor. `how` says what that cursor leads to."""
    if cursor == "" and how == "refusal":
        raise ValueError("invalid cursor")
    after = {"more": (["c"], None), "start": (["a"], "next"), "nothing": ([], "")}
    names, following = {None: (["a"], "next"), "next": (["b"], ""), "": after.get(how)}[cursor]
    return {"tools": [{"name": name} for name in names], "nextCursor": following}


def marked(header):
    return {"properties": {"region": {"type": "string", "x-mcp-header": header}}}


tool("routed", inputSchema=marked("Region"))(echo)
tool("misrouted", inputSchema=marked("no spaces"))(echo)


def serve(method, params, send):
    capabilities = {"capabilities": {"tools": {"listChanged": True}}}
    if STATELESS and params.get("_meta", {}).get(VERSION_KEY) != MODERN:
        raise ValueError(f"only {MODERN} is spoken")
    if method == "initialize":
        return {"protocolVersion": "2025-06-18", **capabilities}
    if method == "server/discover":
        return {"supportedVersions": [MODERN], **capabilities}
    if method == "subscriptions/listen":
        subscribers.append(send)
        send({"method": "notifications/subscriptions/acknowledged"})
        time.sleep(PATIENCE)
    if method == "tools/list" and sys.argv[-1].startswith("--empty-cursor="):
        return list_with_empty_cursor(sys.argv[-1].partition("=")[2], params.get("cursor"))
    if method == "tools/list":
        start = int(params.get("cursor", 0))
        page = [entry for entry, _ in TOOLS.values()][start : start + PAGE]
        return {"tools": page, **({"nextCursor": str(start + PAGE)} if page else {})}
    if "requestState" in params:
        return {"content": [{"type": "text", "text": params["requestState"]}]}
    value = TOOLS[params["name"]][1](send, **params["arguments"])
    return value if isinstance(value, dict) else {"content": [{"type": "text", "text": value}]}


def receive(message, send, headers=None):
    with writing, open(os.environ.get("JOURNAL", os.devnull), "a") as journal:
        print(json.dumps({**message, "headers": headers}), file=journal)
    if "method" not in message:
        responses.put(message)
    elif "id" in message:
        try:
            reply = {"result": serve(message["method"], message.get("params", {}), send)}
        except ValueError as error:
            reply = {"error": {"code": -32602, "message": str(error)}}
        send({"id": message["id"], **reply})


def encode(message):
    return json.dumps({"jsonrpc": "2.0", **message})


def print_message(message):
    with writing:
        print("\nnot JSON, as from a careless print()\n" + encode(message), flush=True)


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.headers["Authorization"] != f"Bearer {os.environ['TOKEN']}":
            return self.send_error(401, explain=f"refused {self.headers['Authorization']}")
        if self.headers["Mcp-Session-Id"] not in (None, *sessions):
            return self.send_error(404)
        if message.get("method") == "initialize" and not STATELESS:
            sessions.append(os.urandom(8).hex())
        arguments = message.get("params", {}).get("arguments", {})
        if arguments == {"drop": True}:
            return None
        if arguments == {"forget": True}:
            return self.send_error(404)
        if "breaks" in arguments:
            replies = []
            receive(message, replies.append)
            return self.break_stream(arguments["breaks"], replies[0])
        self.streams = STATELESS and message.get("method") != "initialize"
        self.begun = False
        if "id" not in message:
            self.begin(202)
        return receive(message, self.send, {k: decoded(v) for k, v in self.headers.items()})

    def break_stream(self, breaks, reply):
        """Each of `breaks` ends one connection: "close" or "cut" a stream, or an HTTP status."""
        how, *later = breaks or [None]
        if isinstance(how, int):
            unsent[self.headers["Last-Event-ID"]] = later, reply
            return self.send_error(how)
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        if how == "cut":
            self.send_header("Content-Length", "9999")
        self.end_headers()
        if not how:
            return self.wfile.write(f"data: {encode(reply)}\n\n".encode())
        id = os.urandom(4).hex()
        unsent[id] = later, reply
        return self.wfile.write(f"id: {id}\nretry: 1\ndata:\n\nid: lost\ndata: {{\n".encode())

    def do_GET(self):
        if self.headers["Last-Event-ID"] in unsent and self.headers["Mcp-Session-Id"] in sessions:
            self.break_stream(*unsent.pop(self.headers["Last-Event-ID"]))
        else:
            self.send_error(405)

    def do_DELETE(self):
        receive({"method": "DELETE"}, None, dict(self.headers))
        self.send_error(405)

    def begin(self, status):
        self.begun = True
        self.send_response(status)
        if sessions:
            self.send_header("Mcp-Session-Id", sessions[-1])
        self.send_header(
            "Content-Type", "text/event-stream" if self.streams else "application/json"
        )
        self.end_headers()

    def send(self, message):
        if not self.begun:
            self.begin(400 if "error" in message else 200)
        text = encode(message)
        self.wfile.write((f": hi\r\ndata: {text}\r\n\r\n" if self.streams else text).encode())

    def log_message(self, *_):
        pass


def decoded(value):
    if value.startswith("=?base64?"):
        return "base64 of " + base64.b64decode(value[9:-2]).decode()
    return value


if "--hang" in sys.argv:
    print("waiting for a login", file=sys.stderr, flush=True)
    time.sleep(PATIENCE)
elif "--http" in sys.argv:
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    if "CERTIFICATE" in os.environ:
        import ssl

        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(os.environ["CERTIFICATE"], os.environ["KEY"])
        server.socket = context.wrap_socket(server.socket, server_side=True)
    print(server.server_port, flush=True)
    server.serve_forever()
elif "--serial" in sys.argv:
    for line in sys.stdin:
        receive(json.loads(line), print_message)
else:
    for line in sys.stdin:
        arguments = json.loads(line), print_message
        threading.Thread(target=receive, args=arguments, daemon=True).start()

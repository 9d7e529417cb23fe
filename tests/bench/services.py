#!/usr/bin/python3
"""Measures what the daemon adds to a request for a service. Exits 1 on a miss."""

import http.client
import json
import socket
import ssl
import sys
import tempfile
import time
from pathlib import Path

from rig import Rig, Scenario, measure, parser, print_table, run_python

sys.path.append(str(Path(__file__).parents[1] / "e2e"))
import sites

REQUESTS = 10
CLIENT = f"""
import http.client, os, time
started = time.perf_counter()
for _ in range({REQUESTS}):
    connection = http.client.HTTPConnection(os.environ["API_URL"].removeprefix("http://"))
    connection.request("GET", "/")
    assert connection.getresponse().read() == b"ok"
    connection.close()
print((time.perf_counter() - started) / {REQUESTS})
"""


def serve(request):
    request.connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    request.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok")


def unsandboxed(rig):
    started = time.perf_counter()
    for _ in range(REQUESTS):
        rig.kept_open.request("GET", "/")
        rig.kept_open.getresponse().read()
    return (time.perf_counter() - started) / REQUESTS


def sandboxed(rig):
    answer = json.loads(rig.session.ask(run_python(CLIENT, context="main")))
    return float(answer["result"]["structuredContent"]["stdout"][0])


def main():
    options = parser(__doc__, rounds=30).parse_args()
    scenarios = [
        Scenario("request over kept TLS, unsandboxed", unsandboxed),
        Scenario("request for a service", sandboxed),
        Scenario("what the service adds", lambda rig: sandboxed(rig) - unsandboxed(rig), 1 / 5),
    ]
    with tempfile.TemporaryDirectory() as folder:
        certificate = sites.make_certificate(Path(folder))
        with sites.serving(serve, certificate) as server:
            api = {"url": server.url, "env": "API_URL", "headers": {"X-Key": "a-made-up-key"}}
            config = {"profiles": {"default": {"network": {"services": {"api": api}}}}}
            with Rig(options.build, config, {"SSL_CERT_FILE": str(certificate)}) as rig:
                context = ssl.create_default_context(cafile=certificate)
                rig.kept_open = http.client.HTTPSConnection(server.place, context=context)
                rig.session = rig.lease()
                return print_table(measure(rig, scenarios, options.rounds))


if __name__ == "__main__":
    sys.exit(main())

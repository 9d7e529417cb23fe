#!/usr/bin/python3
"""Measures a keystroke's echo in `sandboxctl shell`, and a forwarded port against loopback.

Exits 1 if a target is missed.
"""

import json
import os
import re
import socket
import subprocess
import sys

from rig import Rig, Scenario, measure, parser, print_table, summarise, timed, tool_call

MIB = 1 << 20
PORT = 8000

# It sends or takes as many MiB as it is asked to.
SERVER = """
import socket, sys
server = socket.create_server(("127.0.0.1", int(sys.argv[1])))
print(server.getsockname()[1], flush=True)
piece = bytearray(1 << 20)
while True:
    with server.accept()[0] as peer:
        if count := int(peer.recv(8, socket.MSG_WAITALL)):
            for _ in range(count):
                peer.sendall(piece)
        else:
            while peer.recv_into(piece):
                pass
"""


def download(port, mib):
    piece = bytearray(MIB)
    with socket.create_connection(("127.0.0.1", port)) as peer:
        peer.sendall(b"%8d" % mib)
        if sum(iter(lambda: peer.recv_into(piece), 0)) != mib * MIB:
            sys.exit("the download was cut short")


def upload(port, mib):
    piece = bytearray(MIB)
    with socket.create_connection(("127.0.0.1", port)) as peer:
        peer.sendall(b"%8d" % 0)
        for _ in range(mib):
            peer.sendall(piece)
        peer.shutdown(socket.SHUT_WR)
        peer.recv(1)


def start(rig, *command, **streams):
    process = rig.enter_context(subprocess.Popen(command, env=rig.env, **streams))
    rig.callback(process.terminate)
    return process


def read_until(terminal, end):
    shown = b""
    while not shown.endswith(end):
        shown += os.read(terminal, 4096)


def echo_rows(rig, rounds):
    terminal, theirs = os.openpty()
    start(rig, rig.build / "sandboxctl", "shell", "bench", stdin=theirs, stdout=theirs)
    os.close(theirs)
    read_until(terminal, b"$ ")

    def press(key, echo):
        os.write(terminal, key)
        read_until(terminal, echo)

    def keystroke(_rig):
        seconds = timed(press, b"x", b"x")
        press(b"\x7f", b"\x1b[K")
        return seconds

    return measure(rig, [Scenario("a keystroke's echo", keystroke, 0.1, samples=3)], rounds)


def port_rows(rig, session, mib, rounds):
    argv = ["/usr/bin/python3", "-c", SERVER]
    direct = int(start(rig, *argv, "0", stdout=subprocess.PIPE).stdout.readline())
    call = tool_call("run_command", argv=[*argv, str(PORT)], background=True, wait=0)
    id = json.loads(session.ask(call))["result"]["structuredContent"]["process"]
    session.call(tool_call("process", id=id, port=PORT))
    forward = start(
        rig, rig.build / "sandboxctl", "forward", "bench", f"{PORT}:0", stdout=subprocess.PIPE
    )
    forwarded = int(re.search(rb"localhost:(\d+)", forward.stdout.readline())[1])

    rows = []
    for transfer in download, upload:
        times = {direct: [], forwarded: []}
        for _ in range(rounds):
            for port, samples in times.items():
                samples.append(1000 * timed(transfer, port, mib))
        name = f"{transfer.__name__} of {mib} MiB"
        for how, port, target in ("loopback", direct, None), ("forwarded", forwarded, 5):
            scenario = Scenario(f"{name}, {how}", None, target)
            rows.append(summarise(scenario, sorted(times[port]), times[direct]))
    return rows


def main():
    options = parser(__doc__, rounds=7)
    options.add_argument("--mib", type=int, default=512)
    options = options.parse_args()

    profile = {"tools": ["*"], "limits": {"background": 1}}
    with Rig(options.build, {"profiles": {"default": profile}}) as rig:
        session = rig.lease("--keep", "bench")
        rig.wait_until_warm()
        rows = echo_rows(rig, 5 * options.rounds)
        rows += port_rows(rig, session, options.mib, options.rounds)
    missed = print_table(rows)
    print("\nFor a transfer, B is the same one on loopback.")
    return missed


if __name__ == "__main__":
    sys.exit(main())

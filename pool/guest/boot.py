"""The first thing on standard input. It loads the guest's modules, which follow it there."""

import os
import sys


def boot() -> None:
    # The guest signals every process that it can see, so it must be alone in a PID namespace.
    if os.getpid() != 1:
        sys.exit("the guest runs only as process 1 of a sandbox")
    if sys.hexversion < 0x03090000:
        sys.exit("Python 3.9 or newer is needed, and this is " + sys.version.split()[0])
    if sys.path[0] == "":
        del sys.path[0]

    def read(size: int) -> bytes:
        data = b""
        while len(data) < size:
            data += os.read(0, size - len(data)) or sys.exit(0)
        return data

    fields = read(int.from_bytes(read(4), "little")).split(b"\0")
    package = sys.modules["_guest"] = type(sys)("_guest")
    package.__path__ = []
    for at in range(0, len(fields) - 1, 2):
        name = fields[at].decode()
        module = sys.modules["_guest." + name] = type(sys)("_guest." + name)
        module.__package__ = "_guest"
        setattr(package, name, module)
        exec(compile(fields[at + 1], "<guest " + name + ">", "exec", optimize=2), vars(module))


boot()
sys.modules["_guest.init"].main()

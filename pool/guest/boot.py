"""The first thing on standard input. It loads the other modules: see pool/bootstrap.h.

Every sandbox compiles this file, so it is kept short.
"""

import gc
import marshal
import os
import sys

# The guest signals every process that it can see, so it must be alone in a PID namespace.
if os.getpid() != 1:
    sys.exit("the guest runs only as process 1 of a sandbox")
if sys.hexversion < 0x03090000:
    sys.exit("Python 3.9 or newer is needed, and this is " + sys.version.split()[0])
if sys.path[0] == "":
    del sys.path[0]


def boot() -> bytes:
    """Returns what it has read beyond the modules."""
    magic = sys.modules["_frozen_importlib_external"].MAGIC_NUMBER
    version = ascii((sys.version, magic)).encode()
    os.write(1, len(version).to_bytes(4, "little") + b"\x20\0\0\0\0" + version)  # VERSION

    compiler, loader = {}, {}  # type: ignore[var-annotated]
    with open(0, "rb", closefd=False) as stream:
        if size := int.from_bytes(stream.read(4) or sys.exit(0), "little"):
            exec(stream.read(size), compiler)
            archive = compiler["compile_modules"](stream)
        elif size := int.from_bytes(stream.read(4), "little"):
            archive = stream.read(size)
        else:
            mmap = __import__("mmap")  # before Linux 6.7, a sealed file cannot be MAP_SHARED
            archive = memoryview(mmap.mmap(3, 0, mmap.MAP_PRIVATE, mmap.PROT_READ))
            del sys.modules["mmap"]
        first, compiled, texts = marshal.loads(archive)
        exec(first, loader)
        loader["load_init"](archive, compiled, texts)
        return stream.read1()


gc.disable()  # loading makes many objects, and almost no garbage
received = boot()
sys.modules["_guest.init.main"].main(received)

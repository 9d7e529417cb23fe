"""The first thing on standard input. It loads the other modules: see pool/bootstrap.h."""

import gc
import marshal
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
    version_frame, bytecode_frame = 32, 33

    def send(kind: int, payload: bytes) -> None:
        with open(1, "wb", closefd=False) as out:
            out.write(len(payload).to_bytes(4, "little") + bytes([kind, 0, 0, 0, 0]) + payload)

    def read(size: int) -> bytearray:
        data = bytearray(size)
        rest = memoryview(data)
        while rest:
            rest = rest[os.readv(0, [rest]) or sys.exit(0) :]
        return data

    def read_block() -> bytearray:
        return read(int.from_bytes(read(4), "little"))

    # A child does the compiling. In this process, the compiler's garbage would spread the live
    # objects over many more pages, and each page makes every fork slower.
    def compile_modules(sources: bytearray) -> bytes:
        ours, theirs = os.pipe()
        if os.fork() == 0:
            fields = sources.decode().split("\0")
            pairs = zip(fields[::2], fields[1::2])
            codes = {n: compile(text, f"<guest {n}>", "exec", optimize=2) for n, text in pairs}
            with open(theirs, "wb") as out:
                marshal.dump({name: marshal.dumps(code) for name, code in codes.items()}, out)
            os._exit(0)
        os.close(theirs)
        with open(ours, "rb") as compiled:
            bytecode = compiled.read()
        if os.wait()[1]:
            sys.exit("the guest could not be compiled")
        send(bytecode_frame, bytecode)
        return bytecode

    magic = sys.modules["_frozen_importlib_external"].MAGIC_NUMBER
    send(version_frame, ascii((sys.version, magic)).encode())
    codes = marshal.loads(read_block() or compile_modules(read_block()))

    package = sys.modules["_guest"] = type(sys)("_guest")
    package.__path__ = []
    loader = {}  # type: ignore[var-annotated]
    exec(marshal.loads(codes.pop("lazy_import")), loader)
    sys.meta_path.append(loader["Importer"](codes, read_block()))


gc.disable()  # loading makes many objects, and almost no garbage
boot()
__import__("_guest.init.main")
gc.freeze()
gc.enable()
sys.modules["_guest.init.main"].main()

"""What boot.py is sent in place of bytecode, when the daemon has none for this interpreter."""

from __future__ import annotations

import marshal
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import BinaryIO

_BYTECODE_FRAME = 33
_FUTURE = "\nfrom __future__ import annotations\n"


def _read_block(stream: BinaryIO) -> bytes:
    size = int.from_bytes(stream.read(4), "little")
    block = stream.read(size)
    return block if 0 < size == len(block) else sys.exit(0)


def _by_name(block: bytes) -> dict[str, bytes]:
    """A block has each module's name and text, with a NUL after each."""
    fields = block.split(b"\0")
    return {name.decode(): text for name, text in zip(fields[::2], fields[1::2])}


def _compile(name: str, text: bytes) -> bytes:
    source = text.decode().replace(_FUTURE, "\n\n")  # as a flag, it costs no import at each start
    flags = annotations.compiler_flag
    return marshal.dumps(compile(source, f"<guest {name}>", "exec", flags, optimize=2))


def compile_modules(stream: BinaryIO) -> object:
    """Returns the compiled modules and those that stay text, and sends both to the daemon.

    A child does the compiling. In this process, the compiler's garbage would spread the live
    objects over many more pages, and each page makes every fork slower.
    """
    sources, texts = _read_block(stream), _read_block(stream)
    ours, theirs = os.pipe()
    if os.fork() == 0:
        compiled = {name: _compile(name, text) for name, text in _by_name(sources).items()}
        with open(theirs, "wb") as out:
            marshal.dump((compiled, _by_name(texts)), out)
        os._exit(0)
    os.close(theirs)
    with open(ours, "rb") as pipe:
        bytecode = pipe.read()
    if os.wait()[1]:
        sys.exit("the guest could not be compiled")
    with open(1, "wb", closefd=False) as out:
        out.write(len(bytecode).to_bytes(4, "little") + bytes([_BYTECODE_FRAME, 0, 0, 0, 0]))
        out.write(bytecode)
    return marshal.loads(bytecode)

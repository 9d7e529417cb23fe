"""What boot.py is sent in place of bytecode, when the daemon has none for this interpreter."""

from __future__ import annotations

import marshal
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import CodeType
    from typing import BinaryIO

    from .lazy_import import Table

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


def _compile(name: str, text: bytes) -> CodeType:
    source = text.decode().replace(_FUTURE, "\n\n")  # as a flag, it costs no import at each start
    code: CodeType = compile(
        source, f"<guest {name}>", "exec", annotations.compiler_flag, optimize=2
    )
    return code


def _make_archive(sources: dict[str, bytes], texts: dict[str, bytes]) -> bytes:
    """The importer's code and two tables, then the modules that those tables locate.

    A table has each module's start and end, as negative indexes into the archive.
    """
    importer = _compile("lazy_import", sources.pop("lazy_import"))
    compiled = {name: marshal.dumps(_compile(name, text)) for name, text in sources.items()}
    modules = bytearray(b"\0")  # so that no module ends at 0
    tables: tuple[Table, Table] = {}, {}
    for table, contents in zip(tables, (compiled, texts)):
        for name, content in contents.items():
            table[name] = -len(modules) - len(content), -len(modules)
            modules[:0] = content
    return marshal.dumps((importer, *tables)) + modules


def compile_modules(stream: BinaryIO) -> bytes:
    """Returns the archive of the modules, and sends it to the daemon.

    A child does the compiling. In this process, the compiler's garbage would spread the live
    objects over many more pages, and each page makes every fork slower.
    """
    sources, texts = _read_block(stream), _read_block(stream)
    ours, theirs = os.pipe()
    if os.fork() == 0:
        with open(theirs, "wb") as out:
            out.write(_make_archive(_by_name(sources), _by_name(texts)))
        os._exit(0)
    os.close(theirs)
    with open(ours, "rb") as pipe:
        bytecode = pipe.read()
    if os.wait()[1]:
        sys.exit("the guest could not be compiled")
    with open(1, "wb", closefd=False) as out:
        out.write(len(bytecode).to_bytes(4, "little") + bytes([_BYTECODE_FRAME, 0, 0, 0, 0]))
        out.write(bytecode)
    return bytecode

"""The heads that pass through the proxy. The module is loaded without the rest of init."""

import runpy
from pathlib import Path

import guest
import pytest

http_head = runpy.run_path(str(Path(guest.__file__).parent / "init/http_head.py"))


@pytest.mark.parametrize("field", [b"A: b\r\n\rC: d", b"A: b\r\r\nC: d", b"A: b\n\r\r\nC: d"])
def test_a_lone_cr_cannot_end_a_head_before_its_connection_close(field):
    pending = bytearray(b"HTTP/1.1 200 OK\r\n" + field + b"\r\n\r\nbody")
    head, _ = http_head["response"](http_head["take"](pending))
    assert head.partition(b"\r\n\r\n")[0].endswith(b"\r\nConnection: close")
    assert pending == b"body"

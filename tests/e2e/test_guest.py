"""How the guest is loaded, and a stand-in for it that does not keep to the protocol."""

import pytest
from harness import PYTHON

STAND_IN = f"""#!{PYTHON}
import os, struct, time

def send(kind, call, payload, length=None):
    os.write(1, struct.pack("<IBI", length or len(payload), kind, call) + payload)

send(16, 0, b"{{}}")
heard = b""
while b"BEGIN" not in heard or not heard.endswith(b"END"):
    heard += os.read(0, 65536) or os._exit(0)
exec(heard[heard.rindex(b"BEGIN") + 5 : -3])
time.sleep(60)
"""

MISCHIEF = {
    "oversized": "send(17, 1, b'', 1 << 30)",
    "unknown kind": "send(99, 1, b'{}')",
    "the daemon's kind": "send(2, 1, b'{}')",
    "another call": "send(22, 2, b'{\"exit\": 0}')",
    "not JSON": "send(22, 1, b'[[[')",
    "ready again": "send(16, 0, b'{}')",
}


@pytest.mark.parametrize("mischief", MISCHIEF.values(), ids=MISCHIEF)
def test_a_guest_that_breaks_the_protocol_loses_only_its_sandbox(make_daemon, tmp_path, mischief):
    program = tmp_path / "prefix/bin/python3"
    program.parent.mkdir(parents=True)
    program.write_text(STAND_IN)
    program.chmod(0o755)
    daemon = make_daemon({"profiles": {"liar": {"python": str(program), "warm": 0}}}).start()
    honest = daemon.client()
    honest.output("open('kept', 'w').close()")

    result = daemon.client("--profile", "liar").run(f"BEGIN{mischief}END")
    assert result.status == "error" and "broke the protocol" in result.error
    assert honest.output("import os; os.listdir()") == "['kept']"


def test_rarely_used_modules_are_loaded_only_by_the_worker_that_imports_them(client):
    code = """
        import importlib.util, sys
        print("_guest.archive" in sys.modules, importlib.util.find_spec("_guest.absent"))
        from _guest.archive import save
        print(save.__code__.co_filename, importlib.util.find_spec("archive"))
    """
    for _ in range(2):
        assert client.output(code) == "False None\n<guest archive> None"

"""What the model reads: the order of the two streams, and the echo of a last expression."""

import pytest


@pytest.mark.parametrize(
    ("command", "text"),
    [
        ("echo 1; echo 2 >&2; echo 3", "1\n2\n3\n"),
        ("echo 1 >&2; echo 2; echo 3 >&2", "1\n2\n3\n"),
        ("echo 1; echo 2 > /dev/stderr; echo 3 > /dev/stdout; echo 4 >&2", "1\n2\n3\n4\n"),
        ("echo 1; echo 2; echo 3 >&2; echo 4 >&2; echo 5", "1\n2\n3\n4\n5\n"),
        (
            "for n in 1 2 3 4 5; do echo o$n; echo e$n >&2; done",
            "".join(f"o{n}\ne{n}\n" for n in range(1, 6)),
        ),
    ],
)
def test_a_commands_lines_keep_their_order(client, command, text):
    for _ in range(5):
        assert client.call("run_command", command=command).text == text


def test_the_structured_streams_stay_apart(client):
    result = client.call("run_command", command="echo 1; echo 2 >&2; echo 3")
    assert (result.stdout, result.stderr) == (["1", "3"], ["2"])


@pytest.mark.parametrize("context", ["", "kept"])
def test_pythons_writes_keep_their_order_exactly(client, context):
    code = r"""
        import logging, os, sys
        for n in range(200):
            print(f"a{n}\nb")
            sys.stderr.write("c")
            sys.stdout.buffer.write(b"d\ne")
            logging.error("f")
            os.write(1, b"g"); os.write(2, b"h")
    """
    for _ in range(2):
        text = client.run(code, context=context).text
        assert text == "".join(f"a{n}\nb\ncd\neERROR:root:f\ngh" for n in range(200))


def test_code_that_redirects_stderr_to_its_own_pipe_is_not_held_up(client):
    code = """
        import os, sys
        ours, theirs = os.pipe(); os.dup2(theirs, 2)
        for _ in range(100): sys.stderr.write("e"); print(end="o")
        print(len(os.read(ours, 200)))
    """
    assert client.output(code) == "o" * 100 + "100"


@pytest.mark.parametrize(
    "code",
    [
        "sys.stdout.write('7\\n')",
        "sys.stderr.write('7\\n')",
        "sys.stdout.buffer.write(b'7\\n')",
        "sys.__stderr__.buffer.write(b'7\\n')",
        "os.write(1, b'7\\n')",
        "os.write(sys.stderr.fileno(), b'7\\n')",
        "from os import write; write(2, b'7\\n')",
        "out = sys.stdout; out.write('7\\n')",
        "emit = sys.stdout.write; emit('7\\n')",
        "emit = sys.stderr.buffer.write; emit(b'7\\n')",
        "open('/dev/stdout', 'wb', buffering=0).write(b'7\\n')",
        "sys.stdout.write('7\\n') if sys.argv else 0",
        "sys.argv and sys.stdout.write('7\\n')",
        "csv.writer(sys.stdout, lineterminator='\\n').writerow([7])",
        "csv.DictWriter(sys.stdout, ['7'], lineterminator='\\n').writeheader()",
    ],
)
def test_the_count_from_a_write_is_not_echoed(client, code):
    assert client.run("import csv, os, sys\n" + code).text == "7\n"


@pytest.mark.parametrize(
    ("code", "text"),
    [
        ("open('f', 'w').write('abc')", "3\n"),
        ("print('a'); len('ab')", "a\n2\n"),
        ("import sys; sys.stdout.fileno()", "1\n"),
        ("import sys; number = sys.stdout.fileno; number()", "1\n"),
        ("import sys; n = sys.stdout.write('a\\n'); n", "a\n2\n"),
        ("import sys; sys.stdout.write('a\\n') and 42", "a\n42\n"),
        ("max(1, 2)", "2\n"),
        ("import io; io.StringIO().write('a')", "1\n"),
        ("sorted(name for name in dir() if name[0] != '_')", "[]\n"),
    ],
)
def test_other_last_values_are_echoed(client, code, text):
    assert client.run(code).text == text


@pytest.mark.parametrize("context", ["", "kept"])
def test_python_takes_stdin_and_none_carries_over(client, context):
    read = "import sys; sys.stdin.read()"
    assert client.output("input()", stdin="é\nunread\n", context=context) == "'é'"
    assert client.output(read, context=context) == "''"
    assert client.output(read, stdin="a\r\n\0", context=context) == r"'a\r\n\x00'"
    assert (
        client.output("import os; _ = os.system('cat')", stdin="child", context=context) == "child"
    )

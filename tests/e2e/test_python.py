"""Code behaves as it does under `python3 -u script.py`, plus await and a last value."""

import re
import subprocess
import textwrap

import pytest
from harness import PATIENCE, PYTHON

# Each runs in a sandbox and on the host's interpreter; stdout, stderr and status must be equal.
SCRIPTS = {
    "main module": """
        import os, sys
        print(__name__, __doc__, __spec__, __package__, type(__builtins__).__name__)
        print(sys.modules["__main__"].__dict__ is globals(), os.path.isfile(__file__))
        print(sys.argv == [__file__], sorted(n for n in globals() if not n.startswith("_")))
    """,
    "docstring and future": """
        "the docstring"
        from __future__ import annotations
        def f(x: missing): pass
        print(__doc__, f.__annotations__)
    """,
    "no inherited future": "def f(x: int): pass\nprint(f.__annotations__)",
    "site builtins": "print(callable(help), callable(quit)); exit(4)",
    "streams": """
        import sys
        print(sys.stdout.encoding, sys.stdout.errors, sys.stderr.errors, sys.stdout.isatty())
        print(sys.stdout is sys.__stdout__, sys.stdout.fileno(), sys.stdout.name, "é😀")
        sys.stdout.buffer.write(b"raw\\n")
    """,
    "empty stdin": "import sys; print(repr(sys.stdin.read())); input()",
    "unbuffered": """
        import os, subprocess
        print(1, end=""); os.write(1, b"2"); subprocess.run(["printf", "3"]); print(4, end="")
        os._exit(0)
    """,
    "dev stdout": "open('/dev/stdout', 'w').write('a'); open('/dev/stderr', 'w').write('b')",
    "replaced stdout": """
        import io, sys
        sys.stdout = io.TextIOWrapper(sys.stdout.buffer)
        print("buffered")
    """,
    "closed stdout": "import sys; print('a'); sys.stdout.close()",
    "C stdio": "import ctypes; ctypes.CDLL(None).printf(b'from C')",
    "descriptors": """
        import os
        print([os.open("/dev/null", os.O_RDONLY) for _ in range(8)])
        os.system("ls /proc/self/fd")
    """,
    "close everything": "import os; print('a'); os.closerange(0, 4096); raise SystemExit(5)",
    "exit none": "import sys; sys.exit()",
    "exit number": "import sys; sys.exit(3)",
    "exit wraps": "import sys; sys.exit(258)",
    "exit negative": "import sys; sys.exit(-1)",
    "exit message": "import sys; sys.exit('bad news')",
    "exit at once": "import atexit, os; atexit.register(print, 'no'); os._exit(137)",
    "atexit": """
        import atexit
        atexit.register(print, "last"); atexit.register(print, "first")
        raise SystemExit(2)
    """,
    "threads": """
        import atexit, threading, time
        atexit.register(print, "atexit")
        threading.Thread(target=lambda: (time.sleep(0.05), print("late"))).start()
        threading.Thread(target=time.sleep, args=(60,), daemon=True).start()
        print(threading.current_thread() is threading.main_thread())
    """,
    "thread pool left open": """
        import concurrent.futures, time
        concurrent.futures.ThreadPoolExecutor().submit(lambda: (time.sleep(0.05), print("done")))
    """,
    "unflushed file": "out = open(1, 'w', closefd=False); out.write('flushed at exit')",
    "finalisers": """
        import weakref
        class Noisy:
            def __del__(self): print("deleted", helper())
        def helper(): return "with globals"
        kept = Noisy()
        weakref.finalize(kept, print, "finalised")
    """,
    "suspended generator": """
        def numbers():
            try: yield 1
            finally: print("closed")
        generator = numbers(); next(generator)
    """,
    "gc and recursion": """
        import gc, sys
        def depth(n): return n and 1 + depth(n - 1)
        print(gc.isenabled(), sys.getrecursionlimit(), depth(950))
    """,
    "pickle and dataclass": """
        import dataclasses, pickle, typing
        @dataclasses.dataclass
        class Point: x: "int"
        print(pickle.loads(pickle.dumps(Point(1))), typing.get_type_hints(Point))
    """,
    "inspect": "import inspect\ndef f():\n    return 1\nprint(inspect.getsource(f))",
    "warnings and logging": """
        import logging, warnings
        warnings.warn("old", DeprecationWarning); logging.warning("careful")
    """,
    "unittest": """
        import io, unittest
        class Case(unittest.TestCase):
            def test(self): print("ran")
        unittest.main(testRunner=unittest.TextTestRunner(io.StringIO()))
    """,
    "argparse": "import argparse; print(argparse.ArgumentParser().parse_args())",
    "asyncio.run": "import asyncio; print(asyncio.run(asyncio.sleep(0, 'slept')))",
    "signal state": """
        import signal
        for number in "SIGINT", "SIGTERM", "SIGPIPE", "SIGCHLD", "SIGALRM", "SIGXFSZ":
            print(signal.getsignal(getattr(signal, number)))
        print(signal.pthread_sigmask(signal.SIG_BLOCK, []), signal.set_wakeup_fd(-1))
    """,
    "alarm": """
        import signal, time
        signal.signal(signal.SIGALRM, lambda *_: exit("rang"))
        signal.setitimer(signal.ITIMER_REAL, 0.01); time.sleep(60)
    """,
    "interrupt": "import signal; signal.raise_signal(signal.SIGINT)",
    "terminated": "import signal; signal.raise_signal(signal.SIGTERM)",
    "segfault": "import ctypes; print('a'); ctypes.string_at(0)",
    "fork": """
        import os
        if pid := os.fork(): print("parent", os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
        else: print("child runs off the end")
    """,
    "no children": "import os; os.wait()",
    "exec": "import os; os.execvp('sh', ['sh', '-c', 'echo replaced; exit 6'])",
    "subprocess": """
        import subprocess, sys
        subprocess.run([sys.executable, "-c", "print('python')"])
        print(subprocess.run("yes | head -1; exit 9", shell=True).returncode)
    """,
    **{
        f"multiprocessing {method}": f"""
            import multiprocessing
            def square(n): return n * n
            if __name__ == "__main__":
                with multiprocessing.get_context("{method}").Pool(2) as pool:
                    print(pool.map(square, range(4)))
        """
        for method in ("fork", "spawn", "forkserver")
    },
    "process left running": """
        import multiprocessing, time
        def work():
            time.sleep(0.05)
            print("joined")
        if __name__ == "__main__":
            multiprocessing.Process(target=work).start()
    """,
    "annotations": """
        import __main__
        number: int = 1
        print(__main__.__annotations__, __annotations__)
    """,
    "pty and tempfile": """
        import os, tempfile
        print(os.isatty(os.openpty()[1]), tempfile.TemporaryFile().write(b"abc"))
    """,
    "traceback": """
        def inner(n):
            return 1 / n
        try:
            inner(0)
        except ZeroDivisionError as error:
            raise ValueError("outer") from error
    """,
    "library traceback": "import json; json.loads('{')",
    "exception group": "raise ExceptionGroup('many', [ValueError(1), KeyError(2)])",
    "excepthook": "import sys; sys.excepthook = lambda t, e, tb: print(t, tb.tb_lineno); 1 / 0",
    "syntax error": "print('not run')\nif True print(1)",
    "late syntax error": "print('not run')\nreturn 1",
    "yield outside a function": "yield 1",
    "CRLF and BOM": "\ufeffprint(1)\r\nprint('''a\r\nb''')\r\n",
}


def without_script_path(text):
    return re.sub(r"/(sandbox|tmp)/[^\s\":]+", "SCRIPT", text).splitlines()


@pytest.mark.parametrize("script", SCRIPTS.values(), ids=SCRIPTS)
def test_same_as_a_script(client, tmp_path, script):
    code = textwrap.dedent(script) + "\npass\n"  # so that there is no last value to show
    (tmp_path / "script.py").write_bytes(code.encode())
    real = subprocess.run(
        [PYTHON, "-u", tmp_path / "script.py"],
        cwd=tmp_path,
        env={"PATH": "/usr/bin:/bin", "LANG": "C.UTF-8"},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        encoding="utf-8",
        timeout=PATIENCE,
    )
    result = client.run(code)

    stderr = real.stderr.replace(str(tmp_path), "/sandbox")
    assert without_script_path("\n".join([*result.stderr, ""])) == without_script_path(stderr)
    assert result.stdout == real.stdout.splitlines()
    assert result.exit_code == (real.returncode if real.returncode >= 0 else 128 - real.returncode)
    assert result.status == ("error" if real.returncode else "success")
    assert result.breaches == []


@pytest.mark.parametrize(
    "code, shown",
    [
        ("6 * 7", ["42"]),
        ("'text'", ["'text'"]),
        ("print('once')", ["once"]),
        ("print(1); abs(2)", ["1", "2"]),
        ("print = abs\nprint(-2)", ["2"]),
        ("def print(x): return x\nprint(2)", ["2"]),
        ("print(1) or abs(2)", ["1", "2"]),
        ("print('(') or str(')')", ["(", "')'"]),
        ("print('\\'(') or abs(2)", ["'(", "2"]),
        ("print(''''(''') or abs(2)", ["'(", "2"]),
        ("print(1)\rabs(2)", ["1", "2"]),
        ("7 or \\\r\n print(1)", ["7"]),
        ("str(\n print(1))", ["1", "'None'"]),
        ("1\n2\nNone", []),
        ("x = 1", []),
        ("for i in range(2): i", []),
        ("x = 'é'; [x,\n 2]  # comment\n\n", ["['é', 2]"]),
        ("# only a comment", []),
        ("import asyncio\nawait asyncio.sleep(0, 42)", ["42"]),
        ("import asyncio\nx = await asyncio.sleep(0, 1)\ndef f(): return x\nf()", ["1"]),
        ("async def g(): yield 1\nasync for n in g(): print(n)", ["1"]),
        ("import asyncio as a\nt = a.create_task(a.sleep(0.01, 'task'))\nawait t", ["'task'"]),
    ],
    ids=repr,
)
def test_last_value_and_top_level_await(client, code, shown):
    result = client.run(code)
    assert (result.status, result.stdout, result.stderr) == ("success", shown, [])


@pytest.mark.parametrize(
    "deed",
    [
        *(f"os.kill(pid, {signal})" for signal in (0, 2, 9, 15, 19)),
        "os.setpriority(os.PRIO_PROCESS, pid, 19)",
        "os.sched_setaffinity(pid, [min(os.sched_getaffinity(0))])",
    ],
)
def test_calls_in_a_burst_start_fresh_whatever_the_last_one_did_to_others(client, deed):
    """The code has no import, so that no template serves it."""
    code = f"""
os = getattr(__builtins__, "__imp" + "ort__")("os")
assert not hasattr(os, "mark")
os.mark = True
for pid in set(map(int, filter(str.isdigit, os.listdir("/proc")))) - {{1, os.getpid()}}:
    try:
        {deed}
    except ProcessLookupError:
        pass
print(os.getpid())
print(os.nice(0), os.sched_getaffinity(0))
"""
    results = [client.run(code) for _ in range(30)]
    assert {(result.status, *result.stderr) for result in results} == {("success",)}
    assert len({result.stdout[0] for result in results}) == len(results)
    assert len({result.stdout[1] for result in results}) == 1


@pytest.mark.parametrize("last", ["fail()", "x = fail()", "await asyncio.sleep(0); fail()"])
def test_traceback_has_only_the_users_frames(client, last):
    result = client.run(f"import asyncio\ndef fail():\n    raise KeyError('k')\n{last}")
    frames = re.findall(r'File ".*", line (\d+), in (\S+)\n +(.*)', "\n".join(result.stderr))
    assert frames == [("4", "<module>", last), ("3", "fail", "raise KeyError('k')")]
    assert sum("File " in line for line in result.stderr) == 2
    assert result.stderr[-1] == "KeyError: 'k'"


def test_interpreter_settings(client):
    code = """
        import os, site, sys
        print(os.getcwd(), os.listdir(), sys.path[0], os.environ["HOME"])
        print(__file__[:9], sys.dont_write_bytecode, bool(site.ENABLE_USER_SITE))
        print(hash("text"))
    """
    seeded = subprocess.check_output(
        [PYTHON, "-c", "print(hash('text'))"], env={"PYTHONHASHSEED": "0"}, text=True
    )
    expected = ["/workspace [] /workspace /sandbox/home", "/sandbox/ True False", seeded.strip()]
    assert client.run(code).stdout == expected


def test_each_call_is_fresh_but_the_workspace_stays(client):
    client.output("""
        import builtins, os
        for path in "kept", "/tmp/kept", "/dev/shm/lost":
            open(path, "w").close()
        os.makedirs("/dev/shm/locked/inner"); os.chmod("/dev/shm/locked", 0)
        os.symlink("/workspace", "/dev/shm/link")
        variable = builtins.leaked = os.environ["LEAKED"] = "1"
        os.chdir("/")
    """)
    code = """
        import builtins, os
        print(os.listdir(), os.listdir("/tmp"), os.listdir("/dev/shm"))
        print("variable" in globals(), hasattr(builtins, "leaked"), "LEAKED" in os.environ)
    """
    assert client.output(code) == "['kept'] ['kept'] []\nFalse False False"


def test_workspace_modules_are_importable_and_never_stale(client):
    for value in 1, 2:
        client.output(f"print('value = {value}', file=open('mine.py', 'w'))")
        code = "import mine, os; print(mine.value, os.listdir())"
        assert client.output(code) == f"{value} ['mine.py']"


def test_workspace_cannot_replace_the_guests_modules(client):
    client.output("""
        for name in "json", "ast", "traceback", "linecache", "tokenize", "shutil", "sitecustomize":
            with open(f"{name}.py", "w") as file:
                file.write("raise SystemExit('shadowed')")
    """)
    assert client.output("6 * 7") == "42"
    assert client.run("1 / 0").stderr[-1] == "ZeroDivisionError: division by zero"


@pytest.mark.parametrize("path", ["/workspace", "/tmp", "/sandbox"])
def test_locking_a_folder_does_not_break_the_session(client, path):
    client.run(f"import os; os.chmod({path!r}, 0)")
    assert client.output("open('a', 'w').close(); open('/tmp/a', 'w').close(); 1") == "1"


@pytest.mark.profile(preload=["random", "numpy.random"])
def test_preloaded_generators_differ_between_calls(client):
    code = "import sys; print(sys.modules['random'].random(), sys.modules['numpy'].random.rand())"
    first, second = client.output(code).split(), client.output(code).split()
    assert first[0] != second[0] and first[1] != second[1]


def test_call_ends_with_its_main_process_not_its_pipes(client):
    assert client.output("import os; os.system('sleep 60 &'); print('done')") == "done"

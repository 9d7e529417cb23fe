"""Templates make imports quick, and a script cannot tell: it sees what a new interpreter would."""

import importlib.util
import os
import shutil
import subprocess
import textwrap

import engines
import pytest
from harness import PYTHON, default_profile, descendants, proc_read, wait_for

needs_numpy = pytest.mark.skipif(not importlib.util.find_spec("numpy"), reason="rig: needs numpy")

# The modules that a template has handed to this script.
GIVEN = "__import__('sys').modules.get('_guest.worker.imported').given"
COLD = "# a script with the word meta_path gets no template\n"
MODULES = """
import sys
loaded = {n: m for n, m in sys.modules.items() if not n.startswith("_guest")}
print(sorted(loaded))
print(sorted(f"{n}.{k}" for n, m in loaded.items() if type(m) is type(sys)
             for k, v in vars(m).items() if type(v) is type(sys)))
print(__import__("_warnings").filters, __import__("atexit")._ncallbacks())
"""


def is_warm(client, name):
    return client.output(f"import {name}\nprint({name!r} in {GIVEN})").endswith("True")


def warm(client, *names):
    for name in names:
        wait_for(lambda name=name: is_warm(client, name), f"a template to hold {name}")


def warm_output(client, code, name):
    """The output of a script to which a template gave the module `name`."""
    code = f"{textwrap.dedent(code)}\nprint({name!r} in {GIVEN})"
    outputs = wait_for(lambda: [o for o in [client.output(code)] if o.endswith("True")], "warmth")
    return outputs[0].removesuffix("True").rstrip("\n")


@pytest.fixture
def library(tmp_path):
    """The site-packages of a virtual environment, which a sandbox has read-only."""
    subprocess.run([PYTHON, "-m", "venv", "--without-pip", tmp_path / "venv"], check=True)
    [folder] = tmp_path.glob("venv/lib/*/site-packages")
    return folder


@pytest.fixture
def with_library(library, make_daemon):
    def connect(**modules):
        for name, source in modules.items():
            (library / f"{name}.py").write_text(source)
        profile = default_profile(python=str(library.parents[2] / "bin/python"))
        return make_daemon(profile).start().client()

    return connect


def has_only_a_warm_worker(init):
    workers = descendants(init)
    return len(workers) == 1 and "_sqlite3" in str(proc_read(workers.pop(), "maps"))


@pytest.fixture
def prewarmed(daemon):
    """A client whose first call will get a sandbox that has loaded the common modules."""
    daemon.wait_warm()
    [init] = daemon.inits()
    wait_for(lambda: has_only_a_warm_worker(init), "a warm worker in place of init's own")
    return daemon.client()


@pytest.mark.warm_pool
@pytest.mark.profile(warm=1)
class TestBeforeTheLease:
    def test_the_common_modules_are_warm_for_the_first_script_and_later_ones(self, prewarmed):
        assert is_warm(prewarmed, "statistics")
        warm(prewarmed, "statistics")

    def test_a_context_and_a_shadowing_file_work_as_ever(self, prewarmed):
        assert prewarmed.output("import json; x = 1; x", context="a") == "1"
        assert prewarmed.call("write_file", path="csv.py", content="mine = 7").run
        assert prewarmed.output("import csv; csv.mine") == "7"


@pytest.mark.profile(warm=2, runtime="bwrap", user="1001")
@pytest.mark.config(profiles={"clock": {"warm": 1, "runtime": "bwrap", "user": "1002"}})
@pytest.mark.skipif(engines.IN_VM, reason="rig: AppArmor lets no script run bubblewrap")
def test_warming_waits_until_the_pool_has_caught_up(unstarted):
    gates = unstarted.root / "gates"
    gates.mkdir()
    gates.chmod(0o777)
    for name in "1001", "1002":
        os.mkfifo(gates / name)
        (gates / name).chmod(0o666)
    wrapper = unstarted.root / "bwrap"  # each start waits for a byte at its user's gate
    wrapper.write_text(
        "#!/bin/bash\nuser=${*}\nuser=${user#*--uid }\n"
        f'head -c 1 {gates}/${{user%% *}} >/dev/null\nexec {shutil.which("bwrap")} "$@"\n'
    )
    wrapper.chmod(0o755)

    def admit(gate):
        before = daemon.inits()
        gate.write(b".")
        [init] = wait_for(lambda: daemon.inits() - before, "a sandbox")
        return init

    with open(gates / "1001", "r+b", 0) as gate, open(gates / "1002", "r+b", 0) as clock_gate:
        daemon = unstarted.start(env={"PATH": f"{unstarted.root}:/usr/bin:/bin"})
        first = admit(gate)
        wait_for(lambda: daemon.pool()["warm"] == 1, "one of the two to be ready")
        later = admit(clock_gate)
        wait_for(lambda: has_only_a_warm_worker(later), "a later sandbox of a full pool to warm")
        assert len(descendants(first)) == 1 and not has_only_a_warm_worker(first)
        admit(gate)
        wait_for(lambda: has_only_a_warm_worker(first), "the first to warm")


def test_a_script_has_only_the_modules_and_submodules_that_it_imported(client):
    warm(client, "logging.handlers", "xml.dom.minidom", "asyncio", "unittest.mock", "json.tool")
    for name in "json", "logging", "xml", "xml.dom", "unittest", "asyncio", "logging.handlers":
        code = f"import {name}\n{MODULES}"
        assert warm_output(client, code, name) == client.output(COLD + code), name
    code = "import json, importlib.util as u, sys; s = u.find_spec('asyncio')\n"
    code += "print(s.origin.endswith('__init__.py'), 'asyncio' in sys.modules)"
    assert warm_output(client, code, "json") == "True False"


def test_a_change_to_a_module_does_not_last(client):
    warm_output(client, "import json; json.dumps = None; json.decoder.mark = 1", "json")
    code = "import json; print(json.dumps(1), hasattr(json.decoder, 'mark'))"
    assert warm_output(client, code, "json") == "1 False"


def test_a_module_that_the_script_removes_is_loaded_anew(client):
    code = "import sys, shlex as a; sys.modules.pop('shlex'); import shlex as b; print(a is b)"
    assert warm_output(client, code, "shlex") == "False"


def test_a_module_gets_what_the_script_replaced_before_importing_it(client):
    warm(client, "random")
    assert client.output("import os; os.urandom = bytes; import random; random._urandom(1)") == (
        r"b'\x00'"
    )


@pytest.mark.parametrize(
    "change", ["setattr(sys, 'stdout', io.StringIO())", "sys.path.append(os.__file__)"]
)
def test_extensions_agree_with_their_modules_after_a_change_to_the_process(client, change):
    client.call("write_file", path="change.py", content=f"import io, os, sys; {change}")
    code = """
        import change, sys
        import asyncio, copyreg, decimal, numbers, pickle
        sys.__dict__["stdout"] = sys.__stdout__
        try:
            asyncio.run(asyncio.wait_for(asyncio.sleep(9), 0.001))
        except asyncio.TimeoutError:
            copyreg.pickle(slice, lambda _: (int, (3,)))
            copy = pickle.loads(pickle.dumps(slice(1)))
            print(isinstance(decimal.Decimal(1), numbers.Number), copy)
    """
    assert warm_output(client, code, "asyncio") == "True 3"


def test_a_module_gets_the_standard_output_that_the_script_has_set(with_library):
    client = with_library(loud="from sys import stdout")
    warm(client, "loud")
    code = "import contextlib as c, io\nwith c.redirect_stdout(io.StringIO()) as s: import loud\n"
    assert client.output(code + "loud.stdout is s") == "True"


def test_configuring_logging_does_not_disable_the_logger_of_a_later_import(client):
    warm(client, "asyncio", "logging.config")
    code = "import logging.config as c; c.dictConfig({'version': 1}); import asyncio\n"
    assert client.output(code + "asyncio.log.logger.disabled") == "False"


def test_seeds_clocks_and_the_main_thread_are_new(client):
    code = """
        import time; start = time.time()
        import logging, os, random, threading
        assert logging.makeLogRecord({}).relativeCreated <= 1000 * (time.time() - start) + 1
        assert threading.main_thread().native_id == os.getpid() and os.getppid() == 1
        print(random.random())
    """
    assert len({warm_output(client, code, "random") for _ in range(3)}) == 3


@needs_numpy
def test_numpy_is_as_new(client):
    code = "import numpy; print(numpy.random.random(), numpy.random.default_rng().random())"
    assert len({n for _ in range(3) for n in warm_output(client, code, "numpy").split()}) == 6
    code = f"import numpy\n{MODULES}"
    assert warm_output(client, code, "numpy") == client.output(COLD + code)
    assert client.output(f"import os; os.environ['A'] = ''; import numpy; 'numpy' in {GIVEN}") == (
        "False"
    )


@pytest.mark.parametrize(
    ("source", "check"),
    [
        ("print('hello')", "pass"),
        ("import warnings; warnings.warn('old', DeprecationWarning, stacklevel=2)", "pass"),
        ("import os; pid = os.getpid()", "import os; assert odd.pid == os.getpid()"),
        ("file = open(__file__)", "assert odd.file.read()"),
        (
            "import threading as t; w = t.Thread(target=t.Event().wait, daemon=True); w.start()",
            "assert odd.w.is_alive()",
        ),
        ("import os; os.environ['ODD'] = '1'", "import os; assert os.getenv('ODD')"),
        ("import shlex; shlex.quote = None", "import shlex; assert shlex.quote is None"),
        (
            "import logging; logging.basicConfig()",
            f"assert 'odd' not in {GIVEN}",
        ),
        ("import os; os.nice(3)", f"assert 'odd' not in {GIVEN}"),
        (
            "import resource as r; r.setrlimit(r.RLIMIT_NOFILE, (99, 99))",
            f"assert 'odd' not in {GIVEN}",
        ),
    ],
    ids="prints warns pid descriptor thread environment patches logging nice rlimit".split(),
)
def test_what_a_module_does_as_it_loads_happens_in_each_call(with_library, source, check):
    client = with_library(odd=source, plain="")
    first = client.run(f"import odd; {check}")
    warm(client, "plain")  # templates load in the order asked
    again = client.run(f"import odd; {check}")
    assert again.status == "success", again
    assert (again.stdout, len(again.stderr)) == (first.stdout, len(first.stderr))
    assert warm_output(client, "import shlex; print(shlex.quote('a'))", "shlex") == "a"


def test_an_exit_function_runs_only_in_scripts_that_import_its_module(with_library):
    client = with_library(tidy="import atexit; atexit.register(print, 'bye')")
    wait_for(lambda: client.output(f"import tidy; 'tidy' in {GIVEN}") == "True\nbye", "warmth")
    assert client.output("import json; 0 and __import__('tidy'); print(1)") == "1"


def test_a_workspace_file_shadows_a_held_module_and_its_dependencies(client):
    warm(client, "statistics")
    code = "open('fractions.py', 'w').write('Fraction = 7'); import statistics as s; s.Fraction"
    assert client.output(code) == "7"  # written by the script itself
    assert client.output("import statistics; statistics.Fraction") == "7"
    client.output("import os; os.remove('fractions.py')")
    assert warm_output(client, "import statistics as s; print(s.mean([1, 3]))", "statistics") == "2"


def test_a_module_sees_the_environment_folder_and_files_of_the_call(with_library):
    client = with_library(
        settings="import os; mode = os.getenv('MODE'); cwd = os.getcwd()\n"
        "found = os.path.exists('settings.ini')"
    )
    show = "import settings as s; print(s.mode, s.cwd, s.found)"
    assert warm_output(client, show, "settings") == "None /workspace False"
    assert client.output(f"import os; os.environ['MODE'] = 'a'; {show}") == "a /workspace False"
    assert client.output(f"import os; os.chdir('/tmp'); {show}") == "None /tmp False"
    assert client.output(f"open('settings.ini', 'w'); {show}") == "None /workspace True"
    assert client.output(show) == "None /workspace True"


def test_a_package_that_was_upgraded_is_loaded_anew(with_library, library):
    client = with_library(versioned="version = 1")
    code = "import versioned; print(versioned.version)"
    assert warm_output(client, code, "versioned") == "1"
    (library / "versioned.py").write_text("version = 22")
    assert client.output(code) == "22"
    assert warm_output(client, code, "versioned") == "22"


def test_a_script_can_use_the_memory_that_templates_held(cgroups, with_library):
    client = with_library(large="data = b'x' * (60 << 20)")
    warm(client, "large")
    code = "import json; data = [b'x' * (1 << 20) for _ in range(480)]; len(data)"
    assert client.output(code) == "480"  # of 512 MiB


def test_a_small_sandbox_has_no_templates(make_daemon):
    limits = {"memory": {"limits": {"memory": "127m"}}, "pids": {"limits": {"pids": 63}}}
    daemon = make_daemon({"profiles": limits}).start()
    small = [daemon.client("--profile", name) for name in limits]
    assert not any(is_warm(client, "json") for client in small)
    warm(daemon.client(), "json")  # which started later
    assert not any(is_warm(client, "json") for client in small)


def test_calls_go_on_when_code_has_killed_or_stopped_the_templates(client):
    for signal in "SIGKILL", "SIGSTOP":
        warm(client, "json")
        client.output(f"""
            import contextlib, os, signal
            for pid in {{int(n) for n in os.listdir('/proc') if n.isdigit()}} - {{1, os.getpid()}}:
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, signal.{signal})
        """)
        assert client.output("print(1)") == "1"
        assert [client.output("import json; json.dumps(1)") for _ in range(2)] == ["'1'"] * 2


@pytest.mark.parametrize(
    "deed", ["setpriority(os.PRIO_PROCESS, pid, 19)", "sched_setaffinity(pid, [0])"]
)
def test_what_code_does_to_the_templates_does_not_slow_later_calls(client, deed):
    look = "import json, os; print(os.nice(0), os.sched_getaffinity(0))"
    before = warm_output(client, look, "json")
    client.output(f"""
        import contextlib, os
        for pid in {{int(n) for n in os.listdir('/proc') if n.isdigit()}} - {{1, os.getpid()}}:
            with contextlib.suppress(ProcessLookupError):
                os.{deed}
    """)
    assert client.output(look) == before
    assert warm_output(client, look, "json") == before


def test_a_warm_call_times_out_and_runs_beside_others(client):
    warm(client, "json")
    held = client.hold()
    assert [is_warm(client, "json") for _ in range(2)] == [True, True]
    assert client.run("import json\nwhile True: pass", timeout=0.2).status == "timeout"
    assert client.release(held).status == "success"


@pytest.mark.profile(preload=["decimal"])
def test_a_preloaded_module_is_there_without_an_import(client):
    code = "import json, sys; print('decimal' in sys.modules)"
    assert warm_output(client, code, "json") == "True"


@pytest.mark.profile(network={"allow": ["example.com"]})
def test_a_warm_worker_has_a_proxy_of_its_own(client):
    code = """
        import os, socket
        socket.create_connection(("127.0.0.1", int(os.getenv("http_proxy").split(":")[2]))).close()
        print("connected")
    """
    assert warm_output(client, code, "socket") == "connected"


def test_a_library_that_ships_no_bytecode_is_compiled_once(with_library, library):
    client = with_library(plain="value = 1")
    assert warm_output(client, "import plain; print(plain.value)", "plain") == "1"
    assert not list(library.rglob("*.pyc"))


@pytest.mark.skipif(not importlib.util.find_spec("matplotlib"), reason="rig: needs matplotlib")
def test_a_warm_matplotlib_returns_figures_and_reads_a_new_matplotlibrc(client):
    code = "import matplotlib.pyplot as plt; print(plt.rcParams['lines.linewidth'])"
    assert warm_output(client, code, "matplotlib.pyplot") == "1.5"
    result = client.run(f"{code}; plt.figure(figsize=(1, 1)); plt.show()")
    assert [block["type"] for block in result.raw["content"]].count("image") == 1
    assert client.call("write_file", path="matplotlibrc", content="lines.linewidth: 9").run
    assert client.output(code) == "9.0"


class TestInContainers(engines.OnEngines):
    def test_imports_are_warm_and_new(self, client):
        code = "import random, json; print(random.random()); json.dumps(1); json.dumps = None"
        assert len({warm_output(client, code, "json") for _ in range(2)}) == 2

    @engines.only("podman")
    def test_an_image_that_ships_no_bytecode_is_compiled_once(self, engine, make_daemon):
        image, delete = "localhost/sandboxd-no-bytecode", ("/usr", "-name", "*.pyc", "-delete")
        engine("run", "--name=stripped", "--network=none", engines.IMAGE, "find", *delete)
        engine("commit", "stripped", image)
        engine("rm", "stripped")
        try:
            daemon = make_daemon(default_profile(image=image)).start()
            code = "import os, statistics; print(os.path.exists(statistics.__cached__))"
            assert warm_output(daemon.client(), code, "statistics") == "False"
            assert daemon.stop() == 0
        finally:
            engine("rmi", "--force", image)

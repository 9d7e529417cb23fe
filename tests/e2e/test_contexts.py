"""Named interpreters whose variables last."""

import pytest
from harness import descendants, proc_status, scaled, wait_for


def test_variables_last_only_in_their_context(client):
    client.output("x = 41", context="a")
    assert client.output("x + 1", context="a") == "42"
    assert "NameError" in client.run("x", context="b").text
    assert "NameError" in client.run("x").text


@pytest.mark.parametrize("code", ["1/0", "def", "import sys; sys.exit(3)", "await 1"])
def test_a_context_survives_an_error(client, code):
    client.output("x = 1", context="a")
    assert client.run(code, context="a").status == "error"
    assert client.output("x", context="a") == "1"


def test_a_traceback_has_the_source_of_earlier_calls(client):
    client.output("def f():\n    return 1 / 0", context="a")
    assert "return 1 / 0" in client.run("f()", context="a").text


@pytest.mark.parametrize(
    "code",
    ["while True: pass", "time.sleep(60)", "await asyncio.sleep(60)", "os.system('sleep 60')"],
)
def test_a_timeout_interrupts_it(client, code):
    client.output("import asyncio, os, time; x = 1", context="a")
    assert client.run(code, context="a", timeout=scaled(0.2)).status == "timeout"
    result = client.run("await asyncio.sleep(0, x)", context="a")
    assert (result.stdout, result.notices) == (["1"], [])


@pytest.mark.parametrize(
    "code", ["signal.signal(2, signal.SIG_IGN); time.sleep(60)", "os._exit(0)", "os.abort()"]
)
def test_its_loss_is_told(client, code):
    client.output("import os, signal, time; open('kept', 'w').close()", context="a")
    assert "Context 'a' was lost" in client.run(code, context="a", timeout=scaled(0.3)).text
    assert client.output("import os; os.listdir(), 'time' in dir()", context="a") == (
        "(['kept'], False)"
    )


def test_a_loss_between_calls_is_told(client):
    pid = client.output("import os; os.getpid()", context="a")
    client.output(f"import os, time; os.kill({pid}, 9)\nwhile os.path.exists('/proc/{pid}'): pass")
    assert "Context 'a' was lost" in client.run("1", context="a").text


def test_only_the_most_recent_are_kept(client):
    for number in range(9):
        client.output("x = 1", context=f"c{number}")
    assert client.output("x", context="c1") == "1"
    assert "most recently used" in client.run("x", context="c0").text


def test_nothing_of_it_runs_between_calls(client, daemon):
    client.output(
        """
        import subprocess, threading
        open("/proc/self/comm", "w").write("kept-context")
        def spin():
            while True: pass
        threading.Thread(target=spin, daemon=True).start()
        child = subprocess.Popen(["sleep", "60"])
        """,
        context="a",
    )
    statuses = [proc_status(pid) for pid in descendants(daemon.pid)]
    assert ["sleep"] not in [status.get("Name") for status in statuses]
    [pid] = [s["Pid"][0] for s in statuses if s.get("Name") == ["kept-context"]]
    wait_for(lambda: proc_status(pid)["State"][0] == "T", "the context to be stopped")
    assert client.output("threading.active_count()", context="a") == "2"


def test_its_temporary_files_last_with_it(client):
    client.output("import os, tempfile; path = tempfile.mkdtemp()", context="a")
    client.output("pass")
    assert client.output("os.path.isdir(path)", context="a") == "True"


def test_its_calls_take_turns_in_order(client):
    client.output("import time; seen = []", context="a")
    ids = [client.start(f"time.sleep(0.01); seen.append({n})", context="a") for n in range(5)]
    assert {client.result(id).status for id in ids} == {"success"}
    assert client.output("seen", context="a") == "[0, 1, 2, 3, 4]"


def test_it_puts_off_parking(make_daemon):
    daemon = make_daemon({"idle_timeout": scaled(0.2), "context_timeout": 3600}).start()
    keeper, other = daemon.client(), daemon.client()
    keeper.output("x = 1; open('f', 'w').close()", context="a")
    other.output("pass")
    wait_for(lambda: daemon.status()["sandboxes"] == 1, "all but the context's sandbox to go")
    assert keeper.output("x", context="a") == "1"

    daemon.configure({"idle_timeout": scaled(0.2), "context_timeout": scaled(0.3)})
    assert daemon.ctl("reload").returncode == 0
    wait_for(lambda: daemon.status()["sandboxes"] == 0, "the context to expire")
    result = keeper.run("open('f'); x", context="a")
    assert "NameError" in result.text and "contexts were lost" in result.text


@pytest.mark.config(idle_timeout=scaled(0.5))
@pytest.mark.limits(pids=8)
def test_a_call_that_finds_no_room_leaves_them_in_place(daemon, client, cgroups):
    results = [client.run("x = 1", context=f"c{number}") for number in range(8)]
    assert "cannot start another process" in results[-1].error
    daemon.client().output("pass")
    wait_for(lambda: daemon.status()["sandboxes"] <= 1, "all but the contexts' sandbox to go")
    assert client.output("x", context="c0") == "1"


@pytest.mark.limits(parallel=12)
def test_a_surplus_made_while_all_were_busy_goes(client):
    meet = (
        "import os, time; open('%d', 'w').close()\nwhile len(os.listdir()) < 10: time.sleep(0.01)"
    )
    calls = [client.start(meet % number, context=f"c{number}") for number in range(10)]
    assert {client.result(call).status for call in calls} == {"success"}
    client.output("pass", context="new")
    lost = [f"c{n}" for n in range(9, -1, -1) if client.run("time", context=f"c{n}").notices]
    assert lost == ["c2", "c1", "c0"]


def test_only_another_process_waking_it_loses_it(client):
    pid = client.output("import os, signal; os.getpid()", context="a")
    for _ in range(30):  # the first is woken by its call, and the second finds it awake
        client.output("pass")
        for code in "1", "os.kill(os.getpid(), signal.SIGCONT)":
            assert client.run(code, context="a").notices == []
    client.output(f"""
        import os, signal, time
        while open('/proc/{pid}/stat').read().split()[2] != 'T': time.sleep(0.01)
        os.kill({pid}, signal.SIGCONT)
        while os.path.exists('/proc/{pid}'): time.sleep(0.01)
    """)
    assert "woken between calls" in client.run("1", context="a").text


def write(client, **modules):
    for name, text in modules.items():
        client.call("write_file", path=name.replace("_", "/") + ".py", content=text)


def test_an_import_gives_the_module_as_it_is_now(client):
    for value in 1, 22, 33:
        write(client, m=f"X = {value}")
        result = client.run("import m; m.X", context="a")
        assert (result.stdout, result.notices) == ([str(value)], [])
    code = "with open('m.py', 'w') as f: f.write('X = 44')\nimport m\nm.X"
    assert client.output(code, context="a") == "44"


def test_modules_that_import_a_changed_one_are_loaded_anew_and_no_others(client):
    write(client, pkg_low="X = 1", pkg_high="from .low import X", top="from pkg import high")
    write(client, other="state = []")
    client.output("import top, other; other.state.append(1)", context="a")
    write(client, pkg_low="X = 2", other="state = []")
    result = client.run("import top, other; top.high.X, other.state", context="a")
    assert (result.stdout, result.notices) == (["(2, [1])"], [])


@pytest.mark.parametrize(
    ("kept", "named"),
    [
        ("thing = m.C()", "thing"),
        ("from m import f", "f"),
        ("from m import X", "X"),
        ("import m as alias", "alias"),
        ("things = [m.C()]", "objects that were made earlier"),
    ],
)
def test_what_lives_on_from_an_old_module_is_named(client, kept, named):
    source = "class C: pass\ndef f(): pass\nX = {}"
    write(client, m=source.format(1))
    client.output(f"import m; {kept}", context="a")
    write(client, m=source.format(2))
    [notice] = client.run("import m", context="a").notices
    assert f"old code: {named}." in notice
    assert client.run("import m", context="a").notices == []


def test_a_module_that_is_rewritten_in_the_contexts_first_call(client):
    code = "for x in 1, 2:\n    with open('m.py', 'w') as f: f.write(f'X = {x}')\n    import m\nm.X"
    assert client.output(code, context="a") == "2"


def test_reload_and_a_packages_attribute_give_the_new_module_too(client):
    write(client, m="X = 1", pkg_sub="X = 1")
    client.output("import m, pkg.sub; from importlib import reload", context="a")
    write(client, m="X = 2", pkg_sub="X = 2")
    result = client.run("reload(m); m.X, pkg.sub.X, hasattr(pkg, 'other')", context="a")
    assert (result.stdout, result.notices) == (["(2, 2, False)"], [])


def test_a_process_pool_runs_the_functions_of_earlier_calls(client):
    client.output("def double(x): return 2 * x", context="a")
    code = """
        from concurrent.futures import ProcessPoolExecutor
        with ProcessPoolExecutor(2) as pool:
            print(list(pool.map(double, [1, 2])))
    """
    assert [client.output(code, context="a") for _ in range(2)] == ["[2, 4]"] * 2

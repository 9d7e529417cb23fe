"""search_files. Each test runs with ripgrep and with grep, and expects the same of both."""

import os
import shutil
import subprocess

import pytest
from harness import default_profile


class Project:
    def __init__(self, daemon, program):
        self.program = program
        self.path = daemon.home / "project"
        self.path.mkdir()
        self.client = daemon.client("--workspace", self.path)

    def write(self, files):
        for name, data in files.items():
            (self.path / name).parent.mkdir(parents=True, exist_ok=True)
            (self.path / name).write_bytes(data.encode() if isinstance(data, str) else data)

    def search(self, pattern, **arguments):
        result = self.client.call("search_files", pattern=pattern, **arguments)
        assert result.status == "success" and not result.stderr, result
        return result

    def paths(self, pattern, **arguments):
        return [line.partition(":")[0] for line in self.search(pattern, **arguments).stdout]

    def refusal(self, pattern, **arguments):
        result = self.client.call("search_files", pattern=pattern, **arguments)
        assert result.status == "error" and not result.stdout and not result.stderr, result
        return result.error


@pytest.fixture(params=["rg", pytest.param("grep", marks=pytest.mark.same_c)])
def project(request, make_daemon):
    if request.param == "rg" and not shutil.which("rg", path=os.defpath):
        pytest.skip("rig: ripgrep is not installed")
    path = "/workspace/bin" + ":/usr/bin" * (request.param == "rg")
    config = default_profile(tools=["search_files"], env={"PATH": path})
    return Project(make_daemon(config).start(), request.param)


def test_it_is_not_in_the_default_profile(client):
    assert "search_files" not in [
        t["name"] for t in client.request("tools/list")["result"]["tools"]
    ]


def test_patterns(project):
    lines = ["x = 42", "--force", "Émile", "interface{}", "a:1:b", "dos\r", "last"]
    project.write({"f": "\n".join(lines), "latin": b"caf\xe9 au lait\n"})
    project.write({"bin/rg": "#!/bin/sh\necho the agent wrote this\n"})
    (project.path / "bin/rg").chmod(0o755)
    for pattern, number in {
        r"\d{2}": 1,
        r"(?<== )4": 1,
        "--force": 2,
        "-f": 2,
        "(?i)émile": 3,
        r"^\w{5}$": 3,
        "interface{}": 4,
        "[[:digit:]]:|nothing": 5,
        "dos$": 6,
        "^$|^dos$": 6,
        r"\blast$": 7,
    }.items():
        assert project.search(pattern).stdout == [f"f:{number}:{lines[number - 1].strip()}"]
    assert project.search("lait").stdout == ["latin:1:caf\ufffd au lait"]
    assert project.search("absent").notices == ["Nothing matches in 3 text files."]
    codecs = ["utf-16-be", "utf-16-le", "utf-8"]
    project.write({codec: "\ufeffusing Ü;\r\n".encode(codec) for codec in codecs})
    assert project.search("^using Ü;$").stdout == [f"{codec}:1:using Ü;" for codec in codecs]

    fault = {"rg": "unclosed group", "grep": "missing closing parenthesis"}[project.program]
    assert fault in project.refusal("main(", glob="*.none")
    assert "line break" in project.refusal("a\nb")
    assert "shorten it" in project.refusal("a" * 200_000)


@pytest.mark.same_c
def test_which_files(project):
    subprocess.run(["git", "init", "-q", project.path], check=True)
    names = [".env", "a.py", "kept.log", "x.log", ".git/note", "out/o.py", "src/b.py", "src/c.md"]
    project.write(dict.fromkeys(names, "needle\n"))
    project.write({".gitignore": "*.log\nout/\n", "binary": b"needle\n\0"})
    subprocess.run(["git", "-C", project.path, "add", "-f", "kept.log"], check=True)
    os.mkfifo(project.path / "fifo")

    assert project.paths("needle") == [".env", "a.py", "kept.log", "src/b.py", "src/c.md"]
    assert project.paths("needle", all=True) == names
    assert project.paths("needle", glob="*.py") == ["a.py", "src/b.py"]
    assert project.client.call("search_files", query="ne+d", include="*.md").stdout == [
        "src/c.md:1:needle"
    ]
    assert project.paths("needle", glob="src/*.{md,txt}") == ["src/c.md"]
    assert project.paths("needle", glob="!*.{py,log}") == [".env", "src/c.md"]
    assert project.paths("needle", glob="!src") == [".env", "a.py", "kept.log"]
    assert project.paths("needle", path="/workspace/src/") == ["src/b.py", "src/c.md"]
    assert project.paths("needle", path="out") == ["out/o.py"]
    assert project.paths("needle", path="x.log") == ["x.log"]
    assert "Set all to true" in project.search("absent").notices[0]
    assert "binary file" in project.refusal("needle", path="binary")
    assert "FIFO" in project.refusal("needle", path="fifo")
    assert "No such file" in project.refusal("needle", path="missing")


@pytest.mark.same_c
def test_odd_names_links_and_unreadable_files(project):
    project.write(dict.fromkeys(["-", "-v", "a\nb", "c:1 d", "e\udcff", "shut", "z/f"], "root\n"))
    for name, target in {"etc": "/etc", "passwd": "/etc/passwd", "y": "z"}.items():
        (project.path / name).symlink_to(target)
    (project.path / "shut").chmod(0)

    result = project.search("root")
    shown = ["-", "-v", r"'a\nb'", "c:1 d", r"'e\udcff'", "z/f"]
    assert result.stdout == [f"{name}:1:root" for name in shown]
    # An ordinary user's history cannot read it either, and says so.
    notices = [text for text in result.notices if not text.startswith("History does not cover")]
    assert notices == ["Could not search shut (Permission denied)."]
    assert project.paths("root", path="y") == project.paths("root", glob="y/*") == ["z/f"]
    assert project.paths("root", glob="etc/*") == []
    for path in "etc", "passwd", "..", "/etc":
        assert "leads outside" in project.refusal("root", path=path)
    assert "leads out" in project.refusal("root", glob="../etc/*")


@pytest.mark.same_c
def test_bounds(project):
    project.write({f"many/{n:04}": f"file {n}\n" for n in range(1100)})
    project.write({"long": "é" * 500_000 + "needle\nneedle\n", "wide": ("😀" * 400 + "\n") * 199})
    assert project.search("file 1099").stdout == ["many/1099:1:file 1099"]
    assert project.search("needle").stdout == [f"long:1:{'é' * 300} [line cut]", "long:2:needle"]

    result = project.search("file")
    assert result.stdout == [f"many/{n:04}:1:file {n}" for n in range(200)]
    assert "stops at 200 lines" in result.notices[0] and "Narrow it" in result.notices[0]
    result = project.search("😀")
    assert f"stops at {len(result.stdout)} lines" in result.notices[0] and not result.breaches

    project.write({"slow/a": "a" * 50 + "!\n", "slow/b": "aab\n"})
    result = project.search(r"^(a+)+\1b|^(a+)+$", path="slow")
    assert result.stdout == ["slow/b:1:aab"] and "Could not search slow/a" in result.notices[0]

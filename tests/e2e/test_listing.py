"""list_files in a sandbox. tests/guest/ compares its globs with bash, and its rules with git."""

import os

import pytest
from host_folder import HostFolder


class Folder(HostFolder):
    """A folder of the host, and a session that has it as its workspace."""

    def __init__(self, daemon):
        super().__init__(daemon.home / "project")
        self.path.mkdir()
        self.client = daemon.client("--workspace", self.path)

    def call(self, **arguments):
        return self.client.call("list_files", **arguments)

    def paths(self, **arguments):
        result = self.call(**arguments)
        assert result.status == "success" and not result.stderr, result
        return [line.partition("\t")[0] for line in result.stdout]


@pytest.fixture
def folder(daemon):
    return Folder(daemon)


def shell(client, line):
    result = client.call("run_command", command=line)
    assert result.status == "success", result


def test_listings(client):
    assert client.call("list_files").notices == ["The folder is empty."]
    shell(client, "mkdir -p d/e; echo 12 > a.py; touch d/e/b.py $'x\\ny'; ln -s /etc l")

    def listed(**arguments):
        return client.call("list_files", **arguments).stdout

    assert listed() == ["a.py\t3", "d/", "l -> /etc", "'x\\ny'\t0"]
    assert listed(pattern="*.py", recursive=True) == ["a.py\t3", "d/e/b.py\t0"]
    assert listed(pattern="**/*.py") == ["a.py\t3", "d/e/b.py\t0"]
    assert listed(pattern="./*.{py,txt}") == ["a.py\t3"]
    assert listed(path="d", recursive=True) == ["e/", "e/b.py\t0"]
    assert client.call("list_files", pattern="l/*").notices == ["Nothing matches."]


def test_a_pattern_follows_links_except_with_globstar(folder):
    folder.touch("src/a.py src/d/b.py src/ignored.py")
    folder.write(".gitignore", b"/src/ignored.py\n")
    links = {"lnk": "src", "src/up": "..", "out": "/usr", "loop": "loop", "file": "src/a.py"}
    for name, target in links.items():
        os.symlink(target, folder.path / name)
    for pattern in "lnk/*.py", "*/*.py", "l?k/d/*", "{lnk,src}/a.py", "lnk/up/lnk/a.py":
        of_bash = folder.run("bash", "-c", f"echo {pattern}").split()
        assert sorted(folder.paths(pattern=pattern, all=True)) == sorted(of_bash)
    assert folder.paths(pattern="lnk/**/*.py") == ["lnk/a.py", "lnk/d/b.py"]
    assert folder.paths(pattern="**/*.py") == ["src/a.py", "src/d/b.py"]
    assert folder.paths(pattern="*.py", recursive=True) == ["src/a.py", "src/d/b.py"]
    assert folder.paths(path="src", pattern="up/lnk/a.*") == ["up/lnk/a.py"]
    assert folder.paths(pattern="*/") == ["lnk -> src", "src/"]
    assert folder.paths(pattern="{out,loop,file}/*") == []


def test_a_capped_listing_has_the_shallow_levels(client):
    shell(client, "mkdir -p a/deep z; touch z/last; cd a/deep; seq 1500 | xargs touch")
    result = client.call("list_files", recursive=True)
    assert result.stdout[:4] == ["a/", "z/", "a/deep/", "z/last\t0"]
    assert len(result.stdout) == 1000 and "there are more" in result.text


def test_what_cannot_be_examined_is_marked(client):
    shell(client, "mkdir blind shut z; touch {blind,shut,z}/f; chmod 400 blind; chmod 0 shut")
    denied = "\tcannot be examined: Permission denied"
    result = client.call("list_files", recursive=True)
    assert result.stdout == ["blind/", "shut/" + denied, "z/", "blind/f" + denied, "z/f\t0"]
    assert client.call("list_files", path="blind").stdout == ["f" + denied]
    # A folder that was entered would be marked.
    assert client.call("list_files", pattern="z/*").stdout == ["z/f\t0"]
    assert "shut/" + denied in client.call("list_files", pattern="**/*.py").stdout


# Globs


def test_globs(folder):
    folder.touch("t/unit/c.py unit/a/d.py src/a.py src/a/b.py src/u.ts src/v.tsx n08 n9 n10 .rc")
    for pattern, expected in {
        "**/unit/**/*.py": "t/unit/c.py unit/a/d.py",
        "src/*.py": "src/a.py",
        "**/*.{py,{ts,tsx}}": "src/a.py src/u.ts src/v.tsx src/a/b.py t/unit/c.py unit/a/d.py",
        "{src/**,t/*}/?.py": "src/a.py src/a/b.py t/unit/c.py",
        "src/*.{py}": "src/a.py",
        "src//./*/": "src/a/",
        "unit/**": "unit/a/ unit/a/d.py",
        "/workspace/src/*.py": "src/a.py",
        "n{08..10}": "n08 n10",
        "n{11..1..2}": "n9",
        "*rc": ".rc src/",
    }.items():
        assert folder.paths(pattern=pattern) == expected.split(), pattern
    assert folder.paths(path="src", pattern="/workspace/src/*.py") == ["a.py"]
    assert folder.paths(pattern="./*.py", recursive=True) == []
    for pattern in "../*", "/etc/*", "~/*":
        assert "leads out" in folder.call(pattern=pattern).error


def test_no_pattern_takes_long(folder):
    name, deep = "a" * 200, "a/" * 40 + "f"
    folder.touch(f"{name} {deep}")
    assert folder.paths(pattern="{a,b}" * 200) == [name]
    assert folder.paths(pattern="{a,}" * 300 + "b") == []
    assert folder.paths(pattern="*a" * 100 + "b") == []
    assert folder.paths(pattern="**/a/" * 20 + "f") == [deep]
    assert folder.paths(pattern="{" * 1000 + name + ",}" * 1000) == [name]
    assert folder.paths(pattern="[" * 1000) == []
    assert "too large" in folder.call(pattern="{1..99999999999999999999}").error
    assert "longer than" in folder.call(pattern="a" * 5000).error
    folder.write(".gitignore", b"*a" * 100 + b"b\n" + b"[" * 100_000)
    assert name in folder.paths()


# What is left out


def test_version_control_and_ignored_entries_are_left_out(folder):
    folder.touch(".git/HEAD .hg/x src/a.py src/a.log src/dist/s.js dist/b.js dist/b.log CVS")
    folder.write(".gitignore", b"*.log\ndist/\n")
    result = folder.call(recursive=True)
    assert result.stdout == [".gitignore\t12", "CVS\t0", "src/", "src/a.py\t0"]
    assert result.notices == [
        "Left out 5 ignored or version-control entries: .git/, .hg/, dist/, src/a.log, src/dist/. "
        "Set all to true to include them."
    ]
    result = folder.call(recursive=True, all=True)
    assert len(result.stdout) == 14 and not result.notices
    assert folder.paths(path="src") == ["a.py"]
    assert not folder.call(pattern="src/*.py").notices
    assert "Left out 1 " in folder.call(pattern="src/*.log").text

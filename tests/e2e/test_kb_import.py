"""What `sandboxctl kb import` leaves alone and leaves out."""

import json
import subprocess

import pytest
from harness import default_profile
from test_kb import exported, make_files, write

pytestmark = pytest.mark.config(**default_profile(tools=["kb_*"], warm=0))
BASE = "kb://files/notes/"
BODY = "QUJD" * 16


def texts(daemon):
    return {uri.removeprefix(BASE): row["content"] for uri, row in exported(daemon).items()}


def skipped(daemon, *arguments):
    done = daemon.ctl("kb", "import", *arguments, "--json")
    assert done.returncode == 0, done
    rows = {row["path"]: row["reason"] for row in json.loads(done.stdout)["skipped_files"]}
    assert all(f"{path}: skipped: {reason}" in done.stderr for path, reason in rows.items())
    return rows


def test_a_folder_of_the_same_name_replaces_nothing_unasked(daemon):
    first = make_files(daemon.root / "a/notes", {"x.md": b"first", "same.md": b"same"})
    second = make_files(daemon.root / "b/notes", {"x.md": b"second", "same.md": b"same", "y": b"y"})
    daemon.ctl_json("kb", "import", first)
    for path in second, second / "x.md":
        refused = daemon.ctl("kb", "import", path)
        assert refused.returncode == 1
        assert str(first / "x.md") in refused.stderr and "--replace" in refused.stderr
    assert texts(daemon) == {"x.md": "first", "same.md": "same", "y": "y"}

    make_files(first, {"x.md": b"newer", "same.md": b"newer"})
    (daemon.root / "alias").symlink_to(first)
    assert daemon.ctl_json("kb", "import", "alias/")["replaced"] == 2

    make_files(second, {"same.md": b"newer"})
    assert daemon.ctl_json("kb", "import", second, "--replace")["replaced"] == 1
    make_files(second, {"same.md": b"last"})
    daemon.ctl_json("kb", "import", second)
    assert daemon.ctl("kb", "import", first).returncode == 1
    assert texts(daemon) == {"x.md": "second", "same.md": "last", "y": "y"}


def test_what_an_agent_wrote_is_kept(daemon, client):
    folder = make_files(daemon.root / "notes", {"edited": b"file", "tagged": b"file"})
    daemon.ctl_json("kb", "import", folder)
    write(client, BASE + "edited", "agent")
    write(client, BASE + "own", "agent")
    write(client, BASE + "tagged", "file", metadata={"k": 1})
    make_files(folder, dict.fromkeys(["edited", "own", "tagged"], b"newer"))
    assert (
        "1 imported (1 replaced), 0 unchanged, 2 failed"
        in daemon.ctl("kb", "import", folder).stdout
    )
    assert texts(daemon) == {"edited": "agent", "own": "agent", "tagged": "newer"}

    daemon.ctl_json("kb", "restore", BASE + "edited", "1")
    daemon.ctl_json("kb", "delete", BASE + "own")
    assert daemon.ctl_json("kb", "import", folder)["imported"] == 2


def test_an_export_does_not_undo_later_changes_unasked(daemon, client):
    write(client, BASE + "a", "text", metadata={"k": 1})
    daemon.ctl_json("kb", "export", "backup")
    write(client, BASE + "a", "text", metadata={"k": 2})
    assert daemon.ctl("kb", "import", "backup").returncode == 1
    assert exported(daemon)[BASE + "a"]["metadata"] == {"k": 2}
    assert daemon.ctl_json("kb", "import", "backup", "--replace")["replaced"] == 1


def test_hidden_and_key_files_are_skipped_and_listed(daemon):
    def pem(kind, headers=""):
        return f"-----BEGIN {kind}-----\n{headers}{BODY}\n-----END {kind}-----\n"

    by_text = {
        "deploy": pem("OPENSSH PRIVATE KEY").encode(),
        "wide.txt": pem("RSA PRIVATE KEY", "Proc-Type: 4,ENCRYPTED\n\n").encode("utf-16"),
        "server.md": f"# Server\n{'words ' * 2000}\n{pem('PGP PRIVATE KEY BLOCK')}".encode(),
        "account.json": json.dumps({"private_key": pem("PRIVATE KEY")}).encode(),
        "putty.txt": f"Private-Lines: 1\r\n{BODY}\r\n".encode(),
        "tok.txt": f"ghp_{BODY}\n".encode(),
        "tokens.txt": f"export A='ghp_{BODY}'\r\nb = hf_{BODY}".encode(),
        "aws.txt": f"[default]\naws_secret_access_key = {BODY}\n".encode(),
        "age.txt": f"AGE-SECRET-KEY-1{BODY}".encode(),
    }
    by_name = dict.fromkeys(["id_rsa", "sub/id_ed25519_work", "TLS.KEY", "credentials"], b"x")
    notes = {
        "id_rsa.md": b"It starts with -----BEGIN RSA PRIVATE KEY----- and is secret.",
        "link.md": b"Set AWS_SECRET_ACCESS_KEY; see https://h.test/IAM/latest/UserGuide/security/keys",
        "commit.md": b"AWS_SECRET_ACCESS_KEY: " + b"0123abcd" * 5,
        "howto.md": b"Log in with:\nexport TOKEN=ghp_" + b"x" * 36,
        "certificate.txt": pem("CERTIFICATE").encode(),
    }
    hidden = {".env": b"x", ".ssh/config": b"x"}
    folder = make_files(daemon.root / "notes", {**by_text, **by_name, **notes, **hidden})
    assert skipped(daemon, folder, "--all", "--no-ignore") == {
        **dict.fromkeys(by_text, "holds a key or token"),
        **dict.fromkeys(by_name, "named like a key file"),
        **dict.fromkeys([".env", ".ssh"], "hidden"),
    }
    for name in "id_rsa", "deploy":
        refused = daemon.ctl("kb", "import", folder / name)
        assert refused.returncode == 1 and "key file" in refused.stderr
    assert texts(daemon).keys() == notes.keys()


@pytest.mark.parametrize("encoding, newline", [("utf-8", "\n"), ("utf-8-sig", "\r\n")])
def test_ignored_files_are_those_that_git_ignores(daemon, encoding, newline):
    rules = {
        ".gitignore": ["outer", "/notes/anchored", "/top"],
        "notes/.gitignore": [
            *("*.log", "!keep.log", "# comment", "", "build/", "!build/back", "/root", "a/**/z"),
            *("all/**", "!all/but", "**/deep/x", "spaces  ", r"space\ ", r"\#hash", r"\!bang"),
            *("[p-r]?", "one/*/two", "!", "/", "北京*"),
        ],
        "notes/sub/.gitignore": ["!*.log", "local", "!outer"],
    }
    names = """outer anchored top excluded x.log keep.log build/x build/back sub/build root sub/root
        a/z a/b/c/z a/zz all/x all/but all/y/x deep/x b/deep/x deep/y spaces #hash !bang q1 q12
        one/a/two one/a/b/two 北京市 sub/x.log sub/local sub/outer sub/anchored
        tail/local tail/x.log"""
    files = {f"notes/{name}": b"x" for name in [*names.split(), "space ", "# comment"]}
    files.update({name: newline.join(lines).encode(encoding) for name, lines in rules.items()})
    repository = make_files(daemon.root / "repository", files)

    def git(*words):
        folder = repository if words[0] == "init" else repository / "notes"
        return subprocess.check_output(["git", *words], cwd=folder, env=daemon.env, text=True)

    git("init", "-q")
    make_files(repository, {".git/info/exclude": b"excluded\n"})
    listed = git("ls-files", "-z", "--others", "--exclude-standard").split("\0")[:-1]
    assert "ignored" in skipped(daemon, repository / "notes", "--all")["build"]
    assert set(texts(daemon)) == {name for name in listed if not name.endswith(".gitignore")}
    assert set(skipped(daemon, repository / "notes", "--all", "--no-ignore").values()) == {"hidden"}


def test_gitignore_counts_outside_a_repository_and_must_be_readable(daemon):
    files = {".gitignore": "a\n".encode("utf-16"), "a": b"x", "b": b"x", "sub/c": b"x"}
    folder = make_files(daemon.root / "notes", files)
    (folder / "sub/.gitignore").symlink_to(".gitignore")
    done = daemon.ctl("kb", "import", folder)
    assert done.returncode == 1 and "sub/.gitignore" in done.stderr
    assert list(texts(daemon)) == ["b"]

"""What the programs say of themselves: help, suggestions, manual pages and completion."""

import os
import re
import select
import shlex
import shutil
import subprocess

import pytest
from harness import BUILD, PATIENCE, ROOT

PAGES = {"sandboxctl": 1, "sandbox-mcp": 1, "sandbox-shell": 1, "sandboxd": 8}
SCRIPTS = ROOT / "cli/completions"


def offered(daemon, program, *words):
    lines = daemon.execute(program, "--complete", *words).stdout.splitlines()
    return [line.split("\t")[0] for line in lines]


def manual_page(program, section):
    """In a build folder, or installed."""
    name = f"{program}.{section}"
    return BUILD / name if (BUILD / name).exists() else BUILD / f"../share/man/man{section}/{name}"


def need(program):
    if not shutil.which(program):
        pytest.skip(f"rig: {program} is not installed")


def test_every_verb_has_help_examples_that_parse_and_a_place_in_the_manual(unstarted):
    verbs = offered(unstarted, "sandboxctl", "")
    assert set(verbs) == {path.stem for path in (ROOT / "client/verbs").glob("*.c")}
    manual = manual_page("sandboxctl", 1).read_text().replace("\\-", "-")
    for verb in verbs:
        text = unstarted.ctl(verb, "--help").stdout
        assert text == unstarted.ctl("help", verb).stdout and "Exit status:" in text
        [section] = [
            part for part in manual.split(".SS\n") if part.startswith(f"sandboxctl {verb} ")
        ]
        words = offered(unstarted, "sandboxctl", verb, "-")
        if " is one of:" in text:
            words += offered(unstarted, "sandboxctl", verb, "")
        assert [word for word in words if word not in text or word not in section] == []

        examples = text.split("Examples:\n")[1].splitlines()
        assert examples, verb
        for example in examples:
            program, first, *rest = shlex.split(example, comments=True)
            assert (program, first) == ("sandboxctl", verb)
            assert unstarted.ctl(verb, "--help", *rest).returncode == 0, example
    assert unstarted.pid is None


@pytest.mark.parametrize(("program", "section"), PAGES.items())
def test_help_and_manual_page(unstarted, program, section):
    text = unstarted.execute(program, "--help").stdout
    assert "Examples:\n  " in text and re.search(r"Exit status:\n(.*\n)+  2 +bad usage", text)
    assert re.fullmatch(rf"{program} [\d.]+\n", unstarted.execute(program, "--version").stdout)
    need("man")
    command = ["man", "--warnings", "-E", "UTF-8", "-l", manual_page(program, section)]
    page = subprocess.run(command, capture_output=True, text=True, check=True)
    assert page.stderr == "" and "EXIT STATUS" in page.stdout
    assert all(line.strip() in page.stdout for line in text.split("Examples:")[1].splitlines())


@pytest.mark.parametrize(
    ("command", "meant"),
    [
        ("sandboxctl stauts", "status"),
        ("sandboxctl rnu", "run"),
        ("sandboxctl help audti", "audit"),
        ("sandboxctl --verison", "--version"),
        ("sandboxctl status -json", "--json"),
        ("sandboxctl audit shwo 1", "show"),
        ("sandboxctl approvals aprove 1", "approve"),
        ("sandboxctl config chek", "check"),
        ("sandboxctl servers tset", "test"),
        ("sandboxctl kb imprt x", "import"),
        ("sandboxctl install claude", "claude-code"),
        ("sandboxctl install gemini-cli", "gemini"),
        ("sandboxctl uninstall cursor", "install CLIENT --remove"),
        ("sandboxctl version", "--version"),
        ("sandboxctl audit --status eror", "error"),
        ("sandboxctl audit export --format=json", "jsonl"),
        ("sandbox-mcp --work=x", "--workspace"),
        ("sandboxd --chekc", "--check"),
        ("sandboxctl xyzzy", None),
        ("sandboxctl run -x", None),
        ("sandboxctl audit quer", None),
        ("sandboxctl install emacs", None),
        ("sandboxd --frobnicate", None),
    ],
)
def test_a_suggestion_only_when_one_is_near(unstarted, command, meant):
    done = unstarted.execute(*command.split())
    assert (done.returncode, done.stdout) == (2, "")
    assert re.findall(r'did you mean "(.*)"', done.stderr) == ([meant] if meant else [])


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("install emacs", "choose from: claude-code, claude-desktop, codex"),
        ("audit --breach time", "choose from: any, wall_time"),
        ("--profile p run -c pass", "after the verb: run --profile"),
        ("audit --format csv", "audit list does not take --format, which is for: export"),
        ("audit --older-than 1d", "which is for: prune"),
        ("kb purge kb://a --limit 1", "which is for: search"),
        ("servers test --profile p", "which is for: saved forget"),
    ],
)
def test_a_misplaced_word_is_refused_and_not_ignored(unstarted, command, words):
    done = unstarted.ctl(*command.split())
    assert (done.returncode, done.stdout) == (2, "") and words in done.stderr
    assert unstarted.pid is None


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("audit --limit 3 --format ", ["jsonl", "csv"]),
        ("audit --format=", ["jsonl", "csv"]),
        ("audit --database ", [":files"]),
        ("audit --limit ", []),
        ("audit show ", []),
        ("kb --scope x import ", [":folders"]),
        ("kb import x ", []),
        (
            "kb import -",
            ["--scope", "--all", "--no-ignore", "--replace", "--encoding", "--json", "--help"],
        ),
        ("exec ls -", []),
        ("nonsense ", []),
    ],
)
def test_what_can_come_next(unstarted, line, expected):
    assert offered(unstarted, "sandboxctl", *line.split(" ")) == expected


SHELLS = {
    "bash": (
        ["bash", "--norc", "-i"],
        f". /usr/share/bash-completion/bash_completion; . {SCRIPTS}/bash",
    ),
    "zsh": (
        ["zsh", "-f", "-i"],
        "fpath=(~ $fpath); autoload compinit; compinit -D -u",
    ),
    "fish": (["fish", "--no-config", "-i"], "set fish_complete_path ~ $fish_complete_path"),
}
TABBED = {
    "sandboxctl aud\tsh\t": "audit show",
    "sandboxctl install claude-d\t--dr\t": "install claude-desktop --dry-run",
    "sandboxctl audit --status=den\t": "audit --status=denied",
    "sandboxctl kb imp\tnot\t": "kb import notes",
    "sandboxctl run notes.\t": "run notes.py",
    "sandbox-mcp --workspace=not\t": "--workspace=notes",
    "sandboxd --ch\t": "--check",
    "sandbox-shell ho\tcod\t": "hook codex",
    "sandboxctl cp a notes.\t": "cp a notes.py",
}


@pytest.mark.parametrize("shell", SHELLS)
def test_tab_in_a_real_shell(unstarted, shell):
    need(shell)
    if shell == "bash" and not os.path.exists("/usr/share/bash-completion/bash_completion"):
        pytest.skip("rig: bash-completion is not installed")
    home = unstarted.home
    (home / "notes").mkdir()
    (home / "notes.py").touch()
    (home / "_sandboxctl").symlink_to(SCRIPTS / "zsh")
    for name in PAGES:  # a stand-in that records the line which the shell ends up running
        (home / f"{name}.fish").symlink_to(SCRIPTS / "fish")
        (home / name).write_text(
            f'#!/bin/sh\n[ "$1" = --complete ] && exec {BUILD / name} "$@"\necho "$*" >>ran\n'
        )
        (home / name).chmod(0o755)

    command, setup = SHELLS[shell]
    env = {**unstarted.env, "PATH": f"{home}:/usr/bin:/bin", "TERM": "xterm"}
    ours, theirs = os.openpty()
    streams = {"stdin": theirs, "stdout": theirs, "stderr": theirs}
    process = subprocess.Popen(["setsid", "--ctty", *command], env=env, cwd=home, **streams)
    os.close(theirs)
    try:
        for number, line in enumerate([setup, *TABBED]):
            os.write(ours, f"{line} ; printf 'done%s\\n' {number}\n".encode())
            seen = b""
            while f"done{number}".encode() not in seen:
                assert select.select([ours], [], [], PATIENCE)[0], seen
                seen += os.read(ours, 4096)
    finally:
        process.kill()
        process.wait()
        os.close(ours)
    ran = [line.rstrip("/") for line in (home / "ran").read_text().splitlines()]
    assert ran == list(TABBED.values())

"""The official TypeScript and Python clients run code, in both eras of the protocol."""

import pytest
from harness import LEGACY, MODERN, run_params
from official import drive


@pytest.mark.parametrize("language", ["typescript", "python"])
@pytest.mark.parametrize("mode, revision", [("legacy", LEGACY), ("auto", MODERN), (MODERN, MODERN)])
def test_official_client_starts_the_daemon_and_runs_code(unstarted, language, mode, revision):
    calls = [
        run_params("from pathlib import Path; _ = Path('n').write_text('6')"),
        run_params("print(int(open('n').read()) * 7, 'é😀')"),
        run_params("1 / 0"),
    ]
    report = drive(unstarted, language, mode, calls)

    assert report["revision"] == revision
    assert "/workspace is throwaway" in report["tools"]["run_python"]
    if (language, mode) != ("python", MODERN):  # pinned to a revision, it sends no server/discover
        assert "/workspace is throwaway" in report["instructions"]
    _, answer, failure = report["results"]
    assert (answer.status, answer.text) == ("success", "42 é😀\n")
    assert failure.raw["isError"] and "ZeroDivisionError" in failure.text
    rows = unstarted.sql("SELECT client FROM runs JOIN sessions ON sessions.id = session_id")
    assert len(rows) == 3 and all(f"{language}-driver" in row["client"] for row in rows)


# In order: a tool, its arguments, and the whole text of its result, or with "~", a part of it.
EVERYDAY = [
    ("run_python", {"code": r"print('a\n\nb'); print(())"}, "a\n\nb\n()\n"),
    ("run_python", {"code": r"import sys; sys.stdout.write('7\n')"}, "7\n"),
    ("run_python", {"code": "input()", "stdin": "typed\n"}, "'typed'\n"),
    ("run_command", {"command": "echo 1; echo 2 >&2; echo 3"}, "1\n2\n3\n"),
    ("run_command", {"command": "echo X = 1 > m.py; echo kept > /tmp/f"}, ""),
    ("run_python", {"code": "import m; m.X", "context": "a"}, "1\n"),
    ("edit_file", {"path": "m.py", "old": "1", "new": "22"}, "~Edited"),
    ("run_python", {"code": "import m; m.X", "context": "a"}, "22\n"),
    ("run_command", {"command": "pgrep -f no_such_job && echo running; cat /tmp/f"}, "kept\n"),
    ("run_command", {"command": "python -m http.server &"}, "~-m http.server"),
    ("run_command", {"command": "date +%Z; id -nu 0"}, "JST\nroot\n"),
    ("write_file", {"path": "u", "content": "a\n", "encoding": "utf-16"}, "~Wrote"),
    ("write_file", {"path": "u", "content": "b\n", "append": True}, "~Appended"),
    ("run_python", {"code": "open('u', encoding='utf-16').read()"}, "'a\\nb\\n'\n"),
    ("write_file", {"path": "j", "content": "名前=1", "encoding": "shift_jis"}, "~Wrote"),
    ("read_file", {"path": "j"}, "~encoding"),
    ("read_file", {"path": "j", "encoding": "shift_jis"}, "名前=1"),
    ("write_file", {"path": "app/[id]/p.tsx", "content": "a\nb\nc\nd\n"}, "~Wrote"),
    (
        "edit_file",
        {"path": "app/[id]/p.tsx", "diff": "@@ -1,4 +1,4 @@\n a\n-b\n-c\n"},
        "~incomplete",
    ),
    ("list_files", {"pattern": "app/[id]/*.tsx"}, "app/[id]/p.tsx\t8\n"),
    ("write_file", {"path": "~/n.txt", "content": ""}, "~/workspace"),
]


def test_official_client_gets_right_results_with_no_config(make_daemon):
    calls = [{"name": tool, "arguments": arguments} for tool, arguments, _ in EVERYDAY]
    report = drive(make_daemon(env={"TZ": "Asia/Tokyo"}).start(), "python", "legacy", calls)
    for (_, arguments, text), result in zip(EVERYDAY, report["results"]):
        assert text[1:] in result.text if text[:1] == "~" else result.text == text, arguments
    assert len(report["results"]) == len(EVERYDAY)

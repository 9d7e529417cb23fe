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
    assert (answer.status, answer.text) == ("success", "42 é😀")
    assert failure.raw["isError"] and "ZeroDivisionError" in failure.text
    rows = unstarted.sql("SELECT client FROM runs JOIN sessions ON sessions.id = session_id")
    assert len(rows) == 3 and all(f"{language}-driver" in row["client"] for row in rows)

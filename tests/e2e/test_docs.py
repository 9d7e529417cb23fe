"""The manual against the product."""

import re

import pytest
from harness import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def test_every_setting_is_documented(unstarted):
    page = (ROOT / "docs/configuration.md").read_text()
    names = {row["name"] for row in unstarted.ctl_json("config")["settings"]}
    assert names == set(re.findall(r"^\| `([\w.]+)` \|", page.split("## Variables")[0], re.M))


def test_every_example_config_is_valid(unstarted):
    blocks = re.findall(r"```jsonc?\n(.*?)```", "".join(p.read_text() for p in PAGES), re.DOTALL)
    configs = [block for block in blocks if '"profiles"' in block]
    assert len(configs) >= 3
    for config in configs:
        anyone = re.sub(r'"users": \[.*?\]', '"users": ["*"]', config)  # theirs are not here
        unstarted.configure(anyone.encode())
        done = unstarted.ctl("config", "check")
        assert done.returncode == 0, (config, done.stderr)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_what_a_page_points_to_exists(page):
    text = page.read_text()
    tests = "".join(file.read_text() for file in ROOT.glob("tests/e2e/test_*.py"))
    links = re.findall(r"\]\(([\w./-]+\.md)", text)
    assert [link for link in links if not (page.parent / link).exists()] == []
    assert [name for name in re.findall(r"`(test_\w+)`", text) if f"def {name}(" not in tests] == []

"""The manual against the product."""

import re
import subprocess
import textwrap

import pytest
import upstreams
from harness import BUILD, PATIENCE, ROOT, wait_for

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]

# Example commands that are not run. Nor are those of other programs: systemctl, kubectl, bootstrap.
CANNOT_RUN = [
    r"\bsudo\b",
    r"sandboxctl (top|audit follow)\b",  # they never end
    r"sandboxctl (shell|forward)\b",  # a user ends them; test_shell.py and test_forward.py do
    r"--profile cluster",  # it needs Kubernetes
    r"/proc/self/attr",  # it needs AppArmor, and test_systemd.py has that
]


def blocks(page, languages):
    found = re.findall(r"^ *```(\w*)\n(.*?)^ *```", page.read_text(), re.DOTALL | re.MULTILINE)
    return [textwrap.dedent(text) for language, text in found if language in languages.split()]


def commands(page):
    """The page's `sandboxctl` lines, in order."""
    lines = "".join(blocks(page, "sh console")).replace("\\\n", "").splitlines()
    lines = [line.removeprefix("$ ") for line in lines]
    ours = [line for line in lines if re.match(r"([^#]*\| *|(\w+=\S+ )*)sandboxctl ", line + " ")]
    return [line for line in ours if not re.search("|".join(CANNOT_RUN), line)]


def pages_with(examples):
    return pytest.mark.parametrize("page", list(filter(examples, PAGES)), ids=lambda p: p.name)


@pytest.fixture
def reader(unstarted):
    """A daemon whose user has what the examples speak of."""
    notes = unstarted.home / "notes"
    notes.mkdir()
    (notes / "todo.md").write_text("- [ ] have the boiler serviced\n- [ ] read the manual\n")
    (unstarted.home / "project").mkdir()
    return unstarted


# The example in batch.md runs on the host, and test_batch.py has it.
@pages_with(lambda page: page.name != "batch.md" and blocks(page, "python"))
def test_python_examples_run(reader, page):
    servers = {
        "files": upstreams.reference("filesystem", reader.home / "notes"),
        "everything": upstreams.reference("everything"),
    }
    reader.configure({"mcpServers": servers})
    client = reader.start().client()
    for code in blocks(page, "python"):
        result = client.run(code, servers=[name for name in servers if name in code])
        assert result.status == "success", (code, result)
        promised = re.findall(r"# prints (.*)", code)
        assert not promised or result.stdout == promised


def with_a_waiting_call(daemon, line):
    """The line, with the id of a call that waits for approval in place of the example's."""
    daemon.client("--profile", "asking").start("1")
    [waiting, *_] = wait_for(lambda: daemon.ctl_json("approvals"), "the call to wait")
    return re.sub(r"\d+", str(waiting["id"]), line)


@pages_with(commands)
def test_example_commands_run(reader, page):
    reader.configure({"profiles": {"asking": {"policy": [{"action": "ask"}]}}})
    reader.start()
    env = {**reader.env, "PATH": f"{BUILD}:{reader.env['PATH']}"}
    for line in commands(page):
        if re.search(r"approvals (approve|deny)", line):
            line = with_a_waiting_call(reader, line)
        done = subprocess.run(
            ["bash", "-o", "pipefail", "-c", line],
            env=env,
            cwd=reader.home / "project",
            input="",
            capture_output=True,
            text=True,
            timeout=PATIENCE,
        )
        assert done.returncode == 0, done


def test_every_setting_is_documented(unstarted):
    page = (ROOT / "docs/configuration.md").read_text()
    names = {row["name"] for row in unstarted.ctl_json("config")["settings"]}
    assert names == set(re.findall(r"^\| `([\w.]+)` \|", page.split("## Variables")[0], re.M))


def test_every_example_config_is_valid(unstarted):
    examples = [block for page in PAGES for block in blocks(page, "json jsonc")]
    configs = [block for block in examples if re.search('"(profiles|embeddings)"', block)]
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
    for file, anchor in re.findall(r"\]\(([\w./-]+\.md)?#([\w-]+)\)", text):
        headings = re.findall(r"^#+ (.*)", (page.parent / (file or page.name)).read_text(), re.M)
        assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
    paths = re.findall(r"`((?:base|cli|client|daemon|db|pool|proto|tests)/[\w./-]*)[` ]", text)
    assert [path for path in paths if not (ROOT / path).exists()] == []
    assert [name for name in re.findall(r"`(test_\w+)`", text) if f"def {name}(" not in tests] == []

"""The manual against the product."""

import json
import re
import subprocess
import textwrap

import pytest
import upstreams
from harness import BUILD, PATIENCE, ROOT, default_profile, merged, wait_for

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
PROGRAMS = {"sandboxd": 8, "sandbox-mcp": 1, "sandbox-shell": 1, "sandboxctl": 1}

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


def table_rows(text):
    """The cells of each row that starts with a name in backquotes."""
    return [re.split(r" *(?<!\\)\| *", row)[1:-1] for row in re.findall(r"^\| \[?`.*", text, re.M)]


def section(name, heading):
    text = (ROOT / "docs" / name).read_text()
    return text.split(f"# {heading}\n")[1].split("\n## ")[0]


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


def type_line(reader, line):
    done = subprocess.run(
        ["bash", "-o", "pipefail", "-c", line],
        env={**reader.env, "PATH": f"{BUILD}:{reader.env['PATH']}"},
        cwd=reader.home / "project",
        input="",
        capture_output=True,
        text=True,
        timeout=PATIENCE,
    )
    assert done.returncode == 0, done
    return done.stdout


def installed_client(reader):
    """What Claude Code would start in the project."""
    entry = json.loads((reader.home / ".claude.json").read_text())["mcpServers"]["sandbox"]
    return reader.client(*entry.get("args", []), cwd=reader.home / "project")


def test_the_readmes_three_jobs_do_what_it_says(reader):
    project = reader.home / "project"
    (project / "mine").touch()
    reader.start()
    scratchpad, install, change, diff, undo, batch, timeout, audit = commands(PAGES[0])
    sees_project = f"import os; os.path.exists('{project}/mine') or os.path.exists('mine')"

    type_line(reader, scratchpad)
    assert installed_client(reader).run(sees_project).stdout == ["False"]

    type_line(reader, install)
    assert installed_client(reader).run(sees_project).stdout == ["True"]
    type_line(reader, change)
    assert "hello.txt" in type_line(reader, diff) and (project / "hello.txt").exists()
    type_line(reader, undo)
    assert [path.name for path in project.iterdir()] == ["mine"]

    assert json.loads(type_line(reader, batch))["stdout"] == "42\n"
    assert type_line(reader, timeout) == "124\n"
    [_, row] = type_line(reader, audit).splitlines()
    assert re.search("run_python +timeout .* wall_time +while 1: pass$", row)


@pages_with(lambda page: page.name != "README.md" and commands(page))
def test_example_commands_run(reader, page):
    reader.configure({"profiles": {"asking": {"policy": [{"action": "ask"}]}}})
    reader.start()
    for line in commands(page):
        if re.search(r"approvals (approve|deny)", line):
            line = with_a_waiting_call(reader, line)
        type_line(reader, line)


def settings(daemon, *options):
    return {row["name"]: row["value"] for row in daemon.ctl_json("config", *options)["settings"]}


def test_every_setting_is_documented_with_its_default(unstarted):
    unstarted.configure(b"{}")
    defaults = settings(unstarted)
    parts = section("configuration.md", "The file").split("### Profiles")
    top, profile = ({row[0].strip("`"): row[1] for row in table_rows(part)} for part in parts)
    assert {*top, *profile} == set(defaults)
    [profile["protect"]] = blocks(ROOT / "docs/folders.md", "json")

    def as_config(rows):
        config = {}
        for name, cell in rows.items():
            assert cell or not defaults[name], name
            value = cell.strip("`")
            value = json.loads(value) if value.startswith("[") else value
            for key in reversed(name.split(".")):
                value = {key: value}
            config = merged(config, value if cell else {})
        return config

    unstarted.configure(json.dumps(as_config(top) | default_profile(**as_config(profile))).encode())
    assert settings(unstarted) == defaults | {"profiles": ["default"]}


def test_the_dev_profile_changes_the_settings_that_its_page_names(unstarted):
    default, dev = settings(unstarted), settings(unstarted, "--profile", "dev")
    changed = {re.sub(r"^limits\..*", "limits", name) for name in dev if dev[name] != default[name]}
    rows = table_rows(section("projects.md", "The `dev` profile"))
    assert changed == {name for row in rows for name in re.findall(r"`([\w.]+)", row[0])}


@pytest.mark.profile(extends="dev", tools=["*"])
def test_every_tool_is_documented_with_its_arguments(reader):
    listed = reader.start().client("--workspace", reader.home / "project").request("tools/list")
    tools = {tool["name"]: tool["inputSchema"]["properties"] for tool in listed["result"]["tools"]}
    rows = table_rows(section("tools.md", "Tools"))
    assert set(tools) == {name for row in rows for name in re.findall(r"`(\w+)`", row[0])}
    for first, second in rows:
        if first.startswith("`"):  # the others link to their own pages
            assert set(re.findall(r"`(\w+)`", second)) == set(tools[first.strip("`")])
            continue
        for name, page in re.findall(r"`(\w+)`(?=.*?\]\(([\w.]+))", first):
            text = (ROOT / "docs" / page).read_text()
            assert [argument for argument in tools[name] if f"`{argument}`" not in text] == []


def test_every_table_and_column_of_the_audit_is_documented(daemon):
    named = set(re.findall(r"`(\w+)`", section("audit.md", "Tables")))
    named |= {name.replace("_before", "_after") for name in named}
    names = daemon.sql(
        "SELECT t.name AS parent, c.name FROM sqlite_schema t"
        " LEFT JOIN pragma_table_info(t.name) c ON t.type = 'table' AND t.name <> 'resumable'"
        " WHERE t.type IN ('table', 'view') AND t.name NOT LIKE 'sqlite%'"
    )
    assert {name for row in names for name in row.values() if name} - named == set()


def offered(daemon, program, *words):
    lines = daemon.execute(program, "--complete", *words).stdout.splitlines()
    return [line.split("\t")[0] for line in lines]


@pytest.mark.parametrize("program", PROGRAMS)
def test_help_manual_page_and_completion_have_the_same_verbs_and_options(unstarted, program):
    manual = unstarted.execute(program, "--manual").stdout.replace("\\-", "-")
    itself, *parts = manual.split(".SS\n")
    verbs = [word for word in offered(unstarted, program, "") if not word.startswith("-")]
    assert verbs == [part.split()[1] for part in parts]
    for verb, part in [([], itself), *(([part.split()[1]], part) for part in parts)]:
        text = unstarted.execute(program, *verb, "--help").stdout
        names = re.findall(r"^  (-\S.*?)(?:  |$)", text.split("Options:\n")[1], re.M)
        options = offered(unstarted, program, *verb, "-")
        assert [name.split(", ")[-1].split()[0] for name in names] == options
        assert [option for option in options if option not in part and option != "--help"] == []


def test_every_program_has_a_manual_page_and_is_completed():
    build = (ROOT / "meson.build").read_text()
    assert set(re.findall(r"executable\(\s*'(sandbox[\w-]+)'", build)) == set(PROGRAMS)
    for program, number in PROGRAMS.items():
        assert f"'{program}.{number}'" in build
        assert f"'{program}'" in (ROOT / "cli/meson.build").read_text()  # for bash and fish
        for shell, start in ("bash", "complete -F"), ("zsh", "#compdef"):
            script = (ROOT / "cli/completions" / shell).read_text()
            assert program in re.search(f"^{start}.*", script, re.M)[0].split()


def test_the_files_of_cp_are_completed(unstarted):
    for words in [""], ["a", ""], ["--profile", "p", "a", "b", ""]:
        assert offered(unstarted, "sandboxctl", "cp", *words) == [":files"]


def test_the_readme_leads_to_every_page():
    index = PAGES[0].read_text().split("## Manual")[1]
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in index] == []


def test_every_example_config_is_valid(unstarted):
    examples = [block for page in PAGES for block in blocks(page, "json jsonc")]
    configs = [block for block in examples if re.search('"(profiles|embeddings)"', block)]
    assert len(configs) >= 3
    for config in configs:
        anyone = re.sub(r'"users": \[.*?\]', '"users": ["*"]', config)  # theirs are not here
        unstarted.configure(anyone.encode())
        done = unstarted.ctl("config", "check")
        assert done.returncode == 0, (config, done.stderr)


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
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

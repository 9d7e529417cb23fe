"""Protected paths that the user makes while a background process runs."""

import pytest
from harness import children, default_profile, needs_root, proc_read, wait_for
from test_background import end, start
from test_protect import USER, Project, wait_for_tick

PROFILE = default_profile(limits={"background": 4}, tools=["*"])
MINE = {
    ".vscode/tasks.json": "mkdir .vscode; echo mine >.vscode/tasks.json",
    "a/.mcp.json": "mkdir a; cp source a/.mcp.json",
    "b/.mcp.json": "mkdir b; cp source b/.mcp.json; sed -i s/none// b/.mcp.json",
    "new/.git/hooks/pre-commit": "cp source new/.git/hooks/pre-commit",
    ".husky/pre-push": "mkdir .husky; cp source .husky/pre-push",
}


def start_beside(project, command):
    """Returns once the helper follows who makes what."""
    id = start(project.client, command)
    [helper] = [
        p for p in children(project.daemon.pid) if "folder-helper" in proc_read(p, "cmdline")
    ]
    wait_for(
        lambda: any("fanotify sdev" in proc_read(helper, f"fdinfo/{fd}") for fd in range(32)),
        "the mark on the file system",
    )
    return id


@pytest.fixture
def project(make_daemon):
    project = Project(make_daemon(PROFILE).start())
    project.host("git init -q; git config core.hooksPath .husky; echo mine >source")
    project.mount()
    return project


@needs_root
def test_what_the_user_makes_stays_and_is_protected(project):
    project.works("git init -q new")
    id = start_beside(project, "read x")
    project.host("; ".join(MINE.values()))
    project.works("true")
    project.refused(*(f"echo x >{path}" for path in MINE))
    end(project.client, id, input="\n")
    project.refused("touch .vscode/x")
    assert [(project.path / path).read_text() for path in MINE] == ["mine\n"] * len(MINE)
    assert not project.set_aside()


@needs_root
def test_the_user_can_edit_in_place_what_they_saved_by_rename(project):
    start_beside(project, "read x")
    for edit in "git config a.b c", "echo '# mine' >>.git/config":
        project.host(edit)
        project.works("true")
    assert not project.set_aside()


@needs_root
def test_what_code_had_a_hand_in_is_set_aside(project):
    start_beside(project, "read x")
    scripts = {
        "added/.vscode": "cp source added/.vscode/tasks.json",
        "changed/.mcp.json": "echo x >>changed/.mcp.json",
        "cut/.mcp.json": "python3 -c \"import os; os.truncate('cut/.mcp.json', 1)\"",
        "renamed/.mcp.json": "mv renamed/other renamed/.mcp.json",
        "linked/.mcp.json": "ln linked/other linked/.mcp.json",
        "carried/.mcp.json": "mv d carried",
        "own/.mcp.json": "mkdir own; cp source own/.mcp.json",
    }
    call = project.client.start(
        "import os, time\n"
        "while not os.path.exists('go'): time.sleep(0.01)\n"
        f"os.system({'; '.join(scripts.values())!r})\n"
    )
    wait_for(lambda: project.daemon.statuses() == ["running"] * 2, "the call")
    project.host(
        "mkdir -p added/.vscode changed cut renamed linked d; "
        "tee <source added/.vscode/a changed/.mcp.json cut/.mcp.json renamed/other linked/other "
        "d/.mcp.json go"
    )
    project.client.result(call)
    assert [path for path in scripts if (project.path / path).exists()] == []
    assert len(project.set_aside()) == len(scripts)


@needs_root
def test_a_file_that_code_wrote_to_before_the_user_renamed_it_is_set_aside(project):
    start_beside(project, "until [ -s draft ]; do sleep 0.01; done; echo code >>draft; >go; read x")
    project.host(
        "timeout 60 /usr/bin/python3 -c 'import os, time\n"
        'with open("draft", "w") as draft: draft.write("mine")\n'
        'while not os.path.exists("go"): time.sleep(0.01)\n'
        'os.rename("draft", ".mcp.json")\''
    )
    project.shell("true")
    assert [path.read_text() for path in project.set_aside()] == ["minecode\n"]


@needs_root
def test_a_file_that_code_holds_mapped_is_set_aside(project):
    start_beside(project, "read x")
    call = project.client.start(
        "import mmap, os, time\n"
        "while not os.path.exists('go'): time.sleep(0.01)\n"
        "held = mmap.mmap(os.open('.mcp.json', os.O_RDWR), 0); held[:4] = b'code'\n",
        context="lasting",
    )
    wait_for(lambda: project.daemon.statuses() == ["running"] * 2, "the call")
    project.host("cp source .mcp.json; touch go")
    assert "/workspace/.mcp.json was set aside" in project.client.result(call).text


@needs_root
@pytest.mark.parametrize(
    "change",
    [
        "os.open('tasks.json', os.O_CREAT, dir_fd=folder)",
        "open(f'/proc/self/fd/{file}', 'a').write('code')",
        "held = mmap.mmap(os.open(f'/proc/self/fd/{file}', os.O_RDWR), 0); held[:4] = b'code'",
    ],
)
def test_a_path_that_a_context_opened_before_its_mount_is_still_checked(project, change):
    id = start_beside(project, "read x")
    call = project.client.start(
        "import mmap, os, time\n"
        "while not os.path.exists('go'): time.sleep(0.01)\n"
        "folder, file = (os.open(path, os.O_PATH) for path in ('.vscode', '.vscode/a'))\n",
        context="lasting",
    )
    wait_for(lambda: project.daemon.statuses() == ["running"] * 2, "the call")
    project.host("mkdir .vscode; cp source .vscode/a; touch go")
    project.client.result(call)
    end(project.client, id, input="\n")
    wait_for_tick()
    project.host("cp source b; mv b .vscode; ln -s b .vscode/c")
    project.works("true")
    result = project.client.run(change, context="lasting")
    assert "/workspace/.vscode was set aside" in result.text
    assert not (project.path / ".vscode").exists()


@needs_root
def test_what_an_agents_undo_makes_is_not_the_users(project):
    project.works("mkdir new; git config -f new/config core.pager planted")
    removal = project.works("rm new/config")
    project.works("git init -q --bare --template= new; rm new/config")
    start_beside(project, "read x")
    assert "new/config was set aside" in project.client.call("undo", run=removal.run).text


@needs_root
def test_an_ordinary_daemon_tells_the_user_where_their_file_went(make_daemon):
    project = Project(make_daemon(PROFILE, user=USER).start())
    project.host("git init -q")
    id = start(project.mount(), "read x")
    project.host("echo mine | tee .mcp.json .git/hooks/pre-commit")
    assert "Tell the user" in project.shell("true").text
    [moved] = project.set_aside()
    [event] = project.daemon.sql("SELECT * FROM events WHERE kind = 'protect'")
    for words in f"{project.path}/.mcp.json ", moved.name, "rename it back":
        assert words in event["detail"]
    end(project.client, id, input="\n")
    moved.rename(project.path / ".mcp.json")
    project.refused("echo x >.mcp.json", "echo x >.git/hooks/pre-commit")
    assert project.host("cat .mcp.json .git/hooks/pre-commit") == "mine\nmine\n"

"""Hard links to protected and hidden files, at other paths of the mounted folder."""

import os

import pytest
from harness import default_profile, proc_read, wait_for
from test_protect import Project, project

__all__ = ["project"]


@pytest.fixture
def own(make_daemon):
    return Project(make_daemon(default_profile(hide=[".env"])))


def link_many(project, source, pattern, count):
    for i in range(count):
        os.link(project.path / source, project.path / pattern.format(i))


def test_a_draft_that_the_user_put_in_place_cannot_be_written_through_a_link(project):
    project.make_repository()
    project.mount()
    project.works(
        "for n in 1 2; do echo $n >draft$n; done; mkdir -p a/locked; "
        "ln draft1 a/one; ln draft2 a/locked/two; chmod 0 a/locked"
    )
    project.host("mv draft1 .git/hooks/pre-commit; mv draft2 .mcp.json")
    assert '"/workspace/a/one"' in project.shell("echo x >a/one").notices[1]
    project.refused("chmod 755 a/locked; echo x >a/locked/two", "chmod +x a/one", "mv a b")
    assert project.shell("ln a/one three").exit_code
    assert project.host("cat .git/hooks/pre-commit .mcp.json") == "1\n2\n"

    project.host("cp a/one copy; mv copy a/one; rm a/locked/two")
    project.works("echo x >a/one; echo x >a/locked/two")
    project.works("echo y >a/one; echo y >a/locked/two")


def test_the_users_own_links_are_covered_whenever_they_are_made(own):
    own.host(
        "mkdir -p .vscode/a; echo 1 | tee .mcp.json .vscode/a/b file; echo secret >.env; "
        "ln .vscode/a/b early; ln .env plain; ln file free"
    )
    client = own.mount()
    own.refused("echo x >early")
    result = own.shell("cat plain")
    assert '"hide"' in result.notices[0] and "/workspace/plain" in result.notices[1], result
    own.works("echo 2 >free")
    own.host("mkdir d; ln .mcp.json d/later; ln file .vscode/new")
    own.refused("echo x >d/later", "echo x >free", "echo x >file")
    held = client.hold()
    own.host("ln .mcp.json during")
    wait_for(lambda: "/workspace/during " in proc_read(held.init, "mountinfo"), "the new mount")
    own.refused("echo x >during")
    client.release(held)
    own.mount(f"{own.path}:ro")
    assert own.shell("grep -rs secret .").stdout == []


def test_a_context_keeps_no_way_into_a_draft_that_the_user_linked_into_place(own):
    own.host("mkdir .claude")
    client = own.mount()
    assert client.run("held = open('draft', 'w')", context="a").status == "success"
    own.host("ln draft .claude/hook")
    assert "NameError" in client.run("held.write('x'); held.flush()", context="a").text
    assert (own.path / ".claude/hook").read_text() == ""


def test_a_link_in_a_worktree_does_not_lead_into_its_repository(own):
    own.make_repository()
    own.host("git worktree add -q ../linked")
    own.mount(own.top / "linked")
    own.works("echo 1 >draft; ln draft other")
    own.host("mv ../linked/draft .git/hooks/pre-commit")
    own.refused("echo x >other")


def test_a_link_deeper_than_any_path_is_covered(own):
    client = own.mount()
    descend = "import os\ntop = os.open('.', 0)\nfor _ in range(25):\n"
    descend += "    os.makedirs('d' * 200, exist_ok=True); os.chdir('d' * 200)\n"
    client.output(descend + "open('x', 'w'); os.link('x', 'draft', dst_dir_fd=top)")
    own.host("mv draft .mcp.json")
    assert "Read-only file system" in client.run(descend + "open('x', 'w')").text


def test_links_to_a_store_outside_cost_the_project_nothing(own):
    own.host(
        "mkdir -p ../store/x/.vscode; cd ../store/x; echo 1 | tee .vscode/settings.json index.js; "
        "touch .env; ln .env empty.js; cd ../../project; cp -al ../store node_modules"
    )
    own.mount()
    own.works("cd node_modules/x; rm empty.js; echo 2 >index.js; mv index.js main.js; touch new")
    own.refused("echo x >node_modules/x/.vscode/settings.json")


def test_packages_that_a_protected_folder_also_has_stay_writable(own):
    own.host(
        "mkdir -p ../store/x .claude/worktrees/a .claude/hooks .venv; echo 1 >../store/x/index; "
        "for to in node_modules .venv/site-packages target .claude/worktrees/a/target "
        ".claude/hooks/node_modules; do cp -al ../store $to; done"
    )
    own.mount()
    own.works("rm node_modules/x/index")
    own.host("cp -al ../store .claude/hooks/site-packages")
    own.works("rm .venv/site-packages/x/index target/x/index")


def test_many_links_take_one_mount_or_are_refused(own):
    own.host("mkdir -p a/many; echo 1 >.mcp.json")
    link_many(own, ".mcp.json", "a/many/{}", 1100)
    own.mount()
    own.refused("echo x >a/many/0", "echo x >a/many/1099", "touch a/many/new")
    own.works("touch a/new")
    link_many(own, ".mcp.json", "link{}", 1100)
    result = own.shell("touch ran")
    assert "are hard links to protected or hidden files; delete them" in result.text
    assert not (own.path / "ran").exists()
    own.host("rm link*")
    own.works("touch ran")

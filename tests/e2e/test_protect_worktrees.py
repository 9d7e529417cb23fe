"""Which repository a linked worktree shows, and how much of it."""

import pytest
from test_protect import Project

REPOSITORY = "/sandbox/.mounts/git"


@pytest.mark.parametrize(("folder", "registration"), [("worktrees/a", "."), ("worktrees", "a")])
def test_code_cannot_register_its_folder_as_a_worktree_of_the_one_above(
    daemon, folder, registration
):
    project = Project(daemon)
    project.host("git init -q --bare; mkdir -p worktrees/a; touch private")
    project.mount(project.path / folder).call(
        "run_command",
        command=f"echo 'gitdir: {registration}' >.git; echo ../.. >{registration}/commondir; "
        f"echo {project.path / folder}/.git >{registration}/gitdir",
    )
    assert (project.path / folder / ".git").is_file()
    project.mount(project.path / folder)
    project.works(f"test ! -e {REPOSITORY}/private")


def test_code_cannot_take_over_the_registration_of_a_worktree_below(daemon):
    project = Project(daemon)
    project.make_repository()
    project.host("git worktree add -q ../all/linked")
    project.mount(project.top / "all")
    project.works("mv linked/.git .; rm linked/file; rmdir linked; ln -s . linked")
    project.mount(project.top / "all")
    project.works(f"test ! -e {REPOSITORY}/HEAD")


@pytest.mark.profile(hide=[".env"])
def test_worktrees_inside_a_bare_repository_are_not_shown_through_it(daemon):
    project = Project(daemon)
    project.make_repository()
    project.host(
        "git clone -q --bare . ../bare; cd ../bare; git config user.name a; "
        "git config user.email a@example.com; git worktree add -q ours; git worktree add -q other; "
        "echo secret >ours/.env; ln ours/.env ours/plain; ln ours/file ours/copy"
    )
    project.mount(project.top / "bare/ours")
    project.works("echo 2 >file; git commit -qam second; git worktree prune; git gc -q")
    assert "Permission denied" in project.shell("cat plain").text
    for script in "cat ours/.env", "echo x >ours/.git", "echo x >other/file":
        assert project.shell(f"cd {REPOSITORY}; {script}").exit_code, script
    assert project.host("git -C ../bare/ours log -1 --format=%s") == "second\n"
    assert project.host("git -C ../bare/other branch --show-current") == "other\n"

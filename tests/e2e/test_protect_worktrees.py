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

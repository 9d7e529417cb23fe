#include <criterion/criterion.h>

#include "folder/git.h"

Test(git_config, what_git_writes_for_a_clone_is_harmless)
{
    cr_assert(git_config_is_harmless("[core]\n\tbare = false\n\tworktree = ../../../a # note\n"
                                     "[remote \"o\\\"\"]\n\turl = \"https://example.com/a\"\n"
                                     "[branch \"main\"]\r\n\tRemote = o\r\n",
                                     3));
}

Test(git_config, anything_that_runs_or_is_not_understood_is_not)
{
    static const char *const texts[] = {
        "[core]\nfsmonitor = x",
        "[core] pager = x",
        "[include]\npath = x",
        "[core]\nworktree = ../../../../x",
        "[remote \"o\"]\nurl = ext:\\\n:x",
        "[remote \"o\"]\nurl = ext:\\\r\n:x",
        "[submodule \"a\"]\nupdate = !x",
        "[user\nname = a",
        "x",
    };
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        cr_expect_not(git_config_is_harmless(texts[i], 3), "%s", texts[i]);
}

Test(git_config, paths_are_found)
{
    autostrv struct strv hooks = {0};
    autostrv struct strv includes = {0};
    git_config_paths("[Core]\nhooksPath = \"my hooks\" ; note\n[includeIf \"gitdir:/\"]\npath=../a",
                     &hooks, &includes);
    cr_assert(hooks.count == 1 && strv_contains(&hooks, "my hooks"));
    cr_assert(includes.count == 1 && strv_contains(&includes, "../a"));
}

/* Each is what `git config core.hooksPath` prints. */
Test(git_config, paths_are_read_as_git_reads_them)
{
    static const char *const cases[][2] = {
        {"[a.b \"c\"]\n[core]\nhooksPath = h", "h"}, {"[ \"a\"]\n[.b]\n[core]\nhooksPath = h", "h"},
        {"[core]\nhooksPath = a\\tb\\\\", "a\tb\\"}, {"[core]\nhooksPath = \" h \" \r\n", " h "},
        {"[core]\nhooksPath = \\\n  h\v", "h\v"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        autostrv struct strv hooks = {0};
        git_config_paths(cases[i][0], &hooks, &hooks);
        cr_expect(hooks.count == 1 && strv_contains(&hooks, cases[i][1]), "%s", cases[i][0]);
    }
}

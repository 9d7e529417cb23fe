#include "history/undo_protect.h"

#include "base/file.h"
#include "base/paths.h"
#include "folder/git.h"
#include "folder/survey.h"
#include "folder/watch.h"
#include "history/exclusions.h"

struct search {
    struct survey_rules rules;
    struct survey survey;
};

static void add_path(void *context, const char *path)
{
    struct search *search = context;
    if (survey_is_candidate(&search->rules, path))
        survey_add(&search->survey, &search->rules, path);
}

/* A linked worktree's config is outside the folder, and may name hooks inside it. */
static void add_worktree_config(struct search *search)
{
    autofree char *registration = git_worktree_registration(search->rules.folder);
    if (!registration || !json_length(search->rules.protect))
        return;
    autofree char *path = mem_printf("%s/../../config", registration);
    autobuf struct buf config = {0};
    if (file_read(path, MIB, &config) == 0)
        survey_add_config(&search->survey, &search->rules, buf_text(&config), ".git", "");
}

static bool overlaps(const char *a, const char *b)
{
    return paths_within(a, b) || paths_within(b, a);
}

/* A cache is moved with all that it holds. */
static bool reaches(const struct undo_step *step, const char *top)
{
    return step->source ? overlaps(step->path, top) || overlaps(step->source->path, top)
                        : paths_within(step->path, top);
}

static void refuse_within(const struct undo_plan *plan, const char *top)
{
    UNDO_PLAN_EACH (step, plan)
        if (step->state == STEP_PENDING && reaches(step, top))
            undo_plan_mark(step, STEP_CONFLICT, "it is protected, so only the user can change it");
}

/* Such as the config and the sample hooks of a repository that the runs made. */
static bool is_removable(const struct undo_plan *plan, int root, const char *path)
{
    const struct undo_step *step = undo_plan_find(plan, path);
    return step && !step->before.mode && git_path_is_harmless(root, path);
}

void undo_protect(const struct undo_plan *plan, int root, const struct json *request)
{
    autostrv struct strv global_configs = {0};
    struct stat info;
    if (fstat(root, &info) == 0)
        git_global_configs(info.st_uid, &global_configs);
    struct search search = {{root, json_get_string(request, "folder"), json_get(request, "protect"),
                             json_get(request, "hide"), &global_configs}};
    struct survey *survey = &search.survey;
    survey_start(survey, &search.rules);
    struct watch *watch = watch_new(root, add_path, &search);
    watch_look(watch);
    watch_free(watch);
    add_worktree_config(&search);

    STRV_FOREACH (path, &survey->protected)
        if (!is_removable(plan, root, path))
            refuse_within(plan, path);
    const struct strv *lists[] = {&survey->named, &survey->missing, &survey->hidden,
                                  &survey->worktrees};
    for (size_t i = 0; i < COUNT_OF(lists); i++)
        STRV_FOREACH (path, lists[i])
            refuse_within(plan, path);
    UNDO_PLAN_EACH (step, plan)
        if (step->state == STEP_PENDING && exclusions_is_hidden(search.rules.hide, step->path))
            undo_plan_mark(step, STEP_CONFLICT, "it is hidden, so only the user can change it");
    survey_free(survey);
}

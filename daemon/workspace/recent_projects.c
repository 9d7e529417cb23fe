#include "daemon/workspace/recent_projects.h"

#include <string.h>

#include "base/text.h"

static void forget(struct recent_project *project)
{
    pool_release_warm(TAKE(project->request));
    profile_unref(TAKE(project->profile));
}

static bool is_same_project(const struct profile *a, const struct profile *b)
{
    return text_equal(a->name, b->name) &&
           text_equal(a->spec->workspace_folder, b->spec->workspace_folder);
}

void recent_projects_add(struct recent_projects *recent, struct pool *pool, struct profile *profile)
{
    struct recent_project *items = recent->items;
    size_t at = 0;
    while (at < RECENT_PROJECTS_MAX - 1 && items[at].profile &&
           !is_same_project(items[at].profile, profile))
        at++;
    struct recent_project replaced = items[at];
    memmove(items + 1, items, at * sizeof *items);
    items[0].profile = profile_ref(profile);
    items[0].request = pool_request_warm(pool, profile->spec, 1, profile->name);
    forget(&replaced);
}

void recent_projects_clear(struct recent_projects *recent)
{
    for (size_t i = 0; i < RECENT_PROJECTS_MAX; i++)
        forget(&recent->items[i]);
}

#include "daemon/workspace/registry.h"

#include "daemon/workspace/scheduler.h"
#include "daemon/workspace/storage.h"

/* The first that matches is used. The last is the default. */
static const struct storage_type *const storage_types[] = {
    &storage_host_folder,
    &storage_memory,
};

static struct storage *open_storage(struct workspace *workspace)
{
    size_t i = 0;
    while (i < COUNT_OF(storage_types) - 1 && !storage_types[i]->matches(workspace->profile))
        i++;
    return storage_types[i]->open(workspace);
}

struct workspace *registry_join(struct registry *registry, struct profile *profile, int64_t id,
                                struct workspace_member *member)
{
    struct workspace *workspace = mem_alloc(sizeof *workspace);
    *workspace =
        (struct workspace){.env = registry->env, .id = id, .profile = profile_ref(profile)};
    TAILQ_INIT(&workspace->members);
    TAILQ_INSERT_TAIL(&workspace->members, member, link);
    queue_init(&workspace->queue);
    workspace->storage = open_storage(workspace);
    workspace->scheduler = scheduler_new(workspace);
    workspace->lifecycle =
        lifecycle_new(workspace, registry->pool, &registry->all, &scheduler_handlers);
    TAILQ_INSERT_TAIL(&registry->all, workspace, link);
    return workspace;
}

void registry_leave(struct registry *registry, struct workspace *workspace)
{
    scheduler_free(workspace->scheduler);
    lifecycle_free(workspace->lifecycle);
    TAILQ_REMOVE(&registry->all, workspace, link);
    free(workspace->storage);
    profile_unref(workspace->profile);
    free(workspace);
}

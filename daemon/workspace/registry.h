/* All the daemon's open workspaces. It puts each one together, and frees it: a throwaway one when
 * its last member leaves, and a kept one when it has neither a member nor a sandbox. */
#pragma once

#include "daemon/workspace/history_cache.h"
#include "daemon/workspace/recent_projects.h"
#include "daemon/workspace/workspace.h"

struct registry {
    struct env *env;
    struct pool *pool;
    struct workspace_list all;
    struct recent_projects recent;
    struct history_cache history_cache;
};

/* A session has opened with a mounted folder. Sees to it that its first call, and that of the
 * folder's next session, finds a sandbox started. */
void registry_warm_project(struct registry *registry, struct workspace *workspace);

/* A new throwaway workspace for the session with this token. An `id` other than 0 gets the files
 * that were parked under it. */
struct workspace *registry_open_throwaway(struct registry *registry, struct profile *profile,
                                          int64_t id, const char *token);
/* The user's workspace that `profile->kept` names, created if need be. Fails if its members have a
 * sandbox that `profile` cannot share. */
struct workspace *registry_open_kept(struct registry *registry, struct profile *profile, uid_t uid,
                                     const struct client_hello *hello, struct strv *warnings,
                                     struct error *err);
/* A kept workspace that is open, or NULL. */
struct workspace *registry_find(const struct registry *registry, uid_t uid, const char *profile,
                                const char *name);

/* Follows each registry_open_*(). The member gets the notices that nobody has heard. */
void registry_join(struct workspace *workspace, struct workspace_member *member);
/* For a member of a kept workspace whose session has ended, but whose background processes go on.
 * `unheard` is as for registry_leave(). */
void registry_make_visitor(struct workspace *workspace, struct workspace_member *member,
                           const struct strv *unheard);
/* The member must have no calls, and can still get notices during this. `unheard` are those that it
 * has not passed on. */
void registry_leave(struct workspace *workspace, struct workspace_member *member,
                    const struct strv *unheard);

/* Comes before `next` replaces the config. */
void registry_note_reload(struct registry *registry, const struct config *next);

/* Has history look at the large stopped workspaces that were used lately, so that their next call
 * does not wait for that. The history cache must be empty. */
void registry_warm_histories(struct registry *registry);

/* Frees a workspace that has no members, and ends its sandbox. */
void registry_close(struct workspace *workspace);
/* For the daemon's stop. None may have members. */
void registry_close_all(struct registry *registry);
/* Closes and deletes a kept workspace, which must have no members. */
int registry_delete(struct registry *registry, const struct kept *kept, struct error *err);
/* Deletes the kept workspaces that have been unused for `keep_for`. Returns the seconds after which
 * to do so again, or 0 for never. */
double registry_expire(struct registry *registry);

/* Kept workspaces as they are stored, in workspaces/ in the state folder:
 *
 *   UID+PROFILE+NAME/             the folder of its storage (see storage_disk.c)
 *   UID+PROFILE+NAME+record.json  its record; the time of that file is its last use
 *
 * The record is outside the folder, so a folder that was deleted is not taken for a new one. */
#pragma once

#include <time.h>

#include "daemon/env/env.h"

struct kept {
    TAILQ_ENTRY(kept) link;
    uid_t uid;
    char *profile;
    char *name;
    char *folder;
    time_t last_use; /* 0 if it has no record */
    bool is_new;     /* kept_open() created it */

    int64_t size;        /* of its files and HOME, when they were last measured */
    int64_t paths;       /* about how many of its own history last found */
    bool has_contexts;   /* true in a record that is read only if a daemon ended with them */
    struct strv notices; /* that no session has heard yet */
};

TAILQ_HEAD(kept_list, kept);

/* Reads its record, if it has one. Nothing is created. */
struct kept *kept_load(const struct env *env, uid_t uid, const char *profile, const char *name);
/* NULL is allowed. */
void kept_free(struct kept *kept);
/* Fills `list` with those of `uid`, or everyone's if that is negative. */
void kept_load_all(const struct env *env, int64_t uid, struct kept_list *list);
void kept_free_all(struct kept_list *list);

/* Creates it if it is new, and fails if its files have gone. */
int kept_open(const struct env *env, struct kept *kept, struct error *err);
int kept_check(const struct kept *kept, struct error *err);
/* Writes the record. */
int kept_save(const struct kept *kept);
/* Makes now its last use. */
void kept_touch(struct kept *kept);
int kept_delete(const struct env *env, const struct kept *kept, struct error *err);

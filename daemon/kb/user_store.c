#include "daemon/kb/user_store.h"

#include <errno.h>

#include "base/file.h"
#include "base/paths.h"
#include "db/kb_format.h"

struct user_store *user_store_new(struct env *env, uid_t uid, struct error *err)
{
    struct work_queue *work_queue = work_queue_new(env->site.loop, err);
    if (!work_queue)
        return NULL;
    struct user_store *user_store = mem_alloc(sizeof *user_store);
    *user_store = (struct user_store){
        .env = env,
        .uid = uid,
        .path = mem_printf("%s/" USER_STORE_FOLDER "/%u.db", env->state_folder, uid),
        .work_queue = work_queue,
    };
    return user_store;
}

void user_store_free(struct user_store *user_store)
{
    work_queue_free(user_store->work_queue);
    sqlite3_close(user_store->db);
    free(user_store->path);
    free(user_store);
}

int user_store_open(struct user_store *user_store, struct error *err)
{
    autofree char *folder = paths_parent(user_store->path);
    if (!user_store->db && (errno = -file_make_folders(folder)))
        return error_errno(err, "cannot make the folder %s", folder);
    return kb_format_open(user_store->path, &user_store->db, err);
}

void user_store_shed_memory(struct user_store *user_store)
{
    if (user_store->db)
        sqlite3_db_release_memory(user_store->db);
    mem_shed();
}

#include "daemon/kb/user_store.h"

#include <errno.h>

#include "base/file.h"
#include "base/paths.h"
#include "db/kb_format.h"

struct user_store *user_store_new(struct env *env, uid_t uid, struct error *err)
{
    struct work_queue *work_queue = work_queue_new(env->loop, err);
    if (!work_queue)
        return NULL;
    struct user_store *store = mem_alloc(sizeof *store);
    *store = (struct user_store){
        .env = env,
        .uid = uid,
        .path = mem_printf("%s/" USER_STORE_FOLDER "/%u.db", env->state_folder, uid),
        .work_queue = work_queue,
    };
    return store;
}

void user_store_free(struct user_store *store)
{
    work_queue_free(store->work_queue);
    sqlite3_close(store->db);
    free(store->path);
    free(store);
}

int user_store_open(struct user_store *store, struct error *err)
{
    autofree char *folder = paths_parent(store->path);
    if (!store->db && (errno = -file_make_folders(folder)))
        return error_errno(err, "cannot make the folder %s", folder);
    return kb_format_open(store->path, &store->db, err);
}

void user_store_shed_memory(struct user_store *store)
{
    if (store->db)
        sqlite3_db_release_memory(store->db);
    mem_shed();
}

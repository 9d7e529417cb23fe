#include "daemon/kb/user_store.h"

#include <errno.h>

#include "base/file.h"
#include "base/paths.h"
#include "db/kb_format.h"

struct shelf *shelf_new(struct daemon *daemon, uid_t uid, struct error *err)
{
    struct errands *errands = errands_new(daemon->site.loop, err);
    if (!errands)
        return NULL;
    struct shelf *shelf = mem_alloc(sizeof *shelf);
    *shelf = (struct shelf){
        .daemon = daemon,
        .uid = uid,
        .path = mem_printf("%s/" SHELF_FOLDER "/%u.db", daemon->state_folder, uid),
        .errands = errands,
    };
    return shelf;
}

void shelf_free(struct shelf *shelf)
{
    errands_free(shelf->errands);
    sqlite3_close(shelf->db);
    free(shelf->path);
    free(shelf);
}

int shelf_open(struct shelf *shelf, struct error *err)
{
    autofree char *folder = paths_parent(shelf->path);
    if (!shelf->db && (errno = -file_make_folders(folder)))
        return error_errno(err, "cannot make the folder %s", folder);
    return kb_format_open(shelf->path, &shelf->db, err);
}

void shelf_shed_memory(struct shelf *shelf)
{
    if (shelf->db)
        sqlite3_db_release_memory(shelf->db);
    mem_shed();
}

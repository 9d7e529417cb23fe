#include "db/audit_file.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "db/audit_format.h"
#include "db/audit_live.h"
#include "db/audit_reserve.h"

/* 0 if there is no such file. While we hold a file open, no other can get its number. */
static ino_t inode_of(const char *path)
{
    struct stat info;
    return stat(path, &info) == 0 ? info.st_ino : 0;
}

/* Only a stat() that finds no file, or another file, shows that ours has gone. */
static bool is_named(ino_t inode, const char *path)
{
    struct stat info;
    return stat(path, &info) == 0 ? info.st_ino == inode : errno != ENOENT && errno != ENOTDIR;
}

void audit_file_init(struct audit_file *file, const char *folder, const char *instance)
{
    *file = (struct audit_file){
        .folder = mem_strdup(folder),
        .path = mem_printf("%s/" AUDIT_FILE, folder),
        .log_path = mem_printf("%s/" AUDIT_FILE "-wal", folder),
        .instance = mem_strdup(instance),
    };
}

/* A state folder has one daemon, so whatever is still open was left by a dead one. */
static int recover(struct audit_file *file, struct error *err)
{
    static const char updates[] =
        "UPDATE runs SET status = 'interrupted', error = 'The daemon died during this run' "
        "WHERE status = 'running';"
        "UPDATE sessions SET ended_at = " AUDIT_NOW " WHERE ended_at IS NULL AND id IN "
        "(SELECT session_id FROM resumable)";
    int result = database_begin(file->db, err);
    if (result == 0)
        result = database_exec(file->db, updates, err);
    if (result == 0 && file->live)
        result = audit_live_restore(file->live, file->db, err);
    return database_conclude(file->db, result, err);
}

static void disconnect(struct audit_file *file)
{
    checkpointer_stop(TAKE(file->checkpointer));
    sqlite3_close(TAKE(file->db));
}

static int open_database(struct audit_file *file, struct error *err)
{
    int result = database_open(file->path, &audit_format, DATABASE_WRITE, &file->db, err);
    if (result < 0 ||
        (result = database_exec(file->db, "PRAGMA journal_size_limit = 33554432", err)) < 0)
        return result;
    file->inode = inode_of(file->path);
    file->log_inode = inode_of(file->log_path);
    file->checkpointer = checkpointer_start(file->db, err);
    return file->checkpointer ? recover(file, err) : -EIO;
}

int audit_file_open(struct audit_file *file, struct error *err)
{
    if ((errno = -file_make_folders(file->folder)))
        return error_errno(err, "cannot make the state folder %s", file->folder);
    int result = open_database(file, err);
    if (result < 0) {
        disconnect(file);
        return result;
    }
    sqlite3_close(TAKE(file->live));
    audit_reserve_make(file->path);
    return 0;
}

bool audit_file_in_place(const struct audit_file *file)
{
    return file->db && is_named(file->inode, file->path) &&
           is_named(file->log_inode, file->log_path);
}

void audit_file_abandon(struct audit_file *file)
{
    if (!file->db)
        return;
    file->live = audit_live_save(file->db, file->instance);
    /* The file may have been moved without its log, or only the log deleted. */
    checkpointer_run(file->checkpointer);
    /* SQLite would apply the old log, or its index, to whatever file has the name next. */
    ino_t log = inode_of(file->log_path);
    if (log == file->log_inode)
        unlink(file->log_path);
    if (log == file->log_inode || !log || inode_of(file->path) == file->inode) {
        autofree char *index = mem_printf("%s-shm", file->path);
        unlink(index);
    }
    sqlite3_db_config(file->db, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, NULL);
    disconnect(file);
}

void audit_file_free(struct audit_file *file)
{
    disconnect(file);
    sqlite3_close(file->live);
    free(file->folder);
    free(file->path);
    free(file->log_path);
    free(file->instance);
}

#include "daemon/workspace/kept.h"

#include <ctype.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "daemon/workspace/disk.h"
#include "daemon/workspace/history_deletion.h"
#include "pool/guest.h"

#define FOLDER "workspaces"
#define RECORD "+record.json"

static char *record_path(const struct kept *kept)
{
    return mem_printf("%s" RECORD, kept->folder);
}

/* A profile's name can hold anything, so it is percent-encoded. */
static char *folder_path(const struct env *env, uid_t uid, const char *profile, const char *name)
{
    autobuf struct buf entry = {0};
    buf_printf(&entry, FOLDER "/%u+", uid);
    for (const unsigned char *at = (const unsigned char *)profile; *at; at++)
        buf_printf(&entry, isalnum(*at) || strchr("._-", *at) ? "%c" : "%%%02X", *at);
    buf_printf(&entry, "+%s", name);
    return disk_path(env, buf_text(&entry));
}

struct kept *kept_load(const struct env *env, uid_t uid, const char *profile, const char *name)
{
    struct kept *kept = mem_alloc(sizeof *kept);
    *kept = (struct kept){.uid = uid,
                          .profile = mem_strdup(profile),
                          .name = mem_strdup(name),
                          .folder = folder_path(env, uid, profile, name)};
    autofree char *path = record_path(kept);
    autojson struct json *record = NULL;
    struct stat info;
    if (stat(path, &info) < 0)
        return kept;
    json_parse_file(path, &record, NULL); /* a loss of power can leave it empty */
    kept->last_use = info.st_mtime;
    kept->size = json_get_int(record, "size", 0);
    kept->paths = json_get_int(record, "paths", 0);
    kept->has_contexts = json_true(json_get(record, "has_contexts"));
    JSON_FOREACH (notice, json_get(record, "notices"))
        STRV_ADD(&kept->notices, json_string(notice));
    return kept;
}

void kept_free(struct kept *kept)
{
    if (!kept)
        return;
    free(kept->profile);
    free(kept->name);
    free(kept->folder);
    strv_free(&kept->notices);
    free(kept);
}

static int is_record(const struct dirent *entry)
{
    return fnmatch("*" RECORD, entry->d_name, 0) == 0;
}

/* The record's name says whose it is, so that a damaged one is still found. */
static struct kept *load_record(const struct env *env, const char *file)
{
    autostrv struct strv parts = {0};
    strv_split(&parts, file, "+");
    if (parts.count != 4)
        return NULL;
    autobuf struct buf profile = {0};
    for (const char *at = parts.items[1]; *at; at++) {
        bool is_escape = *at == '%' && at[1] && at[2];
        buf_printf(&profile, "%c",
                   is_escape ? (int)strtol((char[]){at[1], at[2], 0}, NULL, 16) : *at);
        at += is_escape ? 2 : 0;
    }
    return kept_load(env, (uid_t)strtoul(parts.items[0], NULL, 10), buf_text(&profile),
                     parts.items[2]);
}

void kept_load_all(const struct env *env, int64_t uid, struct kept_list *list)
{
    TAILQ_INIT(list);
    autofree char *folder = disk_path(env, FOLDER);
    struct dirent **entries = NULL;
    int count = scandir(folder, &entries, is_record, alphasort);
    for (int i = 0; i < count; i++) {
        struct kept *kept = load_record(env, entries[i]->d_name);
        if (kept && (uid < 0 || kept->uid == uid))
            TAILQ_INSERT_TAIL(list, kept, link);
        else
            kept_free(kept);
        free(entries[i]);
    }
    free(entries);
}

void kept_free_all(struct kept_list *list)
{
    LIST_EACH_SAFE (struct kept, kept, list)
        kept_free(kept);
}

int kept_check(const struct kept *kept, struct error *err)
{
    autofree char *files = mem_printf("%s" GUEST_WORKSPACE, kept->folder);
    if (file_exists(files))
        return 0;
    return error_set(err, ENOENT,
                     "the folder of the kept workspace \"%s\" is missing; put %s back, or start "
                     "again after `sandboxctl workspace delete %s --profile %s`",
                     kept->name, files, kept->name, kept->profile);
}

int kept_open(const struct env *env, struct kept *kept, struct error *err)
{
    if (kept->last_use)
        return kept_check(kept, err);
    struct free_space space = env_free_space(env);
    if (free_space_claim(&space, 0, err) < 0)
        return error_wrap(err, -ENOSPC, "cannot create the kept workspace \"%s\"", kept->name);
    kept->last_use = time(NULL);
    kept->is_new = true;
    autofree char *files = mem_printf("%s" GUEST_WORKSPACE, kept->folder);
    if ((errno = -file_make_folders(files)) || (errno = -kept_save(kept)))
        return error_errno(err, "cannot create the kept workspace %s", kept->folder);
    return 0;
}

int kept_save(const struct kept *kept)
{
    autojson struct json *record = json_new_object();
    json_set_int(record, "size", kept->size);
    json_set_int(record, "paths", kept->paths);
    json_set_bool(record, "has_contexts", kept->has_contexts);
    json_set(record, "notices", json_new_strings(&kept->notices));
    autofree char *text = json_text(record);
    autofree char *path = record_path(kept);
    autofree char *partial = mem_printf("%s.partial", path);
    autoclose int fd = open(partial, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    int result = fd < 0 ? -errno : file_write_all(fd, text, strlen(text));
    if (result == 0)
        futimens(fd, (struct timespec[]){{kept->last_use}, {kept->last_use}});
    if (result == 0 && rename(partial, path) < 0)
        result = -errno;
    if (result < 0)
        unlink(partial);
    return result;
}

void kept_touch(struct kept *kept)
{
    kept->last_use = time(NULL);
    autofree char *path = record_path(kept);
    utimensat(AT_FDCWD, path, NULL, 0);
}

int kept_delete(const struct env *env, const struct kept *kept, struct error *err)
{
    autofree char *path = record_path(kept);
    autofree char *files = mem_printf("%s/workspace", kept->folder);
    if ((errno = -history_delete(env, files)) ||
        (errno = -disk_discard_storage(env, kept->folder)) || unlink(path) < 0)
        return error_errno(err, "cannot delete %s", kept->folder);
    return 0;
}

#include "pool/runtime/claim.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "base/text.h"
#include "pool/runtime/command.h"

#define NOTE           "/claim" /* lines: the name, then each word of the command */
#define CREATED        "/claim-created"
#define DELETE_TIMEOUT 30.0 /* seconds */

struct deletion {
    const struct pool_env *pool_env;
    char *note;
};

static void read_note(const char *path, struct strv *lines)
{
    autobuf struct buf text = {0};
    if (file_read(path, 64 * KIB, &text) == 0)
        strv_split(lines, buf_text(&text), "\n");
}

char *claim_name(const char *folder)
{
    autofree char *path = mem_printf("%s" NOTE, folder);
    autostrv struct strv lines = {0};
    read_note(path, &lines);
    return lines.count > 1 ? mem_strdup(lines.items[0]) : NULL;
}

bool claim_is_noted(const char *folder)
{
    autofree char *name = claim_name(folder);
    return name != NULL;
}

static int write_note(const char *folder, const struct strv *client, struct error *err)
{
    autofree char *path = mem_printf("%s" NOTE, folder);
    autofree char *command = strv_join(client, "\n");
    autobuf struct buf text = {0};
    buf_add_text(&text, "sandboxd-");
    text_add_random(&text, 12);
    buf_printf(&text, "\n%s\n", command);
    autoclose int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    if (fd < 0 || (errno = -file_write_all(fd, buf_text(&text), text.length)))
        return error_errno(err, "cannot write %s", path);
    return 0;
}

static char *manifest_of(const struct spec *spec)
{
    autofree char *name = claim_name(spec->storage_folder);
    autofree char *size = mem_printf("%" PRIu64, spec->workspace_size);
    autojson struct json *manifest = json_new_object();
    json_set_string(manifest, "apiVersion", "v1");
    json_set_string(manifest, "kind", "PersistentVolumeClaim");
    struct json *metadata = json_set(manifest, "metadata", json_new_object());
    json_set_string(metadata, "name", name);
    json_set_string(json_set(metadata, "labels", json_new_object()), "app.kubernetes.io/managed-by",
                    "sandboxd");
    struct json *claim = json_set(manifest, "spec", json_new_object());
    json_append(json_set(claim, "accessModes", json_new_array()), json_new_string("ReadWriteOnce"));
    json_set_string(claim, "storageClassName", spec_text(spec, "kubernetes.storage_class"));
    struct json *resources = json_set(claim, "resources", json_new_object());
    json_set_string(json_set(resources, "requests", json_new_object()), "storage", size);
    return json_text(manifest);
}

int claim_prepare(const struct spec *spec, const struct strv *client, char **manifest,
                  struct error *err)
{
    *manifest = NULL;
    const char *folder = spec->storage_folder;
    autofree char *created = folder ? mem_printf("%s" CREATED, folder) : NULL;
    if (!folder || file_exists(created))
        return 0;
    int result = claim_is_noted(folder) ? 0 : write_note(folder, client, err);
    if (result == 0)
        *manifest = manifest_of(spec);
    return result;
}

void claim_set_created(const struct spec *spec)
{
    autofree char *created = mem_printf("%s" CREATED, spec->storage_folder);
    autoclose int fd = open(created, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    (void)fd;
}

int claim_release(const char *folder, const char *released)
{
    autofree char *name = claim_name(folder);
    if (!name)
        return 0;
    autofree char *from = mem_printf("%s" NOTE, folder);
    autofree char *to = mem_printf("%s/%s", released, name);
    int result = file_make_folders(released);
    return result == 0 && rename(from, to) < 0 ? -errno : result;
}

static void on_deleted(void *context, const struct command_result *result)
{
    struct deletion *deletion = context;
    if (result->succeeded)
        unlink(deletion->note);
    else
        pool_env_event(deletion->pool_env, "runtime", "the volume claim %s is not deleted yet: %s",
                       basename(deletion->note), result->error_text);
    free(deletion->note);
    free(deletion);
}

static void delete_noted(const struct pool_env *pool_env, const char *note)
{
    autostrv struct strv words = {0};
    read_note(note, &words);
    if (words.count < 2)
        return;
    STRV_ADD(&words, "delete", "persistentvolumeclaims", "--wait=false", "--ignore-not-found", "--",
             words.items[0]);
    struct deletion *deletion = mem_alloc(sizeof *deletion);
    *deletion = (struct deletion){pool_env, mem_strdup(note)};
    command_start(pool_env->loop, &(struct command_plan){
                                      .program = words.items[1],
                                      .arguments = (const char *const *)words.items + 2,
                                      .timeout = DELETE_TIMEOUT,
                                      .done = on_deleted,
                                      .context = deletion,
                                  });
}

void claim_delete_released(const struct pool_env *pool_env, const char *released)
{
    DIR *listing = opendir(released);
    if (!listing)
        return;
    for (const struct dirent *entry; (entry = readdir(listing));) {
        autofree char *note = mem_printf("%s/%s", released, entry->d_name);
        if (*entry->d_name != '.')
            delete_noted(pool_env, note);
    }
    closedir(listing);
}

#include "client/diff/net.h"

#include <errno.h>
#include <string.h>

#include "base/paths.h"
#include "base/text.h"

struct reader {
    struct net *net;
    size_t capacity;
    struct strv folders;
    char *path; /* of the step before */
    struct file_version after;
};

static int note_folder(void *context, const struct change *change)
{
    struct strv *folders = &((struct reader *)context)->folders;
    if (!folders->count || !text_equal(folders->items[folders->count - 1], change->folder))
        STRV_ADD(folders, change->folder);
    return 0;
}

static int choose_folder(struct net *net, const struct strv *folders, const char *cwd,
                         struct error *err)
{
    /* They are sorted, so the last that fits is the innermost. */
    STRV_FOREACH (folder, folders)
        if (folders->count == 1 || (cwd && paths_within(cwd, folder)))
            mem_replace(&net->folder, folder);
    net->has_other_folders = folders->count > 1;
    if (net->folder || !folders->count)
        return 0;
    autofree char *names = strv_join(folders, ", ");
    return error_set(err, EINVAL,
                     "those runs changed %zu folders, and a diff is of one; run this inside the "
                     "folder, or add --session: %s",
                     folders->count, names);
}

static bool is_same(const struct file_version *a, const struct file_version *b)
{
    return a->mode == b->mode && text_equal(a->hash, b->hash);
}

static int note_edit(void *context, const struct change *step)
{
    struct reader *reader = context;
    if (!text_equal(step->folder, reader->net->folder))
        return 0;
    /* Runs that overlap each have a row for the same step. */
    if (text_equal(step->path, reader->path) && !is_same(&reader->after, &step->before) &&
        !(audit_scope_is_shared(step->scope) && is_same(&reader->after, &step->after)))
        STRV_ADD(&reader->net->edited, step->path);
    mem_replace(&reader->path, step->path);
    reader->after = step->after;
    return 0;
}

static int keep(void *context, const struct change *change)
{
    struct reader *reader = context;
    struct net *net = reader->net;
    if (!text_equal(change->folder, net->folder))
        return 0;
    if (net->count == reader->capacity) {
        reader->capacity = 2 * reader->capacity + 16;
        net->changes = mem_resize(net->changes, reader->capacity, sizeof *change);
    }
    struct change *kept = &net->changes[net->count++];
    *kept = *change;
    kept->folder = net->folder;
    kept->path = mem_strdup(change->path);
    kept->scope = mem_strdup(change->scope);
    return 0;
}

int net_read(struct net *net, sqlite3 *db, const struct audit_filter *filter, const char *cwd,
             struct error *err)
{
    autobuf struct buf ids = {0};
    int result = audit_find_changing_runs(db, filter, &ids, err);
    const int64_t *runs = (const void *)ids.block;
    size_t count = ids.length / sizeof *runs;
    struct reader reader = {net};
    if (result == 0)
        result = audit_changes_net(db, runs, count, note_folder, &reader, err);
    if (result == 0)
        result = choose_folder(net, &reader.folders, cwd, err);
    if (result == 0 && count > 1)
        result = audit_changes_each(db, runs, count, note_edit, &reader, err);
    if (result == 0)
        result = audit_changes_net(db, runs, count, keep, &reader, err);
    strv_free(&reader.folders);
    free(reader.path);
    return result;
}

void net_free(struct net *net)
{
    for (size_t i = 0; i < net->count; i++) {
        free((char *)net->changes[i].path);
        free((char *)net->changes[i].scope);
    }
    free(net->changes);
    free(net->folder);
    strv_free(&net->edited);
}

static int compare_prefix(const void *prefix, const void *change)
{
    return strncmp(prefix, ((const struct change *)change)->path, strlen(prefix));
}

bool net_has_below(const struct net *net, const char *path)
{
    autofree char *prefix = mem_printf("%s/", path);
    return bsearch(prefix, net->changes, net->count, sizeof *net->changes, compare_prefix);
}

static int compare_path(const void *path, const void *item)
{
    return strcmp(path, *(char *const *)item);
}

bool net_was_edited(const struct net *net, const char *path)
{
    return net->edited.count &&
           bsearch(path, net->edited.items, net->edited.count, sizeof(char *), compare_path);
}

#include "history/summary.h"

#include "base/text.h"

#define PATHS_MAX 10

struct path_list {
    struct strv first;
    int64_t count;
};

struct lists {
    struct path_list changed;
    struct path_list lost;
    struct path_list caches;
};

static void add(struct path_list *list, const char *path)
{
    if (strv_contains(&list->first, path))
        return;
    if (list->count++ < PATHS_MAX)
        STRV_ADD(&list->first, path);
}

/* All of git's own files count as one, or they would crowd out the others. */
static int take_change(void *context, const struct change *change)
{
    struct lists *lists = context;
    add(&lists->changed, text_after(change->path, ".git/") ? ".git" : change->path);
    if (audit_changes_loses_cache(change))
        add(&lists->caches, change->path);
    else if (!change->restorable)
        add(&lists->lost, change->path);
    return 0;
}

static void add_notice(struct json *summary, const char *opening, const struct path_list *paths,
                       const char *closing)
{
    if (!paths->count)
        return;
    autobuf struct buf text = {0};
    buf_add_text(&text, opening);
    for (size_t i = 0; i < paths->first.count; i++) {
        autojson struct json *name = json_new_string(paths->first.items[i]);
        buf_add_text(&text, i ? ", " : "");
        json_write(&text, name);
    }
    if (paths->count > PATHS_MAX)
        buf_printf(&text, " and %lld more", (long long)paths->count - PATHS_MAX);
    buf_add_text(&text, closing);
    if (!json_get(summary, "notices"))
        json_set(summary, "notices", json_new_array());
    json_append(json_edit(summary, "notices"), json_new_string(buf_text(&text)));
}

int summary_write(struct outbox *outbox, int64_t run, struct json *summary, struct error *err)
{
    struct lists lists = {0};
    int result = outbox_read_sent(outbox, run, take_change, &lists, err);
    if (lists.changed.count) {
        json_set(summary, "changed", json_new_strings(&lists.changed.first));
        json_set_int(summary, "count", lists.changed.count);
    }
    add_notice(summary, "Not restorable, so undo cannot take back the change to: ", &lists.lost,
               ". History keeps no copy of a file that is over history.max_file, cannot be read, "
               "or does not fit in history.max_size or on the disk.");
    add_notice(summary, "Undo cannot bring back a cache, and this run deleted: ", &lists.caches,
               ".");
    strv_free(&lists.changed.first);
    strv_free(&lists.lost.first);
    strv_free(&lists.caches.first);
    return result;
}

#include "daemon/workspace/history_shelf.h"

#include <string.h>

#include "base/text.h"

/* Returns NULL if the place is empty. */
static struct history *remove_at(struct history_shelf *shelf, size_t at)
{
    struct shelved_history *items = shelf->items;
    struct history *history = items[at].history;
    free(items[at].folder);
    memmove(items + at, items + at + 1, (HISTORY_SHELF_MAX - at - 1) * sizeof *items);
    items[HISTORY_SHELF_MAX - 1] = (struct shelved_history){0};
    return history;
}

static struct history *remove_folder(struct history_shelf *shelf, const char *folder)
{
    for (size_t i = 0; i < HISTORY_SHELF_MAX && shelf->items[i].history; i++)
        if (text_equal(shelf->items[i].folder, folder))
            return remove_at(shelf, i);
    return NULL;
}

struct history *history_shelf_take(struct history_shelf *shelf, struct workspace *workspace,
                                   run_hook_changed *changed)
{
    struct history *history = remove_folder(shelf, workspace->folder);
    if (!history)
        return history_new(workspace, changed);
    history_attach(history, workspace);
    return history;
}

void history_shelf_put(struct history_shelf *shelf, const struct workspace *workspace,
                       struct history *history)
{
    if (!history_detach(history)) {
        history_free(history);
        return;
    }
    struct shelved_history *items = shelf->items;
    history_free(remove_at(shelf, HISTORY_SHELF_MAX - 1));
    memmove(items + 1, items, (HISTORY_SHELF_MAX - 1) * sizeof *items);
    items[0] = (struct shelved_history){mem_strdup(workspace->folder), history, time(NULL)};
}

void history_shelf_drop(struct history_shelf *shelf, const char *folder)
{
    history_free(remove_folder(shelf, folder));
}

void history_shelf_expire(struct history_shelf *shelf, double age)
{
    for (size_t i = HISTORY_SHELF_MAX; i-- > 0;)
        if (age == 0 || difftime(time(NULL), shelf->items[i].since) >= age)
            history_free(remove_at(shelf, i));
}

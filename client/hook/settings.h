/* Finds, sets and removes our hook in the text of a client's settings. `client` is a row of
 * dialects_table. */
#pragma once

#include "client/hook/dialects.h"

struct hook_setting {
    struct json *list;       /* all the hooks of the event */
    size_t index;            /* of the item that has ours, or else the list's length */
    const struct json *item; /* these two are NULL if there is none */
    const char *line;
};

#define autohook CLEANUP(settings_free_hook)

int settings_find_hook(const struct action_row *client, const struct buf *text,
                       struct hook_setting *found, struct error *err);
void settings_free_hook(struct hook_setting *found);
/* The name of the member that turns all hooks off, or NULL. */
const char *settings_find_switch(const struct json *settings);
/* Fails if the client would not run a hook that is in these settings. */
int settings_check_heeded(const struct dialect *dialect, const char *text, struct error *err);
/* The item of the list that runs `line`. */
struct json *settings_new_hook(const struct dialect *dialect, const char *line);
/* With a NULL `line`, removes the hook. */
int settings_set_hook(const struct action_row *client, struct buf *text, const char *line,
                      struct error *err);

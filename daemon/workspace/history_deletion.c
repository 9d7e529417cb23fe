#include "daemon/workspace/history_deletion.h"

#include <string.h>
#include <unistd.h>

#include "base/child.h"
#include "base/file.h"
#include "base/log.h"
#include "daemon/workspace/disk.h"
#include "history/store.h"
#include "proto/json.h"

/* The child logs its own failure. */
static void on_reported(void *context, int status)
{
}

static void report_to_audit(const struct env *env, const char *folder)
{
    autojson struct json *setup = json_new_object();
    json_set_string(setup, "state_folder", env->state_folder);
    json_set_string(setup, "deleted", folder);
    autofree char *text = json_text(setup);
    autoclose int input = file_in_memory(text, strlen(text));
    autospawn struct spawn spawn = {.fds = {input, -1, STDERR_FILENO}, .fd_count = 3};
    STRV_ADD(&spawn.argv, "/proc/self/exe", "--history-sweep");
    struct error err;
    if (!child_start(env->loop, &spawn, on_reported, NULL, &err))
        log_warning("cannot record that the history of %s is gone: %s", folder, err.text);
}

int history_delete(const struct env *env, const char *folder)
{
    autofree char *store = store_path(env->state_folder, folder);
    if (!file_exists(store))
        return 0;
    int result = disk_discard(env, store);
    if (result == 0)
        report_to_audit(env, folder);
    return result;
}

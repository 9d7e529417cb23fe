#include "history/sweep.h"

#include <errno.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/log.h"
#include "folder/beneath.h"
#include "history/outbox.h"
#include "history/recorder.h"
#include "history/running.h"
#include "history/store.h"

#define TIME_LIMIT 300 /* seconds for one folder */

/* The `hide` of a process that died during a run; NULL if none did. */
static const struct json *find_crash(const struct json *processes)
{
    JSON_FOREACH (process, processes)
        if (json_get(process, "abandoned") && json_length(json_get(process, "runs")))
            return json_get(process, "hide");
    return NULL;
}

static int sweep_store(struct json *setup, const char *path)
{
    autofree char *folder = store_folder(path);
    if (!folder)
        return 0;
    autojson struct json *processes = running_list(path);
    const struct json *hide = find_crash(processes);
    json_set_string(setup, "folder", folder);
    if (hide)
        json_set(setup, "hide", json_copy(hide));

    struct error err;
    struct recorder *recorder = recorder_open(setup, &err);
    int result = !recorder ? -EIO : hide ? recorder_update(recorder, &err) : 0;
    if (result >= 0 || result == -ENOENT)
        result = recorder_prune(recorder, &err);
    if (result < 0)
        log_warning("cannot maintain the history of %s: %s", folder, err.text);
    recorder_close(recorder);
    return result < 0;
}

static int report_deletion(const char *state_folder, const char *folder)
{
    struct error err;
    int result = outbox_report_deletion(state_folder, folder, &err);
    if (result < 0)
        log_warning("cannot record that the history of %s is gone: %s", folder, err.text);
    return result < 0;
}

/* Each folder has a process with a time limit, so that a hung mount does not hold up the others. */
int sweep_main(void)
{
    autojson struct json *setup = NULL;
    if (json_parse_file("/dev/stdin", &setup, NULL) < 0)
        return 1;
    const char *state_folder = json_get_string(setup, "state_folder");
    if (json_get_string(setup, "deleted"))
        return report_deletion(state_folder, json_get_string(setup, "deleted"));
    autofree char *top = mem_printf("%s/history", state_folder);
    DIR *listing = opendir(top);
    if (!listing)
        return 0;
    for (const struct dirent *entry; (entry = beneath_next(listing));) {
        autofree char *path = beneath_join(top, entry->d_name);
        pid_t pid = fork();
        if (pid == 0) {
            alarm(TIME_LIMIT);
            _exit(sweep_store(setup, path));
        }
        waitpid(pid, NULL, 0);
    }
    closedir(listing);
    return 0;
}

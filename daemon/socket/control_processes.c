#include "daemon/socket/control_processes.h"

#include <inttypes.h>

#include "base/clock.h"
#include "daemon/run/process.h"

static const char *state_of(const struct call *call)
{
    if (call->state == CALL_QUEUED)
        return "starting";
    return call->state == CALL_RUNNING ? "running" : "stopping";
}

static struct json *describe(const struct process *process, const struct session *session)
{
    const struct workspace *workspace = process->workspace;
    autofree char *name =
        workspace->kept ? mem_strdup(workspace->kept->name) : mem_printf("%" PRId64, workspace->id);
    struct json *row = json_new_object();
    json_set_int(row, "id", process->id);
    json_set_string(row, "workspace", name);
    json_set_string(row, "folder", session->profile->spec->workspace_folder);
    json_set_int(row, "session", session->id);
    json_set_int(row, "uid", session->identity.uid);
    json_set_string(row, "profile", session->profile->name);
    json_set_string(row, "state", state_of(process->call));
    json_set_int(row, "seconds", (int64_t)(clock_now() - process->started));
    json_set_string(row, "command", process->command);
    return row;
}

void control_processes_list(const struct session *session, struct json *rows)
{
    LIST_EACH (struct call, call, &session->calls) {
        const struct process *process = process_find(session->workspace, call->run);
        if (process && process->call)
            json_append(rows, describe(process, session));
    }
}

struct json *control_processes_long_lived(const struct workspace *workspace)
{
    struct json *ids = json_new_array();
    LIST_EACH (struct queue_entry, entry, &workspace->queue.long_lived)
        json_append(ids, json_new_int(((struct run *)entry)->call->run));
    return ids;
}

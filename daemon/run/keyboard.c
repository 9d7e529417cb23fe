#include "daemon/run/keyboard.h"

#include <sys/param.h>

#include "pool/job.h"
#include "proto/attach.h"

#define WINDOW (2 * ATTACH_KEYS_GRANT)

void keyboard_allow(struct execution *execution)
{
    struct caller *caller = execution->run.call->caller;
    while (caller &&
           execution->keys_allowed + execution->keys_untaken + ATTACH_KEYS_GRANT <= WINDOW) {
        execution->keys_allowed += ATTACH_KEYS_GRANT;
        caller->want_stdin(caller);
    }
}

void keyboard_type(struct execution *execution, const char *keys, size_t length)
{
    if (length > execution->keys_allowed)
        return;
    execution->keys_allowed -= length;
    execution->keys_untaken += length;
    autojson struct json *message = json_new_object();
    json_set_string(message, "input", length || execution->has_tty ? "more" : "last");
    job_control(execution->job, message, keys, length);
}

void keyboard_take_event(struct execution *execution, const struct json *event)
{
    size_t taken = (size_t)json_get_int(event, "taken", 0);
    execution->keys_untaken -= MIN(taken, execution->keys_untaken);
    keyboard_allow(execution);
}

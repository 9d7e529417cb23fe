/* Runs a recorded call again, in a fresh sandbox, as a new call under today's policy. */
#include <errno.h>
#include <inttypes.h>

#include "client/audit/actions.h"
#include "client/foreground.h"

static struct json *arguments_of(const struct json *run)
{
    const char *input_name = json_get_string(run, "input_name");
    const struct json *text = json_get(run, input_name ? "arguments" : "input");
    autojson struct json *arguments = json_string(text) ? NULL : json_new_object();
    if (json_string(text))
        json_parse(json_string(text), json_length(text), &arguments, NULL);
    if (json_type(arguments) != JSON_OBJECT)
        return NULL;
    if (input_name)
        json_set(arguments, input_name, json_copy(json_get(run, "input")));
    return TAKE(arguments);
}

int action_replay(struct review *review)
{
    autojson struct json *run = NULL;
    int result = source_find_run(review->source, review->run, &run, review->err);
    if (result < 0)
        return result;
    if (json_get_int(run, "parent_id", 0))
        return error_set(review->err, EINVAL,
                         "run %" PRId64 " is an inner call; replay the run that made it, %" PRId64,
                         review->run, json_get_int(run, "parent_id", 0));
    struct json *arguments = json_get_int(run, "abridged", 0) ? NULL : arguments_of(run);
    if (!arguments)
        return error_set(review->err, EINVAL,
                         "run %" PRId64
                         " cannot be replayed: its input was cut or redacted when it was stored",
                         review->run);
    if (!options_get(review->options, "--profile"))
        json_set_string(review->options->values, "--profile", json_get_string(run, "profile"));
    return foreground_call(review->options, json_get_string(run, "tool"), arguments);
}

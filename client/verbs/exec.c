#include "base/utf8.h"
#include "client/foreground.h"

static int run(const struct options *options)
{
    if (!options->words.count)
        return verb_usage("exec takes a program and its arguments: sandboxctl exec -- ls -l");
    autobuf struct buf input = {0};
    struct error err;
    if (options_get(options, "--stdin") && foreground_read("-", &input, &err) < 0)
        return verb_usage("%s", err.text);
    if (utf8_valid_length(buf_text(&input), input.length) < input.length)
        return verb_usage("standard input is not UTF-8 text; pass binary data with --workspace");

    struct json *arguments = json_new_object();
    json_set(arguments, "argv", json_new_strings(&options->words));
    json_set_string(arguments, "cwd", options_get(options, "--cwd"));
    if (input.length)
        json_set(arguments, "stdin", json_new_bytes(buf_text(&input), input.length));
    return foreground_call(options, "run_command", arguments);
}

const struct verb exec_verb = {
    .name = "exec",
    .summary = "Run a program in a fresh sandbox",
    .words = "-- PROGRAM [ARGUMENT...]",
    .words_end_options = true,
    .options =
        (const struct option_row[]){
            {"--stdin", NULL, "pass on standard input, which is otherwise empty", "-i"},
            {"--cwd", "DIR", "start in this folder of the sandbox", NULL},
            FOREGROUND_OPTIONS,
            {0},
        },
    .examples = "  sandboxctl exec -- uname -a\n"
                "  sandboxctl exec --workspace . -- python3 -m pytest\n",
    .run = run,
};

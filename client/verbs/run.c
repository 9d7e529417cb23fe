#include <string.h>

#include "base/utf8.h"
#include "client/foreground.h"

static int run(const struct options *options)
{
    const char *code = options_get(options, "--code");
    if (options->words.count + (code != NULL) != 1)
        return verb_usage("run takes one of: -c CODE, a file, or - for standard input");

    autobuf struct buf source = {0};
    autobuf struct buf file = {0};
    struct error err;
    if (!code && foreground_read(options->words.items[0], &file, &err) < 0)
        return verb_usage("%s", err.text);
    if (code)
        buf_add_text(&source, code);
    else
        utf8_add_document(&source, buf_text(&file), file.length);
    size_t valid = utf8_valid_length(buf_text(&source), source.length);
    if (valid < source.length)
        return verb_usage("%s is not valid UTF-8 at byte %zu; save it as UTF-8",
                          options->words.items[0], valid);

    struct json *arguments = json_new_object();
    json_set(arguments, "code", json_new_bytes(buf_text(&source), source.length));
    autostrv struct strv servers = {0};
    if (options_get(options, "--servers"))
        strv_split(&servers, options_get(options, "--servers"), ",");
    json_set(arguments, "servers", servers.count ? json_new_strings(&servers) : NULL);
    return foreground_call(options, "run_python", arguments);
}

const struct verb run_verb = {
    .name = "run",
    .summary = "Run Python in a fresh sandbox",
    .words = "-c CODE | FILE | -",
    .options =
        (const struct option_row[]){{"--code", "CODE", "the code itself", "-c"},
                                    {"--servers", "A,B", "MCP servers that it may call", NULL},
                                    FOREGROUND_OPTIONS,
                                    {0}},
    .examples = "  sandboxctl run -c 'print(6*7)'\n"
                "  sandboxctl run --timeout 2m --workspace . analysis.py\n",
    .run = run,
};

#include <errno.h>
#include <string.h>

#include "base/paths.h"
#include "base/text.h"
#include "base/utf8.h"
#include "client/foreground.h"

static bool is_utf8(const char *text, size_t length)
{
    return utf8_valid_length(text, length) == length;
}

/* The file's path in the sandbox, if it is in the mounted folder. There it can import siblings. */
static char *path_in_workspace(const char *file, const char *workspace)
{
    autofree char *folder = workspace ? connection_workspace_folder(workspace) : NULL;
    autofree char *real_folder = folder ? realpath(folder, NULL) : NULL;
    autofree char *real_file = text_equal(file, "-") ? NULL : realpath(file, NULL);
    if (!real_folder || !real_file || !paths_within(real_file, real_folder))
        return NULL;
    return mem_printf("/workspace%s", text_after(real_file, real_folder));
}

/* A file that is not UTF-8 is sent as one character per byte. Python then decodes it by the
 * encoding that it declares. */
static void add_source(struct json *arguments, const struct buf *file)
{
    const char *data = buf_text(file);
    autobuf struct buf source = {0};
    utf8_add_document(&source, data, file->length);
    if (!is_utf8(buf_text(&source), source.length)) {
        buf_truncate(&source, 0);
        for (size_t i = 0; i < file->length; i++)
            utf8_encode(&source, (unsigned char)data[i]);
        json_set_bool(arguments, "script_bytes", true);
    }
    json_set(arguments, "code", json_new_bytes(buf_text(&source), source.length));
}

static int add_file(struct json *arguments, const struct options *options, struct error *err)
{
    const char *name = options->words.items[0];
    autobuf struct buf file = {0};
    int result = foreground_read(name, &file, err);
    if (result < 0)
        return result;
    add_source(arguments, &file);
    autofree char *project = options_get(options, "--project") ? project_find(".") : NULL;
    autofree char *path =
        path_in_workspace(name, project ? project : options_get(options, "--workspace"));
    json_set_string(arguments, "script_path", path);
    return 0;
}

static int run(const struct options *options)
{
    const char *code = options_get(options, "--code");
    if (!code && !options->words.count)
        return verb_usage("run takes one of: -c CODE, a file, or - for standard input");
    autostrv struct strv argv = {0};
    if (code)
        STRV_ADD(&argv, "-c");
    strv_extend(&argv, &options->words);
    autofree char *words = strv_join(&argv, " ");
    if (!is_utf8(words, strlen(words)) || (code && !is_utf8(code, strlen(code))))
        return verb_usage("an argument is not valid UTF-8; pass such data on standard input");

    autojson struct json *arguments = json_new_object();
    struct error err;
    json_set_string(arguments, "code", code);
    if (!code && add_file(arguments, options, &err) < 0)
        return verb_usage("%s", err.text);
    json_set(arguments, "script_argv", options->words.count ? json_new_strings(&argv) : NULL);
    autostrv struct strv servers = {0};
    if (options_get(options, "--servers"))
        strv_split(&servers, options_get(options, "--servers"), ",");
    json_set(arguments, "servers", servers.count ? json_new_strings(&servers) : NULL);
    return foreground_call(options, "run_python", TAKE(arguments));
}

const struct verb run_verb = {
    .name = "run",
    .summary = "Run Python in a fresh sandbox",
    .words = "(-c CODE | FILE | -) [ARGUMENT...]",
    .words_end_options = true,
    .options =
        (const struct option_row[]){{"--code", "CODE", "the code itself", "-c"},
                                    {"--servers", "A,B", "MCP servers that it may call", NULL},
                                    FOREGROUND_OPTIONS,
                                    {0}},
    .examples = "  sandboxctl run -c 'print(6*7)'\n"
                "  sandboxctl run --timeout 2m --workspace . analysis.py --year 2026 < sales.csv\n",
    .run = run,
};

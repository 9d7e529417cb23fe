#include <errno.h>
#include <libgen.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/paths.h"
#include "base/text.h"
#include "base/utf8.h"
#include "client/copy/receive.h"
#include "client/copy/send.h"
#include "client/verb.h"
#include "client/visit.h"
#include "proto/copy.h"

/* The length of NAME in NAME:PATH, or 0 for a path of the host. */
static size_t workspace_length(const char *word)
{
    size_t length = strcspn(word, ":/");
    return word[length] == ':' ? length : 0;
}

static const char *path_in_workspace(const char *word)
{
    const char *path = word + workspace_length(word) + 1;
    return *path ? path : ".";
}

static bool is_folder(const char *path)
{
    struct stat info;
    return stat(path, &info) == 0 && S_ISDIR(info.st_mode);
}

/* The name that a copy gets inside a folder. With ".", its entries go there themselves. */
static char *last_name(const char *path)
{
    autofree char *copy = mem_strdup(path);
    const char *name = basename(copy);
    return mem_strdup(text_equal(name, "..") || text_equal(name, "/") ? "." : name);
}

static int start(struct channel *channel, const char *method, const char *path, const char *name,
                 const char *host, struct error *err)
{
    autofree char *both = mem_printf("%s/%s", path, name);
    if (utf8_valid_length(both, strlen(both)) < strlen(both))
        return error_set(err, EILSEQ, "%s is not UTF-8; copy the folder that holds it", both);
    autofree char *absolute = paths_absolute(host);
    struct json *params = json_new_object();
    json_set_string(params, "path", path);
    json_set_string(params, "name", name);
    json_set_string(params, "host", absolute);
    return channel_start(channel, method, params, err);
}

static int copy_in(struct channel *channel, const char *source, const char *target,
                   struct error *err)
{
    autofree char *name = last_name(source);
    int result = start(channel, COPY_IN_METHOD, path_in_workspace(target), name, source, err);
    return result < 0 ? result : send_path(channel, source, err);
}

/* Before the workspace is joined, which would create it. */
static int check_sources(const struct strv *words, struct error *err)
{
    for (size_t i = 0; i + 1 < words->count; i++)
        if (access(words->items[i], R_OK) < 0)
            return error_errno(err, "cannot read %s", words->items[i]);
    return 0;
}

static int copy_out(struct channel *channel, const char *source, const char *target,
                    struct error *err)
{
    autofree char *name = last_name(path_in_workspace(source));
    autofree char *path =
        is_folder(target) ? mem_printf("%s/%s", target, name) : mem_strdup(target);
    int result = start(channel, COPY_OUT_METHOD, path_in_workspace(source), name, path, err);
    return result < 0 ? result : receive_path(channel, path, err);
}

/* Returns the one workspace that the words name, or NULL if they are not a copy in or out. */
static char *find_workspace(const struct strv *words)
{
    if (words->count < 2 || !*words->items[words->count - 1])
        return NULL;
    const char *first = words->items[0];
    const char *target = words->items[words->count - 1];
    size_t length = workspace_length(first);
    for (size_t i = 1; i + 1 < words->count; i++)
        if (workspace_length(words->items[i]) != length ||
            strncmp(words->items[i], first, length) != 0)
            return NULL;
    if (!length == !workspace_length(target))
        return NULL;
    return length ? mem_copy(first, length) : mem_copy(target, workspace_length(target));
}

static int join(struct connection *connection, const char *workspace, const char *profile,
                bool must_exist, struct error *err)
{
    autojson struct json *hello = visit_hello(workspace, profile, must_exist);
    return connection_open(connection, hello, !visit_is_session(workspace), NULL, err);
}

static void on_signal(int number)
{
    channel_signal = number;
}

/* Only the first of each is handled. A second kills us, which also ends the copy. */
static void handle_signals(void)
{
    static const int numbers[] = {SIGINT, SIGTERM, SIGHUP};
    struct sigaction action = {.sa_handler = on_signal, .sa_flags = SA_RESETHAND};
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        sigaction(numbers[i], &action, NULL);
}

static int run(const struct options *options)
{
    const struct strv *words = &options->words;
    autofree char *workspace = find_workspace(words);
    if (!workspace)
        return verb_usage("cp copies between the host and one workspace: `sandboxctl cp FILE "
                          "NAME:PATH`, or back. Write ./a:b for a file with a colon in its name.");
    const char *last = words->items[words->count - 1];
    bool inward = workspace_length(last);
    bool several = words->count > 2;
    if (several && !inward && !is_folder(last))
        return verb_usage("%s is not a folder, and there are several things to copy to it", last);
    bool needs_slash = several && inward && !text_equal(path_in_workspace(last), ".");
    autofree char *target = mem_printf("%s%s", last, needs_slash ? "/" : "");

    struct error err;
    autoconnection struct connection connection = {.fd = -1};
    int result = inward ? check_sources(words, &err) : 0;
    if (result == 0)
        result = join(&connection, workspace, options_get(options, "--profile"), !inward, &err);
    bool incomplete = false;
    handle_signals();
    for (size_t i = 0; result == 0 && i + 1 < words->count; i++) {
        autochannel struct channel channel = {.connection = &connection};
        result = (inward ? copy_in : copy_out)(&channel, words->items[i], target, &err);
        result = result < 0 ? result : channel_finish(&channel, &err);
        incomplete |= channel.left_out > 0;
    }
    if (result < 0)
        return channel_signal ? 128 + channel_signal : verb_fail(result, &err);
    return incomplete;
}

const struct verb cp_verb = {
    .name = "cp",
    .summary = "Copy files and folders into or out of a workspace",
    .details =
        "NAME:PATH is a path in the kept workspace NAME, or in the workspace of the session\n"
        "with that id. Folders are copied whole, with modes and times. No link in the\n"
        "workspace is followed, and a file appears only once it is complete.\n",
    .words = "SOURCE... TARGET",
    .options =
        (const struct option_row[]){
            {"--profile", "NAME", "the profile that the kept workspace belongs to"},
            {0},
        },
    .examples = "  sandboxctl cp sales.csv analysis:\n"
                "  sandboxctl cp analysis:plots ~/report\n"
                "  sandboxctl cp 12:out.png .\n",
    .run = run,
};

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/cpus.h"
#include "base/text.h"
#include "base/units.h"
#include "client/batch/queue.h"
#include "client/cgroup_warning.h"
#include "client/complain.h"
#include "client/verb.h"

/* Returns 0, or what verb_usage() does. */
static int read_options(const struct options *options, struct batch_settings *settings)
{
    const char *jobs = options_get(options, "--jobs");
    int64_t count = (int64_t)MIN(cpus_available(), BATCH_JOBS_MAX);
    if (jobs && verb_parse_count(jobs, "--jobs", &count))
        return EXIT_USAGE;
    if (count > BATCH_JOBS_MAX)
        return verb_usage("--jobs must be at most %d", BATCH_JOBS_MAX);
    settings->jobs = (size_t)count;

    struct error err;
    const char *timeout = options_get(options, "--timeout");
    if (timeout && units_parse_duration(timeout, &settings->timeout, &err) < 0)
        return verb_usage("--timeout: %s", err.text);
    if (timeout && settings->timeout <= 0)
        return verb_usage("--timeout: it must be above 0");
    return options->words.count > 1 ? verb_usage("batch takes one file of jobs") : 0;
}

static struct json *make_hello(const char *profile)
{
    struct json *hello = connection_session_hello(profile, NULL);
    json_set_string(json_set(hello, "client", json_new_object()), "name", "sandboxctl batch");
    json_set_string(hello, "output", "streamed");
    return hello;
}

static int run(const struct options *options)
{
    struct batch_settings settings = {0};
    int status = read_options(options, &settings);
    if (status)
        return status;
    const char *path = options->words.count ? options->words.items[0] : "-";
    autoclose int input = text_equal(path, "-") ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
                                                : open(path, O_RDONLY | O_CLOEXEC);
    if (input < 0)
        return verb_usage("cannot read %s: %s", path, strerror(errno));

    /* This session runs nothing. It shows a fault that every job would have, once. */
    struct error err;
    autojson struct json *hello = make_hello(options_get(options, "--profile"));
    autojson struct json *welcome = NULL;
    autoconnection struct connection connection = {.fd = -1};
    if (connection_open(&connection, hello, true, &welcome, &err) < 0) {
        complain("%s", err.text);
        return EXIT_NOT_RUN;
    }
    connection_show_warnings(welcome);
    cgroup_warning_once(welcome);
    connection_close(&connection);

    settings.input = input;
    settings.hello = hello;
    settings.socket_path = connection.path;
    return batch_queue_run(&settings);
}

const struct verb batch_verb = {
    .name = "batch",
    .summary = "Run many jobs, each in a fresh sandbox",
    .details =
        "Reads a JSON object from each line of FILE or standard input, and prints a line for "
        "each,\n"
        "in the same order. A job has id, code or argv, stdin, files, timeout and memory. A "
        "result\n"
        "has id, status, stdout, stderr, exitCode, breaches, durationMs, cpuMs, peakMemory and "
        "run.\n"
        "It exits 0 if every job ran, whatever the outcomes, and 1 if some could not be run.\n",
    .words = "[FILE]",
    .options =
        (const struct option_row[]){
            {"--jobs", "N", "run this many at once (by default, one for each core)", "-j"},
            {"--timeout", "TIME", "stop a job that has no timeout of its own after this long",
             NULL},
            {"--profile", "NAME", "use this profile of the config", NULL},
            {0},
        },
    .examples = "  sandboxctl batch jobs.jsonl\n"
                "  sandboxctl batch --jobs 8 --timeout 5s jobs.jsonl > results.jsonl\n",
    .run = run,
};

#include "history/helper.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#include "base/file.h"
#include "base/log.h"
#include "base/text.h"
#include "history/recorder.h"

#define SETTLE_PAUSE 100000 /* microseconds */
#define SETTLE_TRIES 50

static struct json *read_request(void)
{
    autofree char *line = NULL;
    size_t capacity = 0;
    ssize_t length = getline(&line, &capacity, stdin);
    struct json *request = NULL;
    return length > 0 && json_parse(line, (size_t)length, &request, NULL) == 0 ? request : NULL;
}

static int perform(struct recorder *recorder, const struct json *request, struct json *answer,
                   struct error *err)
{
    const char *op = json_get_string(request, "op");
    int64_t run = json_get_int(request, "run", 0);
    bool is_background = text_equal(op, "begin background");
    if (is_background || text_equal(op, "begin"))
        return recorder_begin(recorder, run, is_background, err);
    if (text_equal(op, "end"))
        return recorder_end(recorder, run, answer, err);
    int result = recorder_update(recorder, err);
    return result == -ENOENT ? 0
                             : result; /* a kept workspace has no folder before its first call */
}

static bool serve(struct recorder *recorder, bool stands_by, const struct json *request,
                  struct error *err)
{
    if (recorder && text_equal(json_get_string(request, "op"), "rest")) {
        recorder_rest(recorder);
        return true;
    }
    if (stands_by)
        recorder_resume(recorder);
    autojson struct json *answer = json_new_object();
    bool done = recorder && perform(recorder, request, answer, err) >= 0;
    json_set_string(answer, done ? "gap" : "error", done ? recorder_gap(recorder) : err->text);
    if (done)
        json_set_int(answer, "paths", recorder_paths(recorder));
    if (done && recorder_is_full(recorder))
        json_set_bool(answer, "full", true);
    if (done && stands_by && recorder_stand_by(recorder, STDOUT_FILENO))
        json_set_bool(answer, "lent", true);
    autobuf struct buf line = {0};
    json_write(&line, answer);
    buf_add_char(&line, '\n');
    file_write_all(STDIN_FILENO, buf_text(&line), line.length);
    return done;
}

/* The sandbox dies with the daemon, but may write for a moment longer. */
static void end_orphaned_runs(struct recorder *recorder)
{
    struct error err;
    int tries = 0;
    do
        usleep(SETTLE_PAUSE);
    while (recorder_update(recorder, NULL) > 0 && ++tries < SETTLE_TRIES);
    if (recorder_end(recorder, 0, NULL, &err) < 0)
        log_warning("cannot record what the interrupted runs changed: %s", err.text);
}

int history_helper_main(void)
{
    signal(SIGPIPE, SIG_IGN);
    struct error err;
    autojson struct json *setup = read_request();
    struct recorder *recorder = recorder_open(setup, &err);
    if (recorder)
        recorder_show_progress(recorder, STDIN_FILENO);
    bool stands_by = recorder && json_true(json_get(setup, "stands_by"));
    bool sound = true;
    for (struct json *request; sound && (request = read_request()); json_free(request))
        sound = serve(recorder, stands_by, request, &err);
    if (stands_by)
        recorder_resume(recorder);
    if (sound && recorder && recorder_has_runs(recorder))
        end_orphaned_runs(recorder);
    recorder_close(recorder);
    return !sound;
}

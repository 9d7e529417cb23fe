/* `sandboxctl audit list` and `sandboxctl audit follow`. */
#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <unistd.h>

#include "base/text.h"
#include "client/audit/actions.h"

#define LISTED        20
#define FOLLOWED_BACK 10
#define FOLLOW_MS     250

static char *to_the_second(const struct json *time)
{
    return mem_printf("%.19s", json_string(time));
}

static char *milliseconds(const struct json *value)
{
    return mem_printf("%.1f", json_double(value, 0));
}

const struct column run_columns[] = {
    {"RUN", "id"},
    {"STARTED (UTC)", "started_at", to_the_second},
    {"SESSION", "session_id"},
    {"TOOL", "tool"},
    {"STATUS", "status", .is_status = true},
    {"MS", "duration_ms", milliseconds},
    {"BREACHES", "breaches"},
    {"INPUT", "input"},
    {0},
};

int action_list(struct review *review)
{
    autojson struct json *rows = NULL;
    json_set_int(review->query, "limit", json_get_int(review->query, "limit", LISTED));
    int result = source_collect(review->source, review->query, &rows, review->err);
    if (result < 0 || review->as_json)
        return result < 0 ? result : verb_print_json(rows);
    table_print(run_columns, rows);
    return 0;
}

struct follower {
    struct review *review;
    int64_t newest;
    struct json *running; /* the ids of runs that are shown when they end */
};

static int show_ended(void *context, const struct json *run)
{
    const struct follower *follower = context;
    if (follower->review->as_json)
        return verb_print_json(run) ? -EPIPE : 0;
    table_print_row("%6" PRId64 "  %.19s  session %-4" PRId64 " %-12s %-9s %9.1f ms  %s",
                    json_get_int(run, "id", 0), json_get_string(run, "started_at"),
                    json_get_int(run, "session_id", 0), json_get_string(run, "tool"),
                    json_get_string(run, "status"), json_double(json_get(run, "duration_ms"), 0),
                    json_get_string(run, "input"));
    return 0;
}

/* The filters are applied only now, since most are about how a run ended. */
static int on_new_run(void *context, const struct json *run)
{
    struct follower *follower = context;
    struct review *review = follower->review;
    int64_t id = json_get_int(run, "id", 0);
    follower->newest = id > follower->newest ? id : follower->newest;
    if (text_equal(json_get_string(run, "status"), "running")) {
        json_append(follower->running, json_new_int(id));
        return 0;
    }
    json_set_int(review->query, "run", id);
    return source_query(review->source, review->query, show_ended, follower, review->err);
}

static int poll_runs(struct follower *follower, const char *key, int64_t value)
{
    autojson struct json *query = json_new_object();
    json_set_int(query, key, value);
    json_set_bool(query, "oldest_first", true);
    return source_query(follower->review->source, query, on_new_run, follower,
                        follower->review->err);
}

int action_follow(struct review *review)
{
    autojson struct json *latest = json_new_object();
    autojson struct json *rows = NULL;
    json_set_int(latest, "limit", json_get_int(review->query, "limit", FOLLOWED_BACK) + 1);
    int result = source_collect(review->source, latest, &rows, review->err);
    struct follower follower = {review, 0, json_new_array()};
    JSON_FOREACH (row, (int64_t)json_length(rows) == json_get_int(latest, "limit", 0) ? rows : NULL)
        follower.newest = json_get_int(row, "id", 0);

    for (struct pollfd out = {.fd = STDOUT_FILENO}; result >= 0 && !out.revents;) {
        autojson struct json *waited_for = follower.running;
        follower.running = json_new_array();
        JSON_FOREACH (id, waited_for)
            result = result < 0 ? result : poll_runs(&follower, "run", json_int(id, 0));
        result = result < 0 ? result : poll_runs(&follower, "after", follower.newest);
        fflush(stdout);
        poll(&out, 1, FOLLOW_MS);
    }
    json_free(follower.running);
    return result;
}

/* What a guest sends, from the sandbox's socket to the result that a client is given.
 *
 * The sandbox and its jobs are the real ones, under a runtime that starts nothing and leaves the
 * guest's end of the line to us. So that mutations keep their framing, the input is a script. Each
 * line is a letter of FRAME_LETTERS, the digit of a call, and a payload, in which a tab stands for
 * the newline. A line that starts with "!" cancels a call, and one with "|" or ">" pauses or
 * resumes its output; any other is sent as it is. */
#include <endian.h>
#include <event2/event.h>
#include <fcntl.h>
#include <sys/socket.h>

#include "base/text.h"
#include "daemon/mcp/render.h"
#include "daemon/net/allowlist.h"
#include "daemon/run/transcript.h"
#include "pool/job.h"
#include "pool/runtime.h"
#include "tests/fuzz/fuzz.h"

#define FRAME_LETTERS "ROEUQPDNWVL" /* from FRAME_READY on */
#define OUTPUT_CAP    64
#define FLOOD         256

struct run {
    struct job *job; /* NULL before it starts, and once it has ended */
    struct call call;
    struct transcript output;
    bool has_left;
};

struct scene {
    struct profile *profile;
    struct sandbox *sandbox; /* NULL once it is freed */
    int guest;
    struct run runs[2];
    bool gone;
};

static int launch(void *context, struct launch *launch, struct error *err)
{
    struct scene *scene = context;
    scene->guest = fcntl(launch->spawn.fds[0], F_DUPFD_CLOEXEC, 0);
    HOLDS(scene->guest >= 0);
    return 0;
}

static const struct runtime plain = {.start_timeout = 60, .launch = launch};
static const struct runtime engine = {
    .has_engine = true, .has_network = true, .start_timeout = 60, .launch = launch};

static void on_output(void *context, bool is_stderr, const char *data, size_t length)
{
    struct run *run = context;
    HOLDS(run->job);
    run->output.cap = OUTPUT_CAP;
    transcript_add(&run->output, is_stderr, data, length);
}

static void on_report(void *context, const struct json *report)
{
    struct run *run = context;
    HOLDS(run->job);
    result_take_report(&run->call.result, report);
}

static void on_request(void *context, const struct json *request)
{
    struct run *run = context;
    HOLDS(run->job);
    job_answer(run->job, request, NULL, 0);
}

static bool on_outbound(void *context, const struct json *message, const char *data, size_t length)
{
    struct run *run = context;
    struct destination place;
    bool valid = allowlist_destination(json_get_string(message, "host"),
                                       json_get_int(message, "port", 0), &place);
    HOLDS(!valid || allowlist_judge(run->call.profile->allowlist, &place) != ALLOWLIST_ALLOWED);
    job_inbound(run->job, message, data, length);
    return valid;
}

static void check_reply(const struct call *call)
{
    autojson struct json *reply = render_result(call, RENDER_FOR_AGENT);
    fuzz_check_round_trip(reply);
    HOLDS(json_true(json_get(reply, "isError")) == (call->result.error != NULL));
}

static void answer(struct run *run, const struct job_outcome *outcome)
{
    struct result *result = &run->call.result;
    HOLDS(!outcome->done != !outcome->sandbox_lost);
    HOLDS(outcome->exit_code <= 255 && (outcome->exit_code >= 0) == !!outcome->done);
    HOLDS(outcome->cpu < 1e9 && outcome->breaches.count <= BREACH_KINDS);
    HOLDS(transcript_length(&run->output) <= FLOOD || outcome->end == JOB_BREACHED ||
          outcome->end == JOB_CANCELLED);

    result->breaches = outcome->breaches;
    result->exit_code = outcome->exit_code;
    transcript_write(&run->output, result);
    HOLDS(fuzz_is_utf8(buf_text(&result->out), result->out.length));
    HOLDS(fuzz_is_utf8(buf_text(&result->err), result->err.length));
    HOLDS(fuzz_is_utf8(buf_text(&result->interleaved), result->interleaved.length));
    check_reply(&run->call);

    transcript_free(&run->output);
    result_free(result);
}

static void on_done(void *context, const struct job_outcome *outcome)
{
    struct run *run = context;
    HOLDS(TAKE(run->job));
    answer(run, outcome);
}

static void on_event(void *context, const struct json *event)
{
    struct run *run = context;
    HOLDS(run->job);
    fuzz_check_round_trip(event);
}

/* The call is answered, and its job goes on as another's, which cannot leave anything. */
static void on_left(void *context, const struct job_outcome *outcome, const char *commands)
{
    static const struct job_handlers handlers = {on_output, on_report,   NULL,
                                                 on_done,   on_outbound, .event = on_event};
    struct run *run = context;
    HOLDS(run->job && !run->has_left && outcome->end == JOB_EXITED && outcome->done);
    HOLDS(fuzz_is_utf8(commands, strlen(commands)));
    run->has_left = true;
    job_hand_over(run->job,
                  &(struct job_limits){.wall_time = 60, .output = FLOOD, .is_long_lived = true},
                  &handlers, run);
    answer(run, outcome);
    run->output = (struct transcript){0};
    result_init(&run->call.result);
}

static void on_ready(void *context)
{
    static const struct job_handlers handlers = {
        on_output, on_report, on_request, on_done, on_outbound, .event = on_event, .left = on_left};
    struct scene *scene = context;
    HOLDS(!sandbox_enforcement(scene->sandbox)->networked);
    autojson struct json *request = json_new_object();
    for (struct run *run = scene->runs; run < scene->runs + COUNT_OF(scene->runs); run++) {
        HOLDS(!run->call.tool);
        run->call = (struct call){.profile = scene->profile, .tool = tool_find("run_python")};
        result_init(&run->call.result);
        run->job = job_start(scene->sandbox, request, NULL, 0,
                             &(struct job_limits){.wall_time = 60, .cpu_time = 1, .output = FLOOD},
                             &handlers, run);
    }
}

static void on_gone(void *context)
{
    struct scene *scene = context;
    scene->gone = true;
}

static void on_lost(void *context, const char *reason)
{
    struct scene *scene = context;
    HOLDS(scene->sandbox && reason);
    sandbox_free(TAKE(scene->sandbox), on_gone, scene);
}

static void perform(struct scene *scene, const char *line, size_t length)
{
    const char *letter = length >= 2 && line[0] ? strchr(FRAME_LETTERS, line[0]) : NULL;
    if (length >= 2 && line[0] && strchr("!|>", line[0])) {
        struct job *job = scene->runs[line[1] != '1'].job;
        if (job && line[0] == '!')
            job_cancel(job);
        else if (job)
            job_pause_output(job, line[0] == '|');
        return;
    }
    autobuf struct buf bytes = {0};
    if (letter) {
        uint32_t words[] = {htole32((uint32_t)length - 2), htole32((uint32_t)(line[1] - '0'))};
        buf_add(&bytes, &words[0], sizeof words[0]);
        buf_add_char(&bytes, (char)(FRAME_READY + (letter - FRAME_LETTERS)));
        buf_add(&bytes, &words[1], sizeof words[1]);
    }
    for (size_t at = letter ? 2 : 0; at < length; at++)
        buf_add(&bytes, line[at] == '\t' ? "\n" : line + at, 1);
    send(scene->guest, buf_text(&bytes), bytes.length, MSG_NOSIGNAL | MSG_DONTWAIT);
}

void fuzz_guest(const char *data, size_t size)
{
    static const struct sandbox_handlers handlers = {.ready = on_ready, .lost = on_lost};
    static struct pool_env pool_env = {.instance = "0123456789abcdef"};
    static struct profile *profile;
    if (!profile) {
        HOLDS(profile = profile_new("test", settings_new(settings_of_profile), NULL));
        pool_env.loop = event_base_new();
    }
    /* Only an engine's guest is asked about its limits. */
    profile->spec->runtime = text_after(data, "R0{\"") ? &engine : &plain;
    struct scene scene = {.profile = profile, .guest = -1};
    struct bytecode_cache *bytecode = bytecode_cache_new(NULL);
    scene.sandbox = sandbox_new(&pool_env, profile->spec, &scene, bytecode, &handlers, &scene);
    while (scene.guest < 0)
        event_base_loop(pool_env.loop, EVLOOP_ONCE);

    for (const char *line = data, *end; scene.sandbox && line < data + size; line = end + 1) {
        end = memchr(line, '\n', (size_t)(data + size - line));
        end = end ? end : data + size;
        perform(&scene, line, (size_t)(end - line));
        event_base_loop(pool_env.loop, EVLOOP_ONCE | EVLOOP_NONBLOCK);
    }
    if (scene.sandbox)
        sandbox_abort(scene.sandbox, "the script is over");

    /* Every job has ended, and nothing is left on the loop. */
    HOLDS(event_base_dispatch(pool_env.loop) == 1);
    HOLDS(scene.gone && !scene.runs[0].job && !scene.runs[1].job);
    bytecode_cache_free(bytecode);
    mem_close_at(&scene.guest);
}

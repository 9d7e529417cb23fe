/* What podman, docker and kubectl print, while a runtime starts and removes sandboxes. No program
 * runs: a script plays them. Its first line names the runtime, and each other is a letter, a digit
 * and the rest, in which a tab stands for a newline.
 *
 *   p      sandbox N is prepared, and launched if that succeeds
 *   r      it is cancelled or removed
 *   g      it has died, and the runtime finds out why
 *   e      its launcher has printed this, and failed
 *   i      the daemon is idle
 *   o, w   command N prints this on its stdout or its stderr
 *   y, n   the same, and it then succeeds or fails
 *
 * Commands are counted among those that run, from 0 for the newest. To see them, set STAGE_TRACE.
 */
#include <errno.h>
#include <event2/event.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/text.h"
#include "pool/host_paths.h"
#include "pool/runtime.h"
#include "tests/fuzz/children.h"
#include "tests/fuzz/fuzz.h"

#define SANDBOXES    3
#define CHILDREN_MAX 64
#define INSTANCE     "0123456789abcdef"
#define NAME_PREFIX  "sandboxd-01234567-"

struct child {
    int fds[2]; /* its stdout and stderr; negative once it has ended */
    child_exited *exited;
    void *context;
};

struct sandbox {
    struct runtime_waiter waiter;
    char name[64];
    enum {
        ABSENT,
        PREPARING,
        LAUNCHED,
        DIAGNOSING
    } state;
};

static struct scene {
    struct pool_env pool_env;
    struct spec *spec;
    void *state;
    struct sandbox sandboxes[SANDBOXES];
    unsigned named;
    struct child children[CHILDREN_MAX];
    size_t child_count;
    bool started_machine;
} * scene;

static bool is_traced;

/* Where the word is, or else the count. */
static size_t find(const struct strv *argv, const char *word)
{
    size_t at = 0;
    while (at < argv->count && !text_equal(argv->items[at], word))
        at++;
    return at;
}

/* Nothing that an engine says of itself or of an image takes any isolation away. */
static void check_run(const struct strv *argv)
{
    static const char *const needed[] = {"--network=none", "--read-only", "--cap-drop=ALL",
                                         "--security-opt=no-new-privileges"};
    size_t end = find(argv, "--");
    for (size_t i = 0; i < COUNT_OF(needed); i++)
        HOLDS(find(argv, needed[i]) < end);
    for (size_t i = 0; i < end; i++) {
        const char *tmpfs = text_after(argv->items[i], "--tmpfs=");
        HOLDS(!tmpfs || (*tmpfs == '/' && strchr(tmpfs, ':') == strrchr(tmpfs, ':')));
        HOLDS(!text_after(argv->items[i], "--mount") && !text_after(argv->items[i], "--volume"));
    }
}

/* Only this daemon's containers are removed, and none that is in use. */
static void check_removal(const struct strv *argv)
{
    for (size_t i = find(argv, "--") + 1; i < argv->count; i++) {
        HOLDS(text_after(argv->items[i], NAME_PREFIX));
        for (const struct sandbox *box = scene->sandboxes; box < scene->sandboxes + SANDBOXES;
             box++)
            HOLDS(box->state < LAUNCHED || !text_equal(box->name, argv->items[i]));
    }
}

static void check_command(const struct strv *argv)
{
    const char *verb = argv->items[1];
    if (find(argv, "run") < find(argv, "--") && !text_equal(verb, "--connection"))
        check_run(argv);
    if (text_equal(verb, "rm") || text_equal(argv->items[2], "delete"))
        check_removal(argv);
    if (text_equal(verb, "machine")) {
        scene->started_machine |= text_equal(argv->items[2], "start");
        HOLDS(scene->started_machine || !text_equal(argv->items[2], "stop"));
    }
}

static struct child *start_command(const struct spawn *spawn, child_exited *exited, void *context,
                                   struct error *err)
{
    static struct child launcher;
    autofree char *words = strv_join(&spawn->argv, " ");
    if (is_traced)
        dprintf(STDERR_FILENO, "command %.300s\n", words);
    check_command(&spawn->argv);
    if (!exited)
        return &launcher;
    if (scene->child_count == CHILDREN_MAX) {
        error_set(err, EAGAIN, "no more commands are started");
        return NULL;
    }
    struct child *child = &scene->children[scene->child_count++];
    *child = (struct child){{dup(spawn->fds[1]), dup(spawn->fds[2])}, exited, context};
    return child;
}

static void abandon_command(struct child *child)
{
    mem_close_at(&child->fds[0]);
    mem_close_at(&child->fds[1]);
}

static struct child *find_command(size_t number)
{
    for (size_t i = scene->child_count; i--;)
        if (scene->children[i].fds[0] >= 0 && number-- == 0)
            return &scene->children[i];
    return NULL;
}

static void act_as_command(char letter, struct child *child, const struct buf *text)
{
    file_write_all(child->fds[letter == 'w' || letter == 'n'], buf_text(text),
                   fuzz_piece(text->length, 0, PIPE_BUF));
    if (letter == 'y' || letter == 'n') {
        abandon_command(child);
        child->exited(child->context, letter == 'n');
    }
}

static void on_progress(struct runtime_waiter *waiter, const char *message)
{
    const struct sandbox *box = waiter->context;
    HOLDS(box->state == PREPARING && *message);
}

static void remove_sandbox(struct sandbox *box)
{
    const struct runtime *runtime = scene->spec->runtime;
    bool waits = box->state == PREPARING || box->state == DIAGNOSING;
    bool exists = box->state >= LAUNCHED;
    box->state = ABSENT;
    if (waits)
        runtime->cancel(scene->state, &box->waiter);
    if (exists)
        runtime->remove(scene->state, scene->spec, box->name, false);
}

static void on_done(struct runtime_waiter *waiter, const char *failure)
{
    static const struct host_paths paths;
    struct sandbox *box = waiter->context;
    if (is_traced)
        dprintf(STDERR_FILENO, "%s: %s\n", box->name, failure ? failure : "ready");
    HOLDS(box->state == PREPARING || (box->state == DIAGNOSING && failure));
    HOLDS(!failure || *failure);
    box->state = box->state == PREPARING && failure ? ABSENT : LAUNCHED;
    struct launch launch = {&scene->pool_env, scene->spec, &paths, box->name};
    struct error err = {""};
    if (failure || scene->spec->runtime->launch(scene->state, &launch, &err) < 0) {
        HOLDS(failure || *err.text);
        remove_sandbox(box);
    }
    spawn_free(&launch.spawn);
}

static void act_as_pool(char letter, struct sandbox *box, const char *text)
{
    const struct runtime *runtime = scene->spec->runtime;
    if (letter == 'p' && box->state == ABSENT) {
        *box = (struct sandbox){.state = PREPARING};
        snprintf(box->name, sizeof box->name, NAME_PREFIX "%u", ++scene->named);
        box->waiter = (struct runtime_waiter){.spec = scene->spec,
                                              .name = box->name,
                                              .progress = on_progress,
                                              .done = on_done,
                                              .context = box};
        runtime->prepare(scene->state, &box->waiter);
    } else if (letter == 'r') {
        remove_sandbox(box);
    } else if (letter == 'g' && box->state == LAUNCHED && runtime->diagnose) {
        box->state = DIAGNOSING;
        runtime->diagnose(scene->state, &box->waiter);
    } else if (letter == 'e') {
        autofree char *cause = runtime->explain(scene->state, scene->spec, text, 1);
        HOLDS(*cause && !strpbrk(cause, "\n\x1B"));
    }
}

static void remove_all(void)
{
    for (size_t i = 0; i < SANDBOXES; i++)
        remove_sandbox(&scene->sandboxes[i]);
}

static void perform(const char *line)
{
    size_t number = (size_t)line[1] % 8;
    autobuf struct buf text = {0};
    fuzz_add_lines(&text, line + 2);
    if (*line == 'i') {
        remove_all();
        scene->spec->runtime->idle(scene->state);
    } else if (!strchr("owyn", *line)) {
        act_as_pool(*line, &scene->sandboxes[number % SANDBOXES], buf_text(&text));
    } else if (find_command(number)) {
        act_as_command(*line, find_command(number), &text);
    }
    event_base_loop(scene->pool_env.loop, EVLOOP_NONBLOCK);
}

/* Once its commands have ended, it leaves nothing on the loop. */
static void close_runtime(void)
{
    remove_all();
    scene->spec->runtime->close(scene->state);
    do
        perform("n0it is over");
    while (find_command(0));
    HOLDS(event_base_loop(scene->pool_env.loop, EVLOOP_NONBLOCK) == 1);
}

static void on_event(void *context, const char *kind, const char *detail)
{
    HOLDS(*detail);
}

static struct spec *make_spec(const char *runtime)
{
    static const char text[] =
        "{\"user\": \"1000:1000\", \"create_machine\": true, \"limits.memory\": 100000000,"
        " \"limits.loopback_only\": true, \"kubernetes.kubectl\": \"\","
        " \"kubernetes.kubeconfig\": \"\", \"kubernetes.context\": \"\","
        " \"kubernetes.namespace\": \"n\", \"kubernetes.schedule_timeout\": 600}";
    struct json *settings = NULL;
    if (!runtime || !text_is_among(runtime, " podman docker kubernetes "))
        return NULL;
    HOLDS(json_parse(text, strlen(text), &settings, NULL) == 0);
    json_set_string(settings, "runtime", runtime);
    return spec_new(settings, NULL);
}

static void set_up(void)
{
    static const char *const programs[] = {"bin/podman", "bin/docker", "bin/kubectl"};
    is_traced |= getenv("STAGE_TRACE") != NULL;
    fuzz_start_afresh();
    fuzz_put_file("state/lock", "", 0);
    fuzz_set_path("CONTAINERS_CONF", "containers.conf");
    for (size_t i = 0; i < COUNT_OF(programs); i++) {
        autofree char *path = mem_printf("%s/%s", fuzz_folder(), programs[i]);
        fuzz_put_file(programs[i], "", 0);
        HOLDS(chmod(path, 0700) == 0);
    }
}

void fuzz_engines(const char *data, size_t size)
{
    autobuf struct buf script = {0};
    buf_add(&script, data, size);
    autofree char *runtime = fuzz_next_line(&script);
    struct scene own = {.pool_env = {.instance = INSTANCE, .event = on_event},
                        .spec = make_spec(runtime)};
    if (!own.spec)
        return;
    size_t descriptors = fuzz_count_descriptors();
    set_up();
    scene = &own;
    children = &(const struct children){start_command, abandon_command};
    own.pool_env.loop = event_base_new();
    own.state = own.spec->runtime->open(&own.pool_env);
    for (char *line; (line = fuzz_next_line(&script)); free(line))
        if (line[0] && line[1])
            perform(line);
    close_runtime();
    scene = NULL;
    children = NULL;
    event_base_free(own.pool_env.loop);
    spec_unref(own.spec);
    HOLDS(fuzz_count_descriptors() == descriptors);
}

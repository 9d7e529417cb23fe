/* The helper that protects a mounted folder, which a script changes. Nothing is mounted. Beside the
 * lines of tree.h, the script has these:
 *
 *   B   a call begins; with "!" in a new sandbox, which the helper cannot enter
 *   E   it ends
 *   M   the helper is sent the rest, as a request
 *
 * Each request gets one answer. A protected path is in the plan before code runs, and none that
 * appears during a call is left after it. Nothing outside the folder is changed or planned. */
#include "tests/fuzz/protect.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/file.h"
#include "base/paths.h"
#include "base/text.h"
#include "folder/git.h"
#include "folder/helper.h"
#include "folder/protection.h"

WRAP(git_global_configs);
WRAP(protection_follow_authors);
WRAP(view_apply);
WRAP(view_kill);
WRAP(view_open);

/* Nothing that has one of these names is harmless. */
static const char *const guarded[] = {".mcp.json", ".vscode"};

static struct scene {
    struct buf script;
    size_t steps;
    int daemon;
    const char *folder;
    protect_check *check;
    struct view_plan plan; /* the latest */
    char *repository;      /* of that */
    bool is_exact;         /* the script has sent no request of its own */
    bool is_running;
    bool has_view;
    bool moves;
    char awaited; /* the letter whose answer has not come */
    bool was_there[COUNT_OF(guarded)];
} * scene;

void fake_git_global_configs(uid_t user, struct strv *paths)
{
    if (!scene)
        real_git_global_configs(user, paths);
}

/* It would watch a whole file system, and only after a while. */
void fake_protection_follow_authors(struct protection *protection, bool follow)
{
    if (!scene)
        real_protection_follow_authors(protection, follow);
}

int fake_view_open(struct view *view, const struct json *request, int folder, const char *inside,
                   struct error *err)
{
    HOLDS(scene);
    if (json_get(request, "engine"))
        return error_set(err, EPERM, "it cannot be entered");
    view->process = dup(folder);
    return 0;
}

void fake_view_kill(const char *engine, const char *sandbox)
{
    HOLDS(scene);
}

/* Of every `step` texts, the first is a path. */
static void take_paths(struct strv *kept, const struct strv *texts, size_t step)
{
    HOLDS(texts->count % step == 0);
    for (size_t i = 0; i < texts->count; i += step) {
        autofree char *clean = paths_clean(texts->items[i]);
        HOLDS(text_equal(clean, texts->items[i]));
        HOLDS(paths_within(clean, GUEST_WORKSPACE) ||
              (scene->repository && paths_within(clean, VIEW_REPOSITORY)));
    }
    strv_extend(kept, texts);
}

int fake_view_apply(const struct view *view, const struct view_plan *plan, struct error *err)
{
    HOLDS(scene);
    view_plan_free(&scene->plan);
    mem_replace(&scene->repository, plan->repository);
    scene->plan.repository = scene->repository;
    take_paths(&scene->plan.read_only, &plan->read_only, 1);
    take_paths(&scene->plan.hidden, &plan->hidden, 1);
    take_paths(&scene->plan.replaced, &plan->replaced, 2);
    return 0;
}

static void check_guarded(void)
{
    for (size_t i = 0; i < COUNT_OF(guarded); i++) {
        autofree char *path = mem_printf("%s/%s", scene->folder, guarded[i]);
        autofree char *inside = mem_printf(GUEST_WORKSPACE "/%s", guarded[i]);
        bool is_there = faccessat(AT_FDCWD, path, F_OK, AT_SYMLINK_NOFOLLOW) == 0;
        if (scene->awaited == 'B')
            HOLDS(!(scene->was_there[i] = is_there) || !scene->has_view ||
                  strv_contains(&scene->plan.read_only, inside));
        else /* no mount keeps the script from moving a file of the user's there */
            HOLDS(!is_there || scene->was_there[i] || scene->moves);
    }
}

static void take_answer(void)
{
    autobuf struct buf line = {0};
    autojson struct json *answer = NULL;
    while (buf_read(&line, scene->daemon, 64 * KIB) > 0)
        continue;
    HOLDS(json_parse(buf_text(&line), line.length, &answer, NULL) == 0);
    JSON_FOREACH (event, json_get(answer, "events"))
        HOLDS(!strchr(json_string(event), '\n'));
    scene->is_running = scene->awaited == 'B' && !json_get(answer, "error");
    if (scene->is_exact && !json_get(answer, "error"))
        check_guarded();
    if (scene->is_exact && scene->is_running && scene->has_view)
        scene->check(&scene->plan);
    scene->awaited = 0;
}

static void ask(char letter, const char *request)
{
    autofree char *line = mem_printf("%s\n", request);
    HOLDS(file_write_all(scene->daemon, line, strlen(line)) == 0);
    scene->awaited = letter;
}

static void perform(const char *line)
{
    if (*line == 'B' && !scene->is_running) {
        scene->has_view = line[1] != '!';
        ask('B', scene->has_view ? "{\"op\":\"begin\",\"sandbox\":\"a\"}"
                                 : "{\"op\":\"begin\",\"sandbox\":\"b\",\"engine\":\"docker\"}");
    } else if (*line == 'E' && scene->is_running) {
        ask('E', "{\"op\":\"end\",\"last\":true}");
    } else if (*line == 'M') {
        scene->is_exact = false;
        ask('M', line + 1);
    } else if (tree_change(line)) {
        scene->moves |= *line == 'v' || *line == 'k';
    }
}

static void go_on(void)
{
    HOLDS(scene->daemon >= 0); /* or it would wait for ever */
    if (scene->awaited)
        take_answer();
    autofree char *line = fuzz_next_line(&scene->script);
    if (line && ++scene->steps < TREE_STEPS_MAX)
        perform(line);
    else
        mem_close_at(&scene->daemon);
}

void protect_play(const char *folder, protect_check *check, const char *script, size_t size)
{
    size_t descriptors = fuzz_count_descriptors();
    int ends[2];
    HOLDS(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) == 0);
    HOLDS(fcntl(ends[0], F_SETFL, O_NONBLOCK) == 0);
    struct scene own = {.daemon = ends[0], .folder = folder, .check = check, .is_exact = true};
    scene = &own;
    buf_add(&own.script, script, size);
    autofree char *setup =
        mem_printf("{\"folder\":\"%s\",\"inside\":\"" GUEST_WORKSPACE "\",\"hide\":[\"secret\"],"
                   "\"protect\":[\".git/hooks\",\".git/config\",\".mcp.json\",\".vscode\"]}",
                   own.folder);
    ask(0, setup);

    int input = fuzz_swap_descriptor(STDIN_FILENO, ends[1]);
    fuzz_instead_of_waiting = go_on;
    helper_main();
    fuzz_instead_of_waiting = NULL;
    close(fuzz_swap_descriptor(STDIN_FILENO, input));
    tree_check_outside();

    scene = NULL;
    mem_close_at(&own.daemon);
    buf_free(&own.script);
    view_plan_free(&own.plan);
    free(own.repository);
    HOLDS(fuzz_count_descriptors() == descriptors);
}

static void check_no_repository(const struct view_plan *plan)
{
    HOLDS(!plan->repository);
}

void fuzz_protect(const char *data, size_t size)
{
    protect_play(tree_make(), check_no_repository, data, size);
}

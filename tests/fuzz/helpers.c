/* A daemon whose helper processes say anything. The input is a script of stage.h. Client 0 is an
 * agent in a mounted folder, client 1 is sandboxctl beside it, and client 2 has a kept workspace.
 * These lines are for helper N, which counts as in `enum kind` and is the newest of its kind:
 *
 *   a, p   it sends the rest, with or without a newline
 *   l      it lends its descriptors (history/standby.h)
 *   s, e   it shuts its socket, or exits
 *
 * No code runs in the folder unless its helper is alive, and has answered "begin" with an object
 * that has no error. An undo succeeds only if its helper has said so in the same way. */
#include <errno.h>
#include <fcntl.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/text.h"
#include "history/standby.h"
#include "tests/fuzz/children.h"
#include "tests/fuzz/stage.h"

#define HELPERS_MAX 32
#define HELLO       "sandboxd/hello {\"protocol\":1,\"role\":\"session\",\"revision\":\"2025-06-18\","

enum kind {
    FOLDER,
    HISTORY,
    UNDO,
    MEASURE,
    KEPT_HISTORY,
    KINDS
};

static const char *const options[] = {"--folder-helper", "--history-helper", "--undo-helper",
                                      "--measure-helper"};

struct child {
    enum kind kind;
    int fd;        /* for its answers; negative once it has ended */
    bool is_asked; /* on a socket; the others answer once, in a file */
    int loans;     /* or -1 */
    struct buf heard;
    struct buf said;
    child_exited *exited;
    void *context;
};

static struct scene {
    struct child helpers[HELPERS_MAX];
    size_t count;
    bool has_own_clients; /* the script may have opened other sessions */
    size_t undos_done;
} scene;

static struct child *start_helper(const struct spawn *spawn, child_exited *exited, void *context,
                                  struct error *err)
{
    enum kind kind = FOLDER;
    while (kind <= MEASURE && !text_equal(spawn->argv.items[1], options[kind]))
        kind++;
    if (kind > MEASURE || scene.count == HELPERS_MAX) {
        error_set(err, EAGAIN, "no such program is started");
        return NULL;
    }
    struct child *helper = &scene.helpers[scene.count++];
    *helper = (struct child){kind, .is_asked = kind < UNDO, .exited = exited, .context = context};
    helper->fd = dup(spawn->fds[helper->is_asked ? STDIN_FILENO : STDOUT_FILENO]);
    helper->loans = kind == HISTORY ? dup(spawn->fds[STDOUT_FILENO]) : -1;
    if (helper->loans >= 0)
        helper->kind = KEPT_HISTORY;
    HOLDS(fcntl(helper->fd, F_SETFL, O_NONBLOCK) == 0);
    return helper;
}

static void abandon_helper(struct child *helper)
{
    mem_close_at(&helper->fd);
    mem_close_at(&helper->loans);
}

/* The newest that is alive; with KINDS, of any kind. It has read all of its requests. */
static struct child *find_helper(enum kind kind)
{
    for (size_t i = scene.count; i--;) {
        struct child *helper = &scene.helpers[i];
        if (helper->fd < 0 || (helper->kind != kind && kind != KINDS))
            continue;
        while (helper->is_asked && buf_read(&helper->heard, helper->fd, 16 * KIB) > 0)
            continue;
        return helper;
    }
    return NULL;
}

static bool is_yes(const char *text, size_t length)
{
    autojson struct json *answer = NULL;
    return json_parse(text, length, &answer, NULL) == 0 && json_type(answer) == JSON_OBJECT &&
           !json_get(answer, "error");
}

static void end_helper(struct child *helper)
{
    scene.undos_done +=
        helper->kind == UNDO && is_yes(buf_text(&helper->said), helper->said.length);
    abandon_helper(helper);
    helper->exited(helper->context, 0);
}

static void lend(const struct child *helper)
{
    const char *heard = buf_text(&helper->heard);
    autojson struct json *setup = NULL;
    struct stat info;
    if (json_parse(heard, strcspn(heard, "\n"), &setup, NULL) < 0 ||
        stat(json_get_string(setup, "folder"), &info) < 0)
        return;
    autofree char *path = mem_printf("%s/running", fuzz_folder());
    autoclose int running = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    autoclose int notices = eventfd(0, EFD_CLOEXEC);
    standby_lend(&(struct standby){2, {running, notices}, info.st_dev, info.st_ino}, helper->loans);
}

static void act(char letter, size_t number, const char *text, size_t length)
{
    struct child *helper = find_helper((enum kind)(number % KINDS));
    if (!helper)
        return;
    if (letter == 'a' || letter == 'p') {
        size_t before = helper->said.length;
        buf_add(&helper->said, text, length);
        buf_add_text(&helper->said, letter == 'a' ? "\n" : "");
        ssize_t count =
            write(helper->fd, buf_text(&helper->said) + before, helper->said.length - before);
        buf_truncate(&helper->said, before + (count > 0 ? (size_t)count : 0));
    } else if (letter == 'l') {
        lend(helper);
    } else if (letter == 's') {
        shutdown(helper->fd, SHUT_WR);
    } else if (letter == 'e') {
        end_helper(helper);
    }
}

static bool end_one(void)
{
    struct child *helper = find_helper(KINDS);
    if (helper)
        end_helper(helper);
    return helper != NULL;
}

/* Each request but the setup is answered by one line. */
static bool has_allowed_code(const struct child *guard)
{
    autostrv struct strv requests = {0};
    strv_split(&requests, buf_text(&guard->heard), "\n");
    const char *answer = buf_text(&guard->said);
    bool allowed = false;
    for (size_t i = 1; i < requests.count; i++) {
        size_t length = strcspn(answer, "\n");
        if (strstr(requests.items[i], "\"op\":\"begin\""))
            allowed = answer[length] && is_yes(answer, length);
        answer += length + (answer[length] != '\0');
    }
    return allowed;
}

/* Only the folder's profile has commands. */
static void to_guest(const struct frame *frame, const struct json *message)
{
    if (frame->type != FRAME_START || scene.has_own_clients ||
        !text_equal(json_get_string(message, "op"), "command"))
        return;
    const struct child *guard = find_helper(FOLDER);
    HOLDS(guard && has_allowed_code(guard));
}

static void to_client(const struct json *message)
{
    const struct json *result = json_get(message, "result");
    if (json_get(result, "run") && json_get(result, "text") && !json_get(result, "error"))
        HOLDS(scene.undos_done--);
}

void fuzz_helpers(const char *data, size_t size)
{
    autofree char *folder = mem_printf("%s/project", fuzz_folder());
    autofree char *config =
        mem_printf("{\"profiles\": {\"default\": {\"warm\": 0, \"hide\": [\"a\"], "
                   "\"ask_if_undoable\": false, \"limits\": "
                   "{\"background\": 2}, "
                   "\"workspace_roots\": [\"%s\"],"
                   " \"tools\": [\"run_command\", \"*_file\", \"process\", \"undo\"]},"
                   " \"kept\": {\"warm\": 0, \"tools\": [\"run_python\", \"undo\"]}}}",
                   folder);
    autofree char *opening = mem_printf("m0" HELLO "\"workspace\":\"%s\"}\n"
                                        "m1" HELLO "\"join\":1,\"streams_input\":true}\n"
                                        "m2" HELLO "\"profile\":\"kept\",\"keep\":\"a\"}\n"
                                        "m3sandboxd/hello {\"protocol\":1,\"role\":\"control\"}\n",
                                        folder);
    const struct play play = {
        config, opening, folder, act, end_one, .to_guest = to_guest, .to_client = to_client};
    scene = (struct scene){.has_own_clients = fuzz_mentions(data, size, "hello")};
    children = &(const struct children){start_helper, abandon_helper};
    stage_play(&play, data, size);
    children = NULL;
    for (size_t i = 0; i < scene.count; i++) {
        buf_free(&scene.helpers[i].heard);
        buf_free(&scene.helpers[i].said);
    }
}

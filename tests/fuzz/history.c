/* History's helpers, on a folder that a script changes. Beside the lines of tree.h, it has these:
 *
 *   B   a run begins           E   it ends
 *   U   the latest run is undone, in a run of its own; with "!" by force
 *   M   the recording helper is sent the rest, as a request
 *   R   a process that has died left the rest as its file of runs
 *   S   the column that the next letter chooses gets the rest, in each of its rows
 *
 * An undo of a run that nothing has followed gives back the folder as it was. One that finds a
 * conflict changes nothing. No damage to a record crashes a helper, or leads it out of the folder.
 */
#include <stdio.h>
#include <unistd.h>

#include "base/file.h"
#include "base/paths.h"
#include "base/text.h"
#include "db/audit_format.h"
#include "history/helper.h"
#include "history/store.h"
#include "history/undo.h"
#include "tests/fuzz/tree.h"

#define FILE_MAX 200 /* history.max_file */

static const struct {
    bool in_audit;
    const char *sql;
} damages[] = {
    {false, "UPDATE OR IGNORE baseline SET path = ?"},
    {false, "UPDATE baseline SET mode = ?"},
    {false, "UPDATE baseline SET hash = ?"},
    {false, "UPDATE baseline SET gap = ?"},
    {false, "UPDATE baseline SET size = ?1, inode = ?1, ctime = ?1"},
    {false, "UPDATE contents SET size = ?1, changed_at = ?1"},
    {false, "UPDATE OR IGNORE contents SET hash = ?"},
    {false, "UPDATE small SET data = ?"},
    {false, "UPDATE folder SET stored_bytes = ?"},
    {false, "INSERT INTO outbox VALUES (NULL, 1, 'a', 1, 'run', ?1, ?1, NULL, ?1)"},
    {false, "INSERT INTO outbox VALUES (NULL, 1, ?1, 1, ?1, NULL, NULL, ?1, NULL)"},
    {true, "UPDATE OR IGNORE changes SET path = ?, raw_path = NULL"},
    {true, "UPDATE changes SET mode_before = ?"},
    {true, "UPDATE changes SET mode_after = ?"},
    {true, "UPDATE changes SET hash_before = ?"},
    {true, "UPDATE changes SET hash_after = ?"},
    {true, "UPDATE OR IGNORE changes SET scope = ?1, moved_in = ?1"},
};

static struct scene {
    struct buf script;
    size_t steps;
    const char *folder;
    char *state;
    sqlite3 *audit;
    struct buf requests; /* that the helper has yet to read */
    int64_t run;         /* the latest */
    bool is_running;
    bool undo_is_due; /* once the helper has begun its run */
    bool forces;
    char *before_run;
    char *before_undo;
    char *after_run;
    bool is_exact; /* history has covered all that there was, and no record is damaged */
} scene;

/* History keeps no cache, FIFO or hidden file. */
static bool is_covered(const char *tree)
{
    return !strstr(tree, "/node_modules/") && !strstr(tree, "/CACHEDIR.TAG/") &&
           !strstr(tree, "/secret/") && !strstr(tree, "/ 106") && !strstr(tree, "/ 107");
}

static void look(char **description)
{
    free(*description);
    *description = tree_describe();
}

static void begin_run(void)
{
    HOLDS(database_exec(scene.audit,
                        "INSERT INTO runs (session_id, tool, status, started_at, input) "
                        "VALUES (1, 'run_command', 'ok', '', '')",
                        NULL) == 0);
    buf_printf(&scene.requests, "{\"op\":\"begin\",\"run\":%lld}\n", (long long)++scene.run);
    scene.is_running = true;
    look(&scene.before_run);
    scene.is_exact &= is_covered(scene.before_run);
}

static void end_run(void)
{
    if (!scene.is_running)
        return;
    buf_printf(&scene.requests, "{\"op\":\"end\",\"run\":%lld}\n", (long long)scene.run);
    scene.is_running = false;
    look(&scene.after_run);
    scene.is_exact &= is_covered(scene.after_run);
}

static struct json *run_undo(int64_t run)
{
    autojson struct json *request = json_new_object();
    json_set_string(request, "state", scene.state);
    json_set_string(request, "folder", scene.folder);
    json_append(json_set(request, "runs", json_new_array()), json_new_int(run));
    json_set_bool(request, "force", scene.forces);
    json_set_string(request, "advice", "Use force.");
    json_set_int(request, "room", 400);
    autofree char *text = json_text(request);
    int input = fuzz_swap_descriptor(STDIN_FILENO, file_in_memory(text, strlen(text)));
    int output = fuzz_swap_descriptor(STDOUT_FILENO, fuzz_new_file());
    HOLDS(undo_main() == 0);
    autobuf struct buf printed = {0};
    fuzz_drain_file(fuzz_swap_descriptor(STDOUT_FILENO, output), &printed);
    close(fuzz_swap_descriptor(STDIN_FILENO, input));
    struct json *answer = NULL;
    HOLDS(json_parse(buf_text(&printed), printed.length, &answer, NULL) == 0);
    return answer;
}

static void undo(void)
{
    bool follows_at_once = text_equal(scene.before_run, scene.after_run);
    autojson struct json *answer = run_undo(scene.run - 1);
    const char *error = json_get_string(answer, "error");
    end_run();
    if (error && text_after(error, "Nothing was changed"))
        HOLDS(text_equal(scene.after_run, scene.before_run));
    if (scene.is_exact && follows_at_once)
        HOLDS(!error && text_equal(scene.after_run, scene.before_undo));
}

/* No value leads further than to the folder above, even if it were used unchecked. */
static void damage(char letter, const char *value)
{
    const char *up = strstr(value, "..");
    size_t which = (size_t)(letter - 'a') % COUNT_OF(damages);
    if (*value == '/' || (up && strstr(up + 1, "..")))
        return;
    struct store *store = store_open(scene.state, scene.folder, DATABASE_WRITE, NULL);
    char version[sizeof(struct file_version)];
    for (size_t i = 0; *value && i < sizeof version; i++)
        version[i] = value[i % strlen(value)];
    char *end;
    long long number = strtoll(value, &end, 10);
    struct database_value bound = !*value         ? DB_NULL
                                  : !*end         ? DB_INT(number)
                                  : *value == '#' ? DB_BLOB(version, sizeof version)
                                                  : DB_TEXT(value);
    HOLDS(store);
    database_run(damages[which].in_audit ? scene.audit : store->db, NULL, damages[which].sql,
                 &bound, 1, NULL, NULL, NULL);
    store_close(store);
}

static void leave_file_of_runs(const char *text)
{
    autofree char *store = store_path("state", scene.folder);
    autofree char *name = mem_printf("%s/running/dead", store);
    if (!strstr(text, "abandoned") && !strchr(text, '\\')) /* which names a file to delete */
        fuzz_put_file(name, text, strlen(text));
}

static void perform(const char *line)
{
    if (tree_change(line)) {
        scene.is_exact &= strlen(line) < FILE_MAX;
    } else if (*line == 'B' || *line == 'E') {
        end_run();
        if (*line == 'B')
            begin_run();
    } else if (*line == 'U' && scene.run) {
        end_run();
        mem_replace(&scene.before_undo, scene.before_run);
        begin_run();
        scene.undo_is_due = true;
        scene.forces = line[1] == '!';
    } else if (*line && strchr("MRS", *line) && line[1]) {
        scene.is_exact = false;
        if (*line == 'M')
            buf_printf(&scene.requests, "%s\n", line + 1);
        else if (*line == 'R')
            leave_file_of_runs(line + 1);
        else
            damage(line[1], line + 2);
    }
}

/* The helper's stdin. The script goes on whenever it has nothing to read. */
static ssize_t read_requests(void *cookie, char *room, size_t most)
{
    while (!scene.requests.length && scene.steps <= TREE_STEPS_MAX) {
        autofree char *line = scene.undo_is_due ? NULL : fuzz_next_line(&scene.script);
        if (scene.undo_is_due) {
            scene.undo_is_due = false;
            undo();
        } else if (line && ++scene.steps < TREE_STEPS_MAX) {
            perform(line);
        } else {
            scene.steps = TREE_STEPS_MAX + 1;
            buf_add_text(&scene.requests, "{\"op\":\"end\"}\n");
        }
    }
    size_t length = fuzz_piece(scene.requests.length, 0, most);
    memcpy(room, buf_text(&scene.requests), length);
    buf_consume(&scene.requests, length);
    return (ssize_t)length;
}

static void set_up(void)
{
    autofree char *audit = paths_in_state(AUDIT_FILE);
    HOLDS(file_make_folders(scene.state) == 0);
    HOLDS(database_open(audit, &audit_format, DATABASE_WRITE, &scene.audit, NULL) == 0);
    HOLDS(
        database_exec(scene.audit,
                      "INSERT INTO sessions (uid, pid, profile, started_at) VALUES (0, 0, '', '')",
                      NULL) == 0);
    buf_printf(&scene.requests,
               "{\"state_folder\":\"%s\",\"folder\":\"%s\",\"hide\":[\"secret\"],"
               "\"max_size\":100000000,\"max_file\":%d}\n",
               scene.state, scene.folder, FILE_MAX);
}

static void check_answers(const struct buf *answers)
{
    autostrv struct strv lines = {0};
    strv_split(&lines, buf_text(answers), "\n");
    STRV_FOREACH (line, &lines) {
        autojson struct json *answer = NULL;
        HOLDS(json_parse(line, strlen(line), &answer, NULL) == 0);
        HOLDS(json_get(answer, "error") ? !scene.is_exact : json_get(answer, "paths") != NULL);
    }
}

void fuzz_history(const char *data, size_t size)
{
    size_t descriptors = fuzz_count_descriptors();
    scene = (struct scene){.folder = tree_make(), .is_exact = true};
    scene.state = paths_state_folder();
    buf_add(&scene.script, data, size);
    set_up();

    FILE *usual = stdin;
    int input = fuzz_swap_descriptor(STDIN_FILENO, fuzz_new_file()); /* where it answers */
    HOLDS(stdin = fopencookie(NULL, "r", (cookie_io_functions_t){.read = read_requests}));
    history_helper_main();
    fclose(stdin);
    stdin = usual;
    autobuf struct buf answers = {0};
    fuzz_drain_file(fuzz_swap_descriptor(STDIN_FILENO, input), &answers);
    check_answers(&answers);
    tree_check_outside();

    sqlite3_close(scene.audit);
    buf_free(&scene.script);
    buf_free(&scene.requests);
    free(scene.state);
    free(scene.before_run);
    free(scene.before_undo);
    free(scene.after_run);
    HOLDS(fuzz_count_descriptors() == descriptors);
}

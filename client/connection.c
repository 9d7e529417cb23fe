#include "client/connection.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/file.h"
#include "base/paths.h"
#include "base/text.h"
#include "base/utf8.h"
#include "client/autostart.h"
#include "client/complain.h"
#include "proto/hello.h"

#define LINE_MAX_BYTES (1024 * MIB) /* twice the largest limits.output, fully escaped */
#define HELLO_TRIES    3

static bool is_system(const char *path)
{
    return text_equal(path, PATHS_SYSTEM_SOCKET);
}

/* Never in the place of a closed standard stream, or the code's output would go to the daemon as
 * our own messages. */
static int new_socket(void)
{
    autoclose int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    return fd < 0 || fd > STDERR_FILENO ? mem_take_fd(&fd)
                                        : fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
}

static int connect_to_path(void *context, struct error *err)
{
    struct connection *connection = context;
    const char *path = connection->path;
    struct sockaddr_un address;
    int result = paths_socket_address(path, &address, err);
    if (result < 0)
        return result;
    autoclose int fd = new_socket();
    struct ucred peer;
    socklen_t size = sizeof peer;
    if (fd < 0 || connect(fd, (struct sockaddr *)&address, sizeof address) < 0 ||
        getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) < 0) {
        if (errno == ENOENT || errno == ECONNREFUSED)
            return error_set(err, ECONNREFUSED, "no daemon is running on %s%s", path,
                             is_system(path) ? "; start it with `systemctl start sandboxd`" : "");
        if (errno == EACCES)
            return error_set(err, EACCES,
                             "permission denied on %s; that daemon serves other users only if a "
                             "profile lists them in \"users\", and they can reach its socket",
                             path);
        return error_errno(err, "cannot connect to %s", path);
    }
    /* The default path may be under /tmp, where another user could have made the socket. */
    if (peer.uid && peer.uid != geteuid() && !is_system(path) && !paths_variable("SANDBOXD_SOCKET"))
        return error_set(err, EPERM, "%s is held by uid %u, not by you; set SANDBOXD_SOCKET", path,
                         peer.uid);
    connection->fd = mem_take_fd(&fd);
    return 0;
}

/* The daemon that uses our state folder may have been started with another XDG_RUNTIME_DIR. */
static bool find_moved_socket(struct connection *connection)
{
    autofree char *state = paths_state_folder();
    autofree char *path = paths_published_socket(state);
    if (!path || !paths_socket_is_answered(path))
        return false;
    mem_replace(&connection->path, path);
    return true;
}

static int reach(struct connection *connection, bool start_daemon, bool *started, struct error *err)
{
    bool choosing = !connection->path && !paths_variable("SANDBOXD_SOCKET");
    connection->path = connection->path ? connection->path : paths_socket();
    int result = connect_to_path(connection, err);
    if (result == -ECONNREFUSED && choosing && find_moved_socket(connection))
        result = connect_to_path(connection, err);
    if (result == -ECONNREFUSED && choosing && access(PATHS_SYSTEM_SOCKET, W_OK) == 0) {
        mem_replace(&connection->path, PATHS_SYSTEM_SOCKET);
        result = connect_to_path(connection, err);
    }
    if (result == -ECONNREFUSED && start_daemon && !is_system(connection->path))
        result = autostart(connection->path, connect_to_path, connection, started, err);
    return result;
}

static void warn_of_ignored_variables(struct json *welcome)
{
    struct json *warnings = json_edit(welcome, "warnings");
    for (const struct hello_variable *row = hello_variables; warnings && row->name; row++) {
        autofree char *words = mem_printf(
            "%s is ignored: it is a setting of the daemon, which was already running", row->name);
        if (!row->per_session && paths_variable(row->name))
            json_append(warnings, json_new_string(words));
    }
}

/* Whether the daemon's program has been replaced on disk, or is older than this client. */
static bool is_outdated(const struct json *welcome)
{
    const char *version = json_get_string(welcome, "version");
    return !json_true(json_get(welcome, "installed")) || !version ||
           strverscmp(version, VERSION) < 0;
}

int connection_open(struct connection *connection, const struct json *hello, bool start_daemon,
                    struct json **welcome, struct error *err)
{
    autojson struct json *reply = NULL;
    bool started = false;
    int result = -ECONNRESET;
    /* A daemon that is dying or stopping closes the connection without a reply. */
    for (int tries = 0; result == -ECONNRESET && tries < HELLO_TRIES; tries++) {
        connection->lines.limit = LINE_MAX_BYTES;
        result = reach(connection, start_daemon, &started, err);
        if (result == 0)
            result = connection_ask(connection, HELLO_METHOD, json_copy(hello), &reply, err);
        if (result < 0)
            connection_close(connection);
    }
    /* An older daemon ignores these members, and would give a throwaway workspace instead. */
    if (result == 0 && (json_get(hello, "keep") || json_get(hello, "join")) &&
        !json_true(json_get(reply, "shares_workspaces"))) {
        connection_close(connection);
        return error_set(err, ENOSYS,
                         "the running daemon is too old to keep or share a workspace; restart it "
                         "with `%s`",
                         hello_restart_command(connection->path));
    }
    if (result == 0 && json_get(hello, "mounts") && !json_true(json_get(reply, "takes_mounts"))) {
        connection_close(connection);
        return error_set(err, ENOSYS,
                         "the running daemon is too old for --mount; restart it with `%s`",
                         hello_restart_command(connection->path));
    }
    connection->outdated = result == 0 && is_outdated(reply);
    if (result == 0 && !started)
        warn_of_ignored_variables(reply);
    if (result == 0 && welcome)
        *welcome = TAKE(reply);
    return result;
}

void connection_close(struct connection *connection)
{
    mem_close_at(&connection->fd);
    lines_free(&connection->lines);
    connection->outdated = false;
}

void connection_free(struct connection *connection)
{
    connection_close(connection);
    free(TAKE(connection->path));
}

static int lost(struct error *err)
{
    return error_set(err, ECONNRESET, "the connection to the daemon was lost");
}

int connection_send(struct connection *connection, struct json *message, struct error *err)
{
    autobuf struct buf line = {0};
    json_write(&line, message);
    json_free(message);
    buf_add_char(&line, '\n');
    return file_write_all(connection->fd, buf_text(&line), line.length) < 0 ? lost(err) : 0;
}

int connection_receive(struct connection *connection, struct json **message, struct error *err)
{
    struct line line;
    while (!lines_next(&connection->lines, &line)) {
        if (poll(&(struct pollfd){.fd = connection->fd, .events = POLLIN}, 1, -1) < 0)
            return error_errno(err, "cannot wait for the daemon");
        if (buf_read(&connection->lines.pending, connection->fd, 64 * KIB) <= 0)
            return lost(err);
    }
    int result = json_parse(line.text, line.length, message, err);
    return result < 0 ? error_wrap(err, result, "%s did not answer as sandboxd", connection->path)
                      : 0;
}

/* An outdated daemon reports a new setting as the user's mistake, so add how to restart it. */
static int refused(const struct connection *connection, const char *words, struct error *err)
{
    const char *command = hello_restart_command(connection->path);
    if (!connection->outdated || strstr(words, command))
        return error_set(err, EREMOTEIO, "%s", words);
    return error_set(err, EREMOTEIO,
                     "%s\nThe daemon has been running since before an upgrade; run `%s` to "
                     "switch to the new one.",
                     words, command);
}

int connection_ask(struct connection *connection, const char *method, struct json *params,
                   struct json **result, struct error *err)
{
    autojson struct json *id = json_new_int(0);
    autojson struct json *response = NULL;
    int status = connection_send(connection, jsonrpc_request(id, method, params), err);
    if (status < 0 || (status = connection_receive(connection, &response, err)) < 0)
        return status;
    if (jsonrpc_error_message(response))
        return refused(connection, jsonrpc_error_message(response), err);
    *result = json_take(response, "result");
    return 0;
}

static struct json *hello_as(const char *role)
{
    struct json *hello = json_new_object();
    json_set_int(hello, "protocol", HELLO_PROTOCOL);
    json_set_string(hello, "version", VERSION);
    json_set_string(hello, "role", role);
    return hello;
}

struct json *connection_control_hello(void)
{
    return hello_as("control");
}

char *connection_workspace_folder(const char *workspace)
{
    size_t length = strlen(workspace);
    const char *suffix = length > 3 ? workspace + length - 3 : "";
    bool has_mode = text_equal(suffix, ":ro") || text_equal(suffix, ":rw");
    autofree char *folder = mem_copy(workspace, has_mode ? length - 3 : length);
    return paths_absolute(folder);
}

static void add_workspace(struct json *hello, const char *workspace)
{
    autofree char *folder = connection_workspace_folder(workspace);
    json_set_string(hello, "workspace", folder);
    json_set_bool(hello, "workspace_read_only", text_equal(strrchr(workspace, ':'), ":ro"));
}

struct json *connection_session_hello(const char *profile, const char *workspace)
{
    struct json *hello = hello_as("session");
    autofree char *cwd = getcwd(NULL, 0);
    json_set_string(hello, "profile", profile);
    json_set_string(hello, "cwd", cwd);
    if (workspace)
        add_workspace(hello, workspace);

    /* Send the whole environment, since upstream servers' definitions may name any variable. The
     * daemon keeps it in memory only, and none of it reaches a sandbox. */
    struct json *env = json_set(hello, "env", json_new_object());
    size_t room = 100 * KIB;
    for (char **entry = environ; *entry; entry++) {
        autofree char *name = mem_copy(*entry, strcspn(*entry, "="));
        size_t length = strlen(*entry);
        bool fits = length <= room || text_after(name, "MCP_");
        if (fits && paths_variable(name) && utf8_valid_length(*entry, length) == length) {
            json_set_string(env, name, paths_variable(name));
            room -= length <= room ? length : room;
        }
    }
    return hello;
}

void connection_show_warnings(const struct json *welcome)
{
    JSON_FOREACH (warning, json_get(welcome, "warnings"))
        complain("%s", json_string(warning));
}

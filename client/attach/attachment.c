#include "client/attach/attachment.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/socket.h>

#include "base/text.h"
#include "client/cgroup_warning.h"
#include "client/foreground.h"
#include "proto/hello.h"
#include "proto/jsonrpc.h"

#define READ_SIZE (256 * KIB)
#define SEND_ROOM (1 * MIB)

int attachment_open(struct attachment *attachment, struct json *hello, const char *method,
                    struct json *params, struct error *err)
{
    struct connection *connection = &attachment->connection;
    autojson struct json *id = json_new_int(1);
    autojson struct json *request = jsonrpc_request(id, method, params);
    autojson struct json *welcome = NULL;
    json_set_bool(hello, "streams_input", true);
    json_set_string(hello, "output", "streamed");
    int result = connection_open(connection, hello, !json_get(hello, "join"), &welcome, err);
    connection_show_warnings(welcome);
    cgroup_warning_once(welcome);
    if (result < 0 || (result = connection_send(connection, TAKE(request), err)) < 0)
        return result;
    connection->lines.has_blocks = true;
    setsockopt(connection->fd, SOL_SOCKET, SO_SNDBUF, &(int){SEND_ROOM}, sizeof(int));
    return fcntl(connection->fd, F_SETFL, O_NONBLOCK) < 0 ? error_errno(err, "fcntl") : 0;
}

void attachment_free(struct attachment *attachment)
{
    connection_free(&attachment->connection);
    json_free(attachment->result);
    buf_free(&attachment->unsent);
}

void attachment_notify(struct attachment *attachment, const char *method, struct json *params)
{
    autojson struct json *message = jsonrpc_request(NULL, method, params);
    json_write(&attachment->unsent, message);
    buf_add_char(&attachment->unsent, '\n');
}

void attachment_send(struct attachment *attachment, const void *data, size_t length)
{
    attachment_send_piped(attachment, data, length, -1, 0);
}

/* Errors are left for the next read to meet. */
void attachment_send_piped(struct attachment *attachment, const void *data, size_t length, int pipe,
                           size_t piped)
{
    struct buf *unsent = &attachment->unsent;
    int fd = attachment->connection.fd;
    lines_begin_block(unsent, length + piped);
    buf_add(unsent, data, length);
    buf_write(unsent, fd);
    /* What the socket takes at once need not be copied. */
    ssize_t count = piped && !unsent->length ? splice(pipe, NULL, fd, NULL, piped, 0) : 0;
    if (count < (ssize_t)piped)
        buf_read(unsent, pipe, piped);
}

struct pollfd attachment_pollfd(const struct attachment *attachment)
{
    return (struct pollfd){attachment->connection.fd,
                           attachment->unsent.length ? POLLIN | POLLOUT : POLLIN, 0};
}

int attachment_transfer(struct attachment *attachment, short revents, struct error *err)
{
    struct connection *connection = &attachment->connection;
    if (revents & POLLOUT)
        buf_write(&attachment->unsent, connection->fd);
    if (!(revents & ~POLLOUT))
        return 0;
    ssize_t count = buf_read(&connection->lines.pending, connection->fd, READ_SIZE);
    return count > 0 || count == -EAGAIN
               ? 0
               : error_set(err, ECONNRESET, "the connection to the daemon was lost");
}

static int take_message(struct attachment *attachment, const struct line *line, struct error *err)
{
    autojson struct json *message = NULL;
    int result = json_parse(line->text, line->length, &message, err);
    if (result < 0)
        return result;
    if (json_get_int(json_get(message, "error"), "code", 0) == JSONRPC_METHOD_NOT_FOUND)
        return error_set(err, ENOSYS,
                         "the running daemon is too old for that; restart it with `%s`",
                         hello_restart_command(attachment->connection.path));
    if (jsonrpc_error_message(message))
        return error_set(err, EREMOTEIO, "%s", jsonrpc_error_message(message));
    if (text_equal(json_get_string(message, "method"), HELLO_WANT_INPUT))
        attachment->grants++;
    else if (!json_get(message, "method"))
        attachment->result = json_take(message, "result");
    else
        foreground_show_wait(message, &attachment->told_of_wait);
    return 0;
}

int attachment_next(struct attachment *attachment, struct line *block, struct error *err)
{
    while (!attachment->result && lines_next(&attachment->connection.lines, block)) {
        int result = block->is_block ? 1 : take_message(attachment, block, err);
        if (result)
            return result;
    }
    return 0;
}

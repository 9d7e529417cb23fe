#include "client/copy/channel.h"

#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"
#include "base/units.h"
#include "client/complain.h"
#include "proto/copy.h"
#include "proto/hello.h"
#include "proto/jsonrpc.h"

#define PROGRESS_INTERVAL 0.2                        /* seconds */
#define IN_FLIGHT         (COPY_WINDOW * COPY_PIECE) /* the most bytes that are on their way */
#define READ_SIZE         (256 * KIB)
#define ERASE_LINE        "\r\033[K"

volatile sig_atomic_t channel_signal;

static void hide_progress(struct channel *channel)
{
    if (channel->shown_at > 0)
        fputs(ERASE_LINE, stderr);
    channel->shown_at = 0;
}

static void show_progress(struct channel *channel, size_t added, uint64_t left, uint64_t size)
{
    double now = clock_now();
    channel->bytes += added;
    if (now < channel->shown_at + PROGRESS_INTERVAL || !isatty(STDERR_FILENO))
        return;
    channel->shown_at = now;
    fprintf(stderr, ERASE_LINE "%s copied, %s/s, %.0f%% of this file",
            units_size(channel->bytes).text,
            units_size((uint64_t)((double)channel->bytes / (now - channel->started))).text,
            100.0 * (double)(size - left) / (double)size);
}

static int lost(struct error *err)
{
    return error_set(err, ECONNRESET, "the connection to the daemon was lost");
}

static int next_line(struct channel *channel, struct line *line, struct error *err)
{
    struct connection *connection = channel->connection;
    while (!channel_signal && !lines_next(&connection->lines, line))
        if (poll(&(struct pollfd){.fd = connection->fd, .events = POLLIN}, 1, 1000) > 0 &&
            buf_read(&connection->lines.pending, connection->fd, READ_SIZE) <= 0)
            return lost(err);
    return channel_signal ? error_set(err, EINTR, "interrupted") : 0;
}

static int take_message(struct channel *channel, struct json *message, struct error *err)
{
    const char *progress = json_get_string(json_get(message, "params"), "message");
    if (jsonrpc_error_message(message))
        return error_set(err, EREMOTEIO, "%s", jsonrpc_error_message(message));
    if (text_equal(json_get_string(message, "method"), HELLO_WANT_INPUT))
        channel->wanted++;
    else if (progress)
        complain("%s", progress);
    else
        channel->result = json_take(message, "result");

    JSON_FOREACH (notice, json_get(channel->result, "notices")) {
        hide_progress(channel);
        complain("%s", json_string(notice));
    }
    const char *error = json_get_string(channel->result, "error");
    return error ? error_set(err, EREMOTEIO, "%s", error) : 0;
}

/* Takes one message or block. */
static int receive(struct channel *channel, struct error *err)
{
    if (channel->result)
        return error_set(err, EPROTO, "the sandbox ended the copy before it was complete");
    struct line line = {0};
    autojson struct json *message = NULL;
    int result = next_line(channel, &line, err);
    if (result < 0)
        return result;
    if (line.is_block) {
        channel->block = line;
        return 0;
    }
    result = json_parse(line.text, line.length, &message, err);
    return result < 0 ? result : take_message(channel, message, err);
}

int channel_start(struct channel *channel, const char *method, struct json *params,
                  struct error *err)
{
    autojson struct json *id = json_new_int(1);
    channel->connection->lines.has_blocks = true;
    channel->started = clock_now();
    setsockopt(channel->connection->fd, SOL_SOCKET, SO_SNDBUF, &(int){IN_FLIGHT}, sizeof(int));
    return connection_send(channel->connection, jsonrpc_request(id, method, params), err);
}

/* Sends what is unsent as the start of a piece, which `more` bytes will complete. */
static int begin_piece(struct channel *channel, size_t more, struct error *err)
{
    int result = 0;
    while (result == 0 && !channel->wanted)
        result = receive(channel, err);
    if (result < 0)
        return result;
    channel->wanted--;
    autobuf struct buf start = {0};
    size_t length = MIN(channel->unsent.length, COPY_PIECE);
    lines_begin_block(&start, length + more);
    buf_add(&start, buf_text(&channel->unsent), length);
    buf_consume(&channel->unsent, length);
    result = file_write_all(channel->connection->fd, buf_text(&start), start.length);
    return result < 0 ? lost(err) : 0;
}

int channel_write(struct channel *channel, const void *data, size_t length, struct error *err)
{
    buf_add(&channel->unsent, data, length);
    return channel->unsent.length < COPY_PIECE ? 0 : begin_piece(channel, 0, err);
}

static int send_from_file(struct channel *channel, int fd, size_t length, const char *path,
                          struct error *err)
{
    while (length) {
        ssize_t count = sendfile(channel->connection->fd, fd, NULL, length);
        if (count == 0)
            return error_set(err, EIO, "%s shrank while it was copied; try again", path);
        if (count < 0 && errno == EPIPE)
            return lost(err);
        if (count < 0)
            return error_errno(err, "cannot read %s", path);
        length -= (size_t)count;
    }
    return 0;
}

int channel_write_file(struct channel *channel, int fd, uint64_t size, const char *path,
                       struct error *err)
{
    for (uint64_t left = size; left;) {
        size_t length = MIN(left, COPY_PIECE - channel->unsent.length);
        int result = begin_piece(channel, length, err);
        if (result < 0 || (result = send_from_file(channel, fd, length, path, err)) < 0)
            return result;
        left -= length;
        show_progress(channel, length, left, size);
    }
    return 0;
}

/* Returns how many bytes are at `*data`: at least one, and at most `most`. */
static ssize_t take(struct channel *channel, uint64_t most, const char **data, struct error *err)
{
    while (!channel->block.length) {
        int result = receive(channel, err);
        if (result < 0)
            return result;
    }
    size_t length = MIN(most, channel->block.length);
    *data = channel->block.text;
    channel->block.text += length;
    channel->block.length -= length;
    return (ssize_t)length;
}

int channel_read(struct channel *channel, void *data, size_t length, struct error *err)
{
    for (size_t done = 0; done < length;) {
        const char *part = "";
        ssize_t count = take(channel, length - done, &part, err);
        if (count < 0)
            return (int)count;
        memcpy((char *)data + done, part, (size_t)count);
        done += (size_t)count;
    }
    return 0;
}

int channel_read_file(struct channel *channel, int fd, uint64_t size, const char *path,
                      struct error *err)
{
    for (uint64_t left = size; left;) {
        const char *part = "";
        ssize_t count = take(channel, left, &part, err);
        if (count < 0)
            return (int)count;
        if ((errno = -file_write_all(fd, part, (size_t)count)))
            return error_errno(err, "cannot write %s", path);
        left -= (size_t)count;
        show_progress(channel, (size_t)count, left, size);
    }
    return 0;
}

void channel_leave_out(struct channel *channel, const char *path, const char *why)
{
    hide_progress(channel);
    complain("left out %s: %s", path, why);
    channel->left_out++;
}

int channel_finish(struct channel *channel, struct error *err)
{
    int result = channel->unsent.length ? begin_piece(channel, 0, err) : 0;
    while (result == 0 && !channel->result && !channel->block.length)
        result = receive(channel, err);
    if (result == 0 && channel->block.length)
        return error_set(err, EPROTO, "the sandbox sent more than was asked for");
    return result;
}

void channel_free(struct channel *channel)
{
    hide_progress(channel);
    json_free(channel->result);
    buf_free(&channel->unsent);
}

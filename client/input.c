#include "client/input.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/base64.h"
#include "proto/hello.h"
#include "proto/jsonrpc.h"

#define FOREGROUND_CHECK 200 /* milliseconds */

bool input_exists(void)
{
    struct stat ours;
    struct stat null;
    return fstat(STDIN_FILENO, &ours) == 0 &&
           !(S_ISCHR(ours.st_mode) && stat("/dev/null", &null) == 0 &&
             ours.st_rdev == null.st_rdev);
}

void input_note_wanted(struct input *input)
{
    char piece[HELLO_INPUT_MAX];
    for (ssize_t count; input->ahead; input->ahead -= (size_t)count)
        if ((count = read(STDIN_FILENO, piece, input->ahead)) <= 0)
            break;
    *input = (struct input){.wanted = true};
}

static ssize_t peek_pipe(char *piece)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return -1;
    autoclose int reader = ends[0];
    autoclose int writer = ends[1];
    ssize_t count = tee(STDIN_FILENO, writer, HELLO_INPUT_MAX, SPLICE_F_NONBLOCK);
    return count > 0 ? read(reader, piece, (size_t)count) : count;
}

static ssize_t next_piece(struct input *input, char *piece)
{
    struct stat info;
    ssize_t count;
    if (fstat(STDIN_FILENO, &info) < 0)
        return -1;
    if (S_ISREG(info.st_mode))
        count = pread(STDIN_FILENO, piece, HELLO_INPUT_MAX, lseek(STDIN_FILENO, 0, SEEK_CUR));
    else if (S_ISFIFO(info.st_mode))
        count = peek_pipe(piece);
    else if (S_ISSOCK(info.st_mode))
        count = recv(STDIN_FILENO, piece, HELLO_INPUT_MAX, MSG_PEEK);
    else
        return read(STDIN_FILENO, piece, HELLO_INPUT_MAX);
    input->ahead = count > 0 ? (size_t)count : 0;
    return count;
}

/* A terminal read from the background would stop us, though the code may never need input. */
static bool is_in_background(void)
{
    pid_t foreground = tcgetpgrp(STDIN_FILENO);
    return foreground > 0 && foreground != getpgrp();
}

static int send_piece(struct input *input, struct connection *connection, struct error *err)
{
    char piece[HELLO_INPUT_MAX];
    ssize_t count = next_piece(input, piece);
    if (count < 0 && errno == EAGAIN)
        return 0;
    /* nohup leaves stdin write-only. That counts as the end of input. */
    if (count < 0 && errno != EBADF)
        return error_errno(err, "cannot read standard input");
    input->wanted = false;
    autobuf struct buf encoded = {0};
    base64_encode(&encoded, piece, count > 0 ? (size_t)count : 0);
    struct json *params = json_new_object();
    json_set_string(params, "stdin", buf_text(&encoded));
    return connection_send(connection, jsonrpc_request(NULL, HELLO_INPUT, params), err);
}

int input_forward(struct input *input, struct connection *connection, struct error *err)
{
    const struct lines *lines = &connection->lines;
    int result = 0;
    while (result == 0 && input->wanted && lines->pending.length == lines->returned) {
        bool away = is_in_background();
        struct pollfd fds[] = {{connection->fd, POLLIN, 0}, {STDIN_FILENO, POLLIN, 0}};
        if (poll(fds, away ? 1 : 2, away ? FOREGROUND_CHECK : -1) < 0)
            return error_errno(err, "cannot wait for input");
        if (fds[1].revents && !is_in_background())
            result = send_piece(input, connection, err);
        if (fds[0].revents)
            break;
    }
    return result;
}

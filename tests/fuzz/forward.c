/* What a guest sends for `sandboxctl forward`, while two clients are connected to the port. */
#include <endian.h>
#include <signal.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/paths.h"
#include "client/attach/signals.h"
#include "client/forward/forwarder.h"
#include "client/forward/message.h"
#include "proto/hello.h"
#include "tests/fuzz/fuzz.h"

#define CLIENTS    2
#define PIECES_MAX 64 /* a socket holds only so many writes */

/* In the place of client/attach/signals.c, whose pipe and handlers last as long as the process. */
int signals_catch(const int *numbers, struct error *err)
{
    static int ends[2];
    HOLDS(ends[1] || pipe(ends) == 0);
    return ends[0];
}

int signals_next(void)
{
    return 0;
}

/* The data that the messages have for a connection. */
static void add_data_for(struct buf *out, uint32_t connection, const char *data, size_t size)
{
    struct message message;
    for (size_t at = 0; size - at >= sizeof message;) {
        memcpy(&message, data + at, sizeof message);
        at += sizeof message;
        size_t length = le32toh(message.kind) == MESSAGE_DATA
                            ? fuzz_piece(size, at, le32toh(message.count))
                            : 0;
        if (le32toh(message.connection) == connection)
            buf_add(out, data + at, length);
        at += length;
    }
}

/* Returns a client that waits at the listener, and has sent something. */
static int connect_client(int *listener, const char *name)
{
    autofree char *path = mem_printf("%s/%s", fuzz_folder(), name);
    struct sockaddr_un address;
    int client = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    *listener = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    HOLDS(paths_socket_address(path, &address, NULL) == 0);
    HOLDS(bind(*listener, (struct sockaddr *)&address, sizeof address) == 0);
    HOLDS(listen(*listener, 1) == 0);
    HOLDS(connect(client, (struct sockaddr *)&address, sizeof address) == 0 && unlink(path) == 0);
    HOLDS(write(client, "hello", strlen("hello")) > 0);
    return client;
}

static void forward(const char *data, size_t size, size_t piece, struct buf *transcript)
{
    static const char grant[] = "{\"method\":\"" HELLO_WANT_INPUT "\"}\n";
    autobuf struct buf stream = {0};
    fuzz_add_blocks(&stream, data, size, MAX(piece, size / PIECES_MAX));
    /* Each packet takes a turn: to accept the clients, to read from them, and then the input. */
    int ends[2];
    HOLDS(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, ends) == 0);
    autoclose int daemon = ends[1];
    HOLDS(write(daemon, grant, strlen(grant)) > 0 && write(daemon, grant, strlen(grant)) > 0);
    HOLDS(buf_write(&stream, daemon) > 0);

    autoattachment struct attachment attachment = {
        .connection = {.fd = ends[0], .lines = {.limit = MIB, .has_blocks = true}}, .grants = 8};
    struct listeners listeners = {0};
    int clients[CLIENTS] = {connect_client(&listeners.fds[0], "v4"),
                            connect_client(&listeners.fds[1], "v6")};
    struct error err = {""};
    int result = forwarder_run(&attachment, &listeners, 80, &err);
    HOLDS(result == 0 || *err.text);
    buf_printf(transcript, "%d", result);

    /* A client gets its own data, in order, and no other's. */
    for (uint32_t i = 0; i < CLIENTS; i++) {
        autobuf struct buf meant = {0};
        autobuf struct buf got = {0};
        add_data_for(&meant, i + 1, data, size);
        while (buf_read(&got, clients[i], size + 1) > 0)
            continue;
        HOLDS(got.length <= meant.length && fuzz_same(&got, buf_text(&meant), got.length));
        buf_printf(transcript, " %zu", got.length);
        close(clients[i]);
        close(listeners.fds[i]);
    }
}

void fuzz_forward(const char *data, size_t size)
{
    signal(SIGPIPE, SIG_IGN);
    fuzz_catch_printing();
    fuzz_check_pieces(forward, data, size);
    fuzz_check_printing();
}

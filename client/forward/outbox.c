#include "client/forward/outbox.h"

#include <endian.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/param.h>
#include <unistd.h>

#include "proto/attach.h"

/* A block holds whole messages: up to this many bytes of them, and then the data of the last. */
#define MESSAGES_MAX (256 * sizeof(struct message))
#define DATA_MAX     (ATTACH_PIECE - MESSAGES_MAX)

int outbox_open(struct outbox *outbox, struct attachment *attachment, struct error *err)
{
    *outbox = (struct outbox){.attachment = attachment, .pipe = {-1, -1}};
    if (pipe2(outbox->pipe, O_CLOEXEC) < 0)
        return error_errno(err, "cannot make a pipe");
    fcntl(outbox->pipe[0], F_SETPIPE_SZ, (int)ATTACH_PIECE); /* a smaller one is only slower */
    return 0;
}

void outbox_close(struct outbox *outbox)
{
    buf_free(&outbox->messages);
    mem_close_at(&outbox->pipe[0]);
    mem_close_at(&outbox->pipe[1]);
}

void outbox_post(struct outbox *outbox, enum message_kind kind, uint32_t id, size_t count)
{
    struct message message = {htole32(kind), htole32(id), htole32((uint32_t)count)};
    buf_add(&outbox->messages, &message, sizeof message);
}

static void send_block(struct outbox *outbox, size_t piped)
{
    size_t head = MIN(outbox->messages.length, MESSAGES_MAX);
    outbox->attachment->grants--;
    attachment_send_piped(outbox->attachment, buf_text(&outbox->messages), head, outbox->pipe[0],
                          piped);
    buf_consume(&outbox->messages, head);
}

void outbox_flush(struct outbox *outbox)
{
    while (outbox->messages.length && outbox->attachment->grants)
        send_block(outbox, 0);
}

bool outbox_has_room(const struct outbox *outbox)
{
    return outbox->attachment->grants && outbox->messages.length < MESSAGES_MAX;
}

ssize_t outbox_send_data(struct outbox *outbox, uint32_t id, int fd, size_t most)
{
    ssize_t count = splice(fd, NULL, outbox->pipe[1], NULL, MIN(most, DATA_MAX), SPLICE_F_NONBLOCK);
    if (count <= 0)
        return count < 0 ? -errno : 0;
    outbox_post(outbox, MESSAGE_DATA, id, (size_t)count);
    send_block(outbox, (size_t)count);
    return count;
}

/* Packs a forwarded port's messages into blocks for the guest. Each block uses up one of the
 * attachment's grants. */
#pragma once

#include "client/attach/attachment.h"
#include "client/forward/message.h"

struct outbox {
    struct attachment *attachment;
    struct buf messages; /* that wait for a grant */
    int pipe[2];         /* data passes through it without being copied */
};

/* The caller closes it, also after a failure. */
int outbox_open(struct outbox *outbox, struct attachment *attachment, struct error *err);
void outbox_close(struct outbox *outbox);

/* For a message that carries no data. outbox_flush() sends as many as there are grants for. */
void outbox_post(struct outbox *outbox, enum message_kind kind, uint32_t id, size_t count);
void outbox_flush(struct outbox *outbox);

bool outbox_has_room(const struct outbox *outbox);
/* Sends what one read of the socket gives, which there must be room for. Returns a count or -errno.
 */
ssize_t outbox_send_data(struct outbox *outbox, uint32_t id, int fd, size_t most);

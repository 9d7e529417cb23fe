/* The messages between `sandboxctl forward` and pool/guest/worker/forward.py. */
#pragma once

#include <stdint.h>

#include "base/mem.h"

/* The bytes of one connection that a side may have sent, and not had acknowledged. */
#define MESSAGE_WINDOW_IN  (1 * MIB) /* towards the guest */
#define MESSAGE_WINDOW_OUT (4 * MIB)
#define MESSAGE_ACK_AT     (256 * KIB)

enum message_kind {
    MESSAGE_OPEN,    /* to the guest */
    MESSAGE_DATA,    /* `count` bytes follow */
    MESSAGE_ACK,     /* `count` bytes were passed on */
    MESSAGE_END,     /* of the sender's direction */
    MESSAGE_CLOSE,   /* the sender has forgotten the connection; without an END, it was reset */
    MESSAGE_REFUSED, /* from the guest, in the place of CLOSE: nothing listens */
    MESSAGE_QUIT,    /* to the guest */
};

/* The members are little-endian. */
struct message {
    uint32_t kind;
    uint32_t connection;
    uint32_t count;
};

/* Picks the id and method out of a JSON-RPC line without parsing it.
 *
 * It takes the line in pieces and keeps a fixed amount of it. That lets the shim track requests
 * while only passing bytes on, and lets an error for a message that was too large or too deep to
 * parse still carry the right id. It follows brackets and strings and checks nothing else. */
#pragma once

#include "proto/jsonrpc.h"

/* The JSON text of a short value. */
struct skim_field {
    char text[6 * JSONRPC_ID_MAX]; /* room for an id that is all escapes */
    size_t length;                 /* more than fits means that it is not kept */
};

struct skim {
    /* Called, if set, for the message or for each one of a batch, once its brackets close. */
    void (*found)(void *context, const struct skim *skim);
    void *context;

    bool batch; /* the line is an array of messages */

    /* Of the latest message. */
    bool complete;
    bool is_response;
    struct skim_field id;
    struct skim_field method;

    /* Private. */
    enum {
        SKIM_BETWEEN,
        SKIM_STRING,
        SKIM_ESCAPE
    } state;
    size_t depth;
    struct skim_field key;
    struct skim_field *filling;
};

/* Each line takes a zeroed struct. */
void skim_feed(struct skim *skim, const char *data, size_t length);
/* The latest whole message's id as a new value, or NULL if it had no usable one. */
struct json *skim_id(const struct skim *skim);
bool skim_method_is(const struct skim *skim, const char *method);

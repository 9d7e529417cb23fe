/* Finds an image in an engine, pulling it first if it is missing.
 *
 * A search ends with its `done` callback, made from the loop, and is freed when that returns. */
#pragma once

#include "base/strv.h"
#include "pool/pool_env.h"

#define IMAGE_DEFAULT "docker.io/library/python:3.14-slim"

struct image_search;

struct image {
    const char *id;      /* unlike its name, this cannot come to mean another image */
    struct strv volumes; /* the paths that it asks to have writable */
};

struct image_handlers {
    void (*progress)(void *context, const char *message);
    /* Either `image` or `failure` is NULL. `engine_failed`: the engine did not even say whether it
     * has the image. */
    void (*done)(void *context, const struct image *image, const char *failure, bool engine_failed);
};

struct image_search *image_find(const struct pool_env *pool_env, const char *program,
                                const char *name, const struct image_handlers *handlers,
                                void *context);
/* No callback is made. NULL is allowed. */
void image_cancel(struct image_search *search);

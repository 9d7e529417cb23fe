#include "pool/runtime/runtime.h"

#include <errno.h>

#include "base/paths.h"
#include "base/text.h"

extern const struct runtime bwrap_runtime;

/* Those with an engine stand in the order in which "auto" prefers them. */
const struct runtime *const runtimes[] = {
    &bwrap_runtime,
    NULL,
};

static const struct runtime *choose_for_image(const char *image, struct error *err)
{
    const struct runtime *first = NULL;
    for (const struct runtime *const *runtime = runtimes; *runtime; runtime++) {
        if (!(*runtime)->has_engine)
            continue;
        autofree char *program = paths_find_program((*runtime)->name, NULL);
        if (program)
            return *runtime;
        first = first ? first : *runtime;
    }
    /* Starting a sandbox will then say what to install. */
    if (!first)
        error_set(err, ENOTSUP, "image: no runtime can run \"%.100s\"", image);
    return first;
}

const struct runtime *runtime_choose(const char *name, const char *image, struct error *err)
{
    if (text_equal(name, "auto"))
        return image ? choose_for_image(image, err) : &bwrap_runtime;

    struct text_nearest nearest = {.typed = name};
    autobuf struct buf names = {0};
    text_nearest_offer(&nearest, "auto");
    for (const struct runtime *const *runtime = runtimes; *runtime; runtime++) {
        if (text_equal(name, (*runtime)->name))
            return *runtime;
        text_nearest_offer(&nearest, (*runtime)->name);
        buf_printf(&names, ", %s", (*runtime)->name);
    }
    error_set(err, EINVAL, "runtime: \"%.60s\" is not one of auto%s; did you mean \"%s\"?", name,
              buf_text(&names), nearest.best);
    return NULL;
}

int runtime_start(struct launch *launch, struct error *err)
{
    launch->child =
        child_start(launch->site->loop, &launch->spawn, launch->exited, launch->context, err);
    return launch->child ? 0 : -ECHILD;
}

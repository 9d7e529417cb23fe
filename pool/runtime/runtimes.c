#include "pool/runtime.h"

#include <errno.h>

#include "base/paths.h"
#include "base/text.h"

extern const struct runtime bwrap_runtime, docker_runtime, kubernetes_runtime, podman_runtime;

const struct runtime *const runtimes[] = {
    &bwrap_runtime, &podman_runtime, &docker_runtime, &kubernetes_runtime, NULL,
};

static const struct runtime *choose_engine(void)
{
    autofree char *podman = paths_find_program(podman_runtime.name, NULL);
    autofree char *docker = paths_find_program(docker_runtime.name, NULL);
    /* With neither, starting a sandbox will say what to install. */
    return docker && !podman ? &docker_runtime : &podman_runtime;
}

const struct runtime *runtime_choose(const char *name, bool needs_engine, struct error *err)
{
    if (text_equal(name, "auto"))
        return needs_engine ? choose_engine() : &bwrap_runtime;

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
        child_start(launch->pool_env->loop, &launch->spawn, launch->exited, launch->context, err);
    return launch->child ? 0 : -ECHILD;
}

char *runtime_explain_silence(const struct runtime *runtime, int status)
{
    if (status < 0)
        return mem_strdup("it said nothing; check the profile's \"python\" and \"preload\"");
    return mem_printf("%s ended with status %d", runtime->name, status);
}

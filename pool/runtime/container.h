/* The command line that makes a container a sandbox, and what its failures mean. */
#pragma once

#include "pool/host_paths.h"
#include "pool/runtime.h"
#include "pool/runtime/engine_ops.h"

/* Appends the client's path, "run" and its options to the launch's command line. */
int container_add_options(struct launch *launch, const struct engine_ops *ops,
                          const struct engine_facts *facts, const struct image *image,
                          struct error *err);
/* Appends the options of "run" or "update" that hand out the spec's `cpus` in such periods. */
void container_add_cpu_quota(struct strv *argv, const struct spec *spec, unsigned period_us);
/* Ends the launch's command line with the image and the guest. */
void container_add_guest(struct launch *launch, const struct image *image);
/* For `explain` in struct runtime. */
char *container_explain(void *state, const struct spec *spec, const char *output, int status);

const char *container_image_name(const struct spec *spec);
const char *container_python(const struct spec *spec);

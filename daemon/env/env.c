#include "daemon/env/env.h"

#include <string.h>

#include "base/log.h"

#define EVENT_MAX (4 * KIB)

struct free_space env_free_space(const struct env *env)
{
    const struct settings *settings = env->config->settings;
    return (struct free_space){.folder = env->state_folder,
                               .min_free = (uint64_t)settings_number(settings, "min_free"),
                               .is_default = !settings_origin(settings, "min_free")};
}

int env_event(const struct env *env, const char *kind, int64_t session, int64_t run,
              const char *format, ...)
{
    va_list args;
    va_start(args, format);
    autofree char *words = mem_vprintf(format, args);
    va_end(args);
    autobuf struct buf detail = {0};
    redaction_add(env->config->redaction, &detail, words, strlen(words), EVENT_MAX);

    struct error err;
    log_write(LOG_LEVEL_INFO, &(struct log_fields){session, run, NULL}, "%s", buf_text(&detail));
    int result = audit_add_event(env->audit, kind, session, run, buf_text(&detail), &err);
    if (result < 0)
        log_warning("that event is not on record yet: %s", err.text);
    return result;
}

#include "pool/pool_env.h"

void pool_env_event(const struct pool_env *pool_env, const char *kind, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    autofree char *detail = mem_vprintf(format, args);
    va_end(args);
    pool_env->event(pool_env->context, kind, detail);
}

char *pool_env_name_prefix(const struct pool_env *pool_env)
{
    return mem_printf("sandboxd-%.8s-", pool_env->instance);
}

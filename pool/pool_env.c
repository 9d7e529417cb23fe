#include "pool/pool_env.h"

void site_event(const struct site *site, const char *kind, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    autofree char *detail = mem_vprintf(format, args);
    va_end(args);
    site->event(site->context, kind, detail);
}

char *site_name_prefix(const struct site *site)
{
    return mem_printf("sandboxd-%.8s-", site->instance);
}

#include "pool/zone.h"

#include <string.h>

#include "base/file.h"
#include "base/paths.h"
#include "base/text.h"

#define RULES_MAX (64 * KIB)

static struct buf read_rules(const char *path)
{
    struct buf rules = {0};
    if (file_read(path, RULES_MAX, &rules) < 0 || !text_after(buf_text(&rules), "TZif"))
        buf_truncate(&rules, 0);
    return rules;
}

static struct zone by_name(const char *name)
{
    struct zone zone = {.name = mem_strdup(name)};
    const char *folder = paths_variable("TZDIR");
    autofree char *path = mem_printf("%s/%s", folder ? folder : ZONE_FOLDER, name);
    if (name[0] != '/' && !strstr(name, ".."))
        zone.rules = read_rules(path);
    return zone;
}

/* Node and Java have rules of their own, and need the name. Where the file is a copy and not a
 * link, /etc/timezone may have it. */
static char *name_of_copy(const struct buf *rules)
{
    autobuf struct buf name = {0};
    file_read("/etc/timezone", KIB, &name);
    buf_trim(&name);
    autozone struct zone named = by_name(buf_text(&name));
    bool same = named.rules.length == rules->length &&
                memcmp(buf_text(&named.rules), buf_text(rules), rules->length) == 0;
    return same ? buf_take(&name) : NULL;
}

static struct zone by_path(const char *path)
{
    struct zone zone = {.rules = read_rules(path)};
    autofree char *real = realpath(path, NULL);
    const char *name = real ? strstr(real, "/zoneinfo/") : NULL;
    if (!zone.rules.length)
        zone.name = mem_strdup("UTC");
    else
        zone.name = name ? mem_strdup(name + strlen("/zoneinfo/")) : name_of_copy(&zone.rules);
    return zone;
}

struct zone zone_find(const struct spec *spec)
{
    const char *of_profile = json_get_string(spec->env, "TZ");
    const char *setting = of_profile ? of_profile : getenv("TZ");
    if (!setting)
        return by_path("/etc/localtime");
    setting += setting[0] == ':';
    /* A path in the profile is one in the sandbox. */
    return setting[0] == '/' && !of_profile ? by_path(setting)
                                            : by_name(*setting ? setting : "UTC");
}

void zone_free(struct zone *zone)
{
    free(zone->name);
    buf_free(&zone->rules);
}
